import type { Ledger, Situation } from './ledger.ts';
import { valid, valueOr } from './parsed.ts';
import type { Snapshot, Zone } from './snapshot.ts';
import { formatDuration, formatTime } from './time.ts';
import { type Refusal, refuse } from './verdict.ts';
import { removesPods } from './workload.ts';
import { rangeThatRan } from './zone.ts';

function cooldownAfter(other: Zone, ownMinTimeMs: number): Refusal | undefined {
  const { stampMs, minTimeMs } = other.workload.settings;
  if (stampMs.ok && stampMs.value === undefined) return undefined;
  if (!minTimeMs.ok) return refuse('bad-value', minTimeMs.error);
  const lengthMs = Math.max(ownMinTimeMs, minTimeMs.value);
  if (lengthMs === 0) return undefined;
  if (!stampMs.ok) return refuse('bad-value', stampMs.error);

  const shrankAtMs = stampMs.value ?? 0;
  const untilMs = shrankAtMs + lengthMs;
  const end = formatTime(untilMs);
  const cooldown = `its ${formatDuration(lengthMs)} cooldown ends at ${end}`;
  const reason = `${other.name} shrank at ${formatTime(shrankAtMs)} and ${cooldown}`;
  return refuse('cooldown', reason, untilMs);
}

/** A zone waits for every other zone's last shrink, by the longer of the two zones' min-times. */
export function heldByCooldown({ snapshot, nowMs }: Situation, zone: Zone): Refusal | undefined {
  const { minTimeMs } = zone.workload.settings;
  if (!minTimeMs.ok) return refuse('bad-value', minTimeMs.error);
  const endOf = (hold: Refusal): number => hold.untilMs ?? Number.MAX_SAFE_INTEGER;
  return snapshot.zones
    .filter((other) => other !== zone)
    .flatMap((other) => cooldownAfter(other, minTimeMs.value) ?? [])
    .filter((hold) => endOf(hold) > nowMs)
    .sort((one, other) => endOf(other) - endOf(one))[0];
}

function stampOf({ workload }: Zone): number | undefined {
  return valueOr(workload.settings.stampMs, undefined);
}

function hasShrunkUnstamped({ sizes }: Ledger, zone: Zone): boolean {
  const known = sizes[zone.workload.uid];
  if (!known) return false;
  return removesPods(known.ran, zone.workload.range) && known.stampMs === stampOf(zone);
}

/** Zones that have lost a pod that had run since the last review, with no downscale to stamp it. */
export function unrecordedShrinks({ snapshot, ledger }: Situation): Zone[] {
  return snapshot.zones.filter(
    (zone) =>
      hasShrunkUnstamped(ledger, zone) &&
      !ledger.downscales.some((permit) => permit.zone === zone.name),
  );
}

export function withStamps(snapshot: Snapshot, shrunk: readonly Zone[], nowMs: number): Snapshot {
  const zones = snapshot.zones.map((zone) => {
    if (!shrunk.includes(zone)) return zone;
    const settings = { ...zone.workload.settings, stampMs: valid(nowMs) };
    return { ...zone, workload: { ...zone.workload, settings } };
  });
  return { ...snapshot, zones };
}

/** A size stands until its shrink is stamped, as a downscale that is being undone stamps none. */
export function sizesOf({ snapshot, ledger }: Situation): Ledger['sizes'] {
  const sizeOf = (zone: Zone): Ledger['sizes'][string] => {
    const pending = hasShrunkUnstamped(ledger, zone) ? ledger.sizes[zone.workload.uid] : undefined;
    return pending ?? { ran: rangeThatRan(zone), stampMs: stampOf(zone) };
  };
  return Object.fromEntries(snapshot.zones.map((zone) => [zone.workload.uid, sizeOf(zone)]));
}
