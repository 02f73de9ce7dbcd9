import { KEYS } from './keys.ts';
import { invalid, isSet, type Parsed, valid, valueOr } from './parsed.ts';
import { findZone, type Snapshot, type Zone } from './snapshot.ts';
import { quoted } from './text.ts';
import { describeWorkload, inRange, type Leader } from './workload.ts';
import { availableCount } from './zone.ts';

/** The count that a zone should have, by its leader, what it mirrors or its ZoneGroup. */
export interface Target {
  count: number;
  /** Where the count comes from, as text for people. */
  source: string;
  /** Set while growth must wait for the leader's pods. */
  growthWaitsFor?: string;
  /** The lower count that the source asks for, and that a person has cancelled. */
  cancelledCount?: number;
}

function leaderOf(snapshot: Snapshot, zone: Zone): Zone | undefined {
  const source = valueOr(zone.workload.settings.source, undefined);
  return source?.kind === 'leader' ? findZone(snapshot, source.name) : undefined;
}

function cycleThrough(snapshot: Snapshot, zone: Zone): string[] | undefined {
  const path = [zone];
  for (let next = leaderOf(snapshot, zone); next; next = leaderOf(snapshot, next)) {
    if (path.includes(next)) return next === zone ? [...path, zone].map((z) => z.name) : undefined;
    path.push(next);
  }
  return undefined;
}

function leaderTarget(
  snapshot: Snapshot,
  zone: Zone,
  source: Leader,
  nowMs: number,
): Parsed<Target> {
  const where = `${describeWorkload(zone.workload)} has ${KEYS.leader}=${quoted(source.name)}`;
  const leader = leaderOf(snapshot, zone);
  if (!leader) return invalid(`${where}, which is no StatefulSet of group ${snapshot.group.name}`);
  const cycle = cycleThrough(snapshot, zone);
  if (cycle) return invalid(`${where}, which makes a cycle: ${cycle.join(' follows ')}`);

  const { count } = leader.workload.range;
  const mustWait = source.growOnlyWhenReady && availableCount(leader, nowMs) < count;
  const growthWaitsFor = mustWait ? leader.name : undefined;
  return valid({ count, source: `its leader ${leader.name}`, growthWaitsFor });
}

function sourceTarget(snapshot: Snapshot, zone: Zone, nowMs: number): Parsed<Target> | undefined {
  const { source } = zone.workload.settings;
  if (!source.ok) return source;
  if (source.value === undefined) return undefined;
  if (source.value.kind === 'leader') return leaderTarget(snapshot, zone, source.value, nowMs);
  if (source.value.kind === 'zoneGroup') {
    // Zones must not drift apart because one of them names another source as well.
    const faulty = snapshot.zones
      .map(({ workload }) => workload.settings.source)
      .find((one) => !one.ok);
    return faulty ?? valid({ count: source.value.count, source: `ZoneGroup ${source.value.name}` });
  }

  const reference = `${source.value.reference.kind} ${quoted(source.value.reference.name)}`;
  const mirrored = zone.mirrored ?? invalid('it has not been read yet');
  if (mirrored.ok) return valid({ count: mirrored.value, source: reference });
  const mirror = describeWorkload(zone.workload);
  return invalid(`${mirror} cannot mirror ${reference}: ${mirrored.error}`);
}

/** What the zone's source asks for, cancelled or not. Undefined for a zone that owns its count. */
export function askedTargetOf(
  snapshot: Snapshot,
  zone: Zone,
  nowMs: number,
): Parsed<Target> | undefined {
  const target = sourceTarget(snapshot, zone, nowMs);
  const forced = valueOr(zone.workload.settings.forcedReplicas, undefined);
  if (!target?.ok || forced === undefined) return target;
  return valid({ count: forced, source: KEYS.forceReplicas });
}

export function targetOf(
  snapshot: Snapshot,
  zone: Zone,
  nowMs: number,
): Parsed<Target> | undefined {
  const asked = askedTargetOf(snapshot, zone, nowMs);
  const { range, settings } = zone.workload;
  const cancelledCount = valueOr(settings.cancelled, undefined)?.count;
  if (!asked?.ok || asked.value.count !== cancelledCount || cancelledCount >= range.count) {
    return asked;
  }
  return valid({ ...asked.value, count: range.count, cancelledCount });
}

/** The zone's target, where that is lower than its count. */
export function shrinkTargetOf(snapshot: Snapshot, zone: Zone, nowMs: number): Target | undefined {
  const target = targetOf(snapshot, zone, nowMs);
  return target?.ok && target.value.count < zone.workload.range.count ? target.value : undefined;
}

/** Growth needs no permit, and neither a pause nor a cooldown blocks it. */
export function growthOf(snapshot: Snapshot, zone: Zone, nowMs: number): Target | undefined {
  const target = targetOf(snapshot, zone, nowMs);
  if (!target?.ok || target.value.growthWaitsFor !== undefined) return undefined;
  return target.value.count > zone.workload.range.count ? target.value : undefined;
}

/**
 * Whether any zone is about to give up this ordinal. Zones share an ordinal's retirement, so a
 * DELETE to one would cancel it for all. A zone whose target is unknown may be retiring any.
 */
export function isRetiring(snapshot: Snapshot, ordinal: number, nowMs: number): boolean {
  return snapshot.zones.some((zone) => {
    const { range, settings } = zone.workload;
    if (!inRange(range, ordinal)) return false;
    const isUnknown = targetOf(snapshot, zone, nowMs)?.ok === false;
    return isUnknown ? isSet(settings.delay) : isBeyondTarget(snapshot, zone, ordinal, nowMs);
  });
}

/** False where the zone has no target, or an unknown one. */
export function isBeyondTarget(
  snapshot: Snapshot,
  zone: Zone,
  ordinal: number | undefined,
  nowMs: number,
): boolean {
  const target = targetOf(snapshot, zone, nowMs);
  const { first } = zone.workload.range;
  return target?.ok === true && !inRange({ first, count: target.value.count }, ordinal);
}
