import { podlessMembers, withRing } from './application.ts';
import { changedCancellation } from './cancel.ts';
import { hasGrownBack, mergedExits } from './exits.ts';
import {
  downscalePermitOf,
  emptyMemory,
  type Ledger,
  type Memory,
  memoryOf,
  type Situation,
  type ZoneMemory,
} from './ledger.ts';
import { isSet, valid, valueOr } from './parsed.ts';
import { placesInReleases, releaseUnderWay } from './release.ts';
import { findZone, type Snapshot, withSettings, type Zone, zoneGroupOf } from './snapshot.ts';
import { DAY_MS, MINUTE_MS, SECOND_MS } from './time.ts';
import { changedVolumes, type VolumeChange } from './volumes.ts';
import {
  type Cancellation,
  refOf,
  removesPods,
  type UncleanExit,
  type VolumeRecord,
  zoneName,
} from './workload.ts';
import { ordinalsLeaving, ordinalsOf, rangeThatRan, stoppingPods } from './zone.ts';

// Long enough to apply a deleted workload again, with its volumes' records.
const GONE_ZONE_MEMORY_MS = DAY_MS;
// An acknowledgement that is left in a manifest must not cover later exits, which nobody has seen.
const ACKNOWLEDGEMENT_LIFETIME_MS = 10 * MINUTE_MS;
const CLOCK_SKEW_MS = 5 * SECOND_MS;

/** Our annotations on a workload. Null or an empty list removes its annotation. */
export interface Records {
  lastDownscaleMs?: number;
  volumes?: VolumeRecord[];
  uncleanExits?: UncleanExit[];
  cancelled?: Cancellation | null;
}

interface WithMemory {
  /** The situation with an up-to-date memory, as it will be once the repairs are written. */
  situation: Situation;
  /** By zone: what must be written on its workload. */
  repairs: Record<string, Records>;
  /** Zones that shrank outside any downscale. */
  unrecorded: string[];
}

function longestMinTimeMs({ snapshot, ledger }: Situation): number {
  const present = snapshot.zones.map(({ workload }) => valueOr(workload.settings.minTimeMs, 0));
  return Math.max(0, ...present, ...(ledger.memory?.zones ?? []).map((zone) => zone.minTimeMs));
}

function isCoolingDown(situation: Situation, lastDownscaleMs = -Infinity): boolean {
  return lastDownscaleMs + longestMinTimeMs(situation) > situation.nowMs;
}

export function hasRunningCooldown(memory: Memory | undefined, nowMs: number): boolean {
  const zones = memory?.zones ?? [];
  const longestMs = Math.max(0, ...zones.map(({ minTimeMs }) => minTimeMs));
  return zones.some(({ lastDownscaleMs = -Infinity }) => lastDownscaleMs + longestMs > nowMs);
}

interface ShrinkState extends Pick<ZoneMemory, 'ran' | 'lastDownscaleMs' | 'isStopping'> {
  isUnrecorded: boolean;
  /** The last-downscale time that must be written on the workload. */
  repairMs?: number;
}

/** Detects a shrink outside any downscale, its end, and a missing last-downscale annotation. */
function detectShrinks(situation: Situation, zone: Zone): ShrinkState {
  const { ledger, nowMs, readByMs = nowMs } = situation;
  const { uid, range, settings } = zone.workload;
  const remembered = memoryOf(ledger, zone.name);
  const fromVersion1 = ledger.sizes[uid];
  const known =
    remembered ??
    (fromVersion1 && { ran: fromVersion1.ran, lastDownscaleMs: fromVersion1.stampMs });
  const written = valueOr(settings.lastDownscaleMs, undefined);
  const lastDownscaleMs = written ?? known?.lastDownscaleMs;
  const ran = rangeThatRan(zone);
  if (!known) return { ran, lastDownscaleMs, isUnrecorded: false };

  const hasShrunk = removesPods(known.ran, range);
  const isTimeUnchanged = lastDownscaleMs === known.lastDownscaleMs;
  const hasPermit = downscalePermitOf(ledger, zone.name) !== undefined;
  // Keep the old size until the downscale records its shrink, since it may still be undone.
  if (hasShrunk && isTimeUnchanged && hasPermit) {
    return { ran: known.ran, lastDownscaleMs, isUnrecorded: false };
  }

  const isUnrecorded = hasShrunk && isTimeUnchanged;
  // A last-downscale time that a person has edited meanwhile wins.
  const wasStopping = remembered?.isStopping === true && isTimeUnchanged;
  const hasUnprepared = stoppingPods(zone).some((pod) => pod.hasRun && !pod.preparationRecord);
  const isStopping = ((hasShrunk || wasStopping) && hasUnprepared) || undefined;
  if (isUnrecorded || (wasStopping && !hasUnprepared)) {
    return { ran, lastDownscaleMs: readByMs, repairMs: readByMs, isStopping, isUnrecorded };
  }
  const isMissing = settings.lastDownscaleMs.ok && written === undefined;
  const repairMs =
    isMissing && isCoolingDown(situation, lastDownscaleMs) ? lastDownscaleMs : undefined;
  return { ran, lastDownscaleMs, repairMs, isStopping, isUnrecorded };
}

function unacknowledged(exits: readonly UncleanExit[] = [], memory: Memory): UncleanExit[] {
  return exits.filter(({ atMs }) => atMs > (memory.acknowledgedAtMs ?? 0));
}

function unlessEmpty<T>(list: T[]): T[] | undefined {
  return list.length > 0 ? list : undefined;
}

function withRecords(zone: Zone, records: Records): Zone {
  const { lastDownscaleMs, volumes, uncleanExits, cancelled } = records;
  return withSettings(zone, {
    ...(lastDownscaleMs !== undefined && { lastDownscaleMs: valid(lastDownscaleMs) }),
    ...(volumes && { volumes: valid(volumes) }),
    ...(uncleanExits && { uncleanExits: valid(uncleanExits) }),
    ...(cancelled !== undefined && { cancelled: valid(cancelled ?? undefined) }),
  });
}

/**
 * Deleting a ZoneGroup must not end a cooldown. So its zones keep the length that it set while a
 * cooldown runs, or a shrink is about to start one. Undefined where that does not apply.
 */
function withLastingCooldown(situation: Situation, zone: Zone): Zone | undefined {
  const { snapshot, ledger } = situation;
  const known = memoryOf(ledger, zone.name);
  const { settings } = zone.workload;
  if (!known?.isUnderZoneGroup || settings.zoneGroup) return undefined;
  const isRunning = (one: Zone): boolean =>
    stoppingPods(one).length > 0 ||
    isCoolingDown(situation, detectShrinks(situation, one).lastDownscaleMs);
  if (ledger.downscales.length === 0 && !snapshot.zones.some(isRunning)) return undefined;
  const minTimeMs = valid(Math.max(known.minTimeMs, valueOr(settings.minTimeMs, 0)));
  return withSettings(zone, { minTimeMs });
}

interface MergedZone {
  zone: Zone;
  memory: Omit<ZoneMemory, 'release'>;
  repair: Records;
  isUnrecorded: boolean;
}

function mergeZone(situation: Situation, read: Zone, acknowledged: Memory): MergedZone {
  const { ledger, nowMs } = situation;
  const lasting = withLastingCooldown(situation, read);
  const seen = lasting ?? read;
  const { workload } = seen;
  const { podLabels, range, minReadyMs, settings } = workload;
  const known = memoryOf(ledger, seen.name);
  const repair: Records = {};

  const volumes = unlessEmpty(valueOr(settings.volumes, []));
  if (known?.volumes && known.workload.uid !== workload.uid) {
    // A worker's watch may have written on the new workload already.
    const newer = (volumes ?? []).map(({ first, count, ...state }): VolumeChange => [
      ordinalsOf({ first, count }),
      state,
    ]);
    const remembered = withRecords(seen, { volumes: known.volumes }).workload;
    repair.volumes = changedVolumes(remembered, ...newer) ?? known.volumes;
  }

  const written = valueOr(settings.uncleanExits, []);
  const open = unacknowledged(mergedExits(written, known?.uncleanExits ?? []), acknowledged);
  const exits = hasGrownBack(seen, open, nowMs) ? [] : open;
  const isJustAcknowledged = acknowledged.acknowledgedAtMs !== ledger.memory?.acknowledgedAtMs;
  const isOutOfDate =
    exits.length !== written.length || exits.some((one) => !written.includes(one));
  if (settings.uncleanExits.ok ? isOutOfDate : isJustAcknowledged) repair.uncleanExits = exits;

  const cancelled = changedCancellation(situation, read);
  if (cancelled !== undefined) repair.cancelled = cancelled;

  const repaired = withRecords(seen, repair);
  const { isUnrecorded, repairMs, ...shrinks } = detectShrinks(situation, repaired);
  if (repairMs !== undefined) repair.lastDownscaleMs = repairMs;
  const memory = {
    workload: refOf(workload),
    podLabels,
    range,
    minReadyMs,
    minTimeMs: valueOr(settings.minTimeMs, known?.minTimeMs ?? 0),
    ...shrinks,
    volumes: repair.volumes ?? volumes,
    uncleanExits: unlessEmpty(exits),
    isUnderZoneGroup: (lasting ?? settings.zoneGroup) && (true as const),
    cancelledAtMs: situation.cancelledAtMs ?? known?.cancelledAtMs,
  };
  return { zone: withRecords(seen, repair), memory, repair, isUnrecorded };
}

/** The remembered zones without a workload that still have pods, a cooldown or records. */
function absentZones(situation: Situation, memory: Memory): ZoneMemory[] {
  const { snapshot, nowMs, readByMs = nowMs } = situation;
  return memory.zones.flatMap((earlier) => {
    const name = zoneName(earlier.workload);
    if (findZone(snapshot, name) || snapshot.moved?.includes(name)) return [];
    const orphaned = snapshot.orphaned?.find((zone) => zone.name === name);
    const isStopping =
      (orphaned && stoppingPods(orphaned).some(({ hasRun }) => hasRun)) || undefined;
    const lastDownscaleMs = earlier.isStopping && !isStopping ? readByMs : earlier.lastDownscaleMs;
    const uncleanExits = unlessEmpty(unacknowledged(earlier.uncleanExits, memory));
    const known = { ...earlier, isStopping, lastDownscaleMs, uncleanExits };
    if (orphaned) return [known];

    const { goneAtMs = nowMs } = known;
    const blocksOthers = snapshot.zones.length > 0 && uncleanExits !== undefined;
    const mayReturn = nowMs < goneAtMs + GONE_ZONE_MEMORY_MS && (known.volumes ?? uncleanExits);
    if (!blocksOthers && !mayReturn && !isCoolingDown(situation, lastDownscaleMs)) return [];
    return [{ ...known, goneAtMs, ran: { ...known.ran, count: 0 } }];
  });
}

/** The time in the ZoneGroup's annotation, while that is about now. */
function annotatedAcknowledgementMs({ snapshot, nowMs }: Situation): number {
  const atMs = valueOr(zoneGroupOf(snapshot)?.acknowledgedAtMs, 0) ?? 0;
  const isRecent = atMs > nowMs - ACKNOWLEDGEMENT_LIFETIME_MS && atMs < nowMs + CLOCK_SKEW_MS;
  // `date` prints whole seconds.
  return isRecent ? atMs + SECOND_MS : 0;
}

/** An acknowledgement covers the ring members without a pod at that time, until they leave. */
function withAcknowledgement(situation: Situation): Memory {
  const { snapshot, ledger, acknowledgedAtMs: signalledMs = 0 } = situation;
  const acknowledgedAtMs = Math.max(signalledMs, annotatedAcknowledgementMs(situation));
  const memory = ledger.memory ?? emptyMemory();
  const podless = podlessMembers(snapshot);
  const { acknowledgedMembers: earlier } = memory;
  if (acknowledgedAtMs > (memory.acknowledgedAtMs ?? 0)) {
    return { ...memory, acknowledgedAtMs, acknowledgedMembers: podless ?? earlier };
  }
  return { ...memory, acknowledgedMembers: earlier.filter((id) => podless?.includes(id) ?? true) };
}

/** Joins what the group remembers to what the cluster shows. Every decision starts from this. */
export function applyMemory(read: Situation): WithMemory {
  const acknowledged = withAcknowledgement(read);
  const seen = { ...read, snapshot: withRing(read.snapshot, acknowledged.acknowledgedMembers) };
  const places = placesInReleases(seen);
  const merged = seen.snapshot.zones.map((zone) => mergeZone(seen, zone, acknowledged));
  const present = merged.map(({ zone, memory }) => ({
    ...memory,
    release: 0,
    ...places.get(zone.name),
  }));
  const zones = [...present, ...absentZones(seen, acknowledged)];
  const memory = { ...acknowledged, zones, release: releaseUnderWay(seen, places) };
  const repaired = merged.filter(({ repair }) => Object.keys(repair).length > 0);
  return {
    situation: {
      ...seen,
      snapshot: { ...seen.snapshot, zones: merged.map(({ zone }) => zone) },
      ledger: { ...seen.ledger, memory, sizes: {} },
    },
    repairs: Object.fromEntries(repaired.map(({ zone, repair }) => [zone.name, repair])),
    unrecorded: merged.flatMap(({ zone, isUnrecorded }) => (isUnrecorded ? [zone.name] : [])),
  };
}

/**
 * A downscale records its prepared volumes when it ends, and the workload may be deleted by then.
 * So the memory counts the leaving pods' volumes as prepared from the grant on.
 */
export function withMarksOfDownscales(snapshot: Snapshot, ledger: Ledger): Ledger {
  const mark = (known: ZoneMemory): ZoneMemory => {
    const zone = findZone(snapshot, zoneName(known.workload));
    const order = zone && downscalePermitOf(ledger, zone.name)?.order;
    if (!zone || !order || zone.workload.claimTemplates.length === 0) return known;
    const leaving = ordinalsLeaving(order.from, order.to);
    const volumes = changedVolumes(zone.workload, [leaving, { prepared: true }]);
    return isSet(zone.workload.settings.preparation) && volumes ? { ...known, volumes } : known;
  };
  const { memory } = ledger;
  return { ...ledger, memory: memory && { ...memory, zones: memory.zones.map(mark) } };
}
