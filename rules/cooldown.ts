import type { Situation } from './ledger.ts';
import { valid } from './parsed.ts';
import { findZone, type Zone } from './snapshot.ts';
import { formatDuration, formatTime } from './time.ts';
import { type Refusal, refuse } from './verdict.ts';
import { type WorkloadSettings, zoneName } from './workload.ts';

type Cooldown = Pick<WorkloadSettings, 'lastDownscaleMs' | 'minTimeMs'> & { name: string };

function cooldownAfter(other: Cooldown, ownMinTimeMs: number): Refusal | undefined {
  const { name, lastDownscaleMs, minTimeMs } = other;
  if (lastDownscaleMs.ok && lastDownscaleMs.value === undefined) return undefined;
  if (!minTimeMs.ok) return refuse('bad-value', minTimeMs.error);
  const lengthMs = Math.max(ownMinTimeMs, minTimeMs.value);
  if (lengthMs === 0) return undefined;
  if (!lastDownscaleMs.ok) return refuse('bad-value', lastDownscaleMs.error);

  const shrankAtMs = lastDownscaleMs.value ?? 0;
  const untilMs = shrankAtMs + lengthMs;
  const end = formatTime(untilMs);
  const cooldown = `its ${formatDuration(lengthMs)} cooldown ends at ${end}`;
  const reason = `${name} shrank at ${formatTime(shrankAtMs)} and ${cooldown}`;
  return refuse('cooldown', reason, untilMs);
}

/** Includes remembered zones, since a cooldown continues after its workload is deleted. */
function cooldownsOf({ snapshot, ledger }: Situation): Cooldown[] {
  const present = snapshot.zones.map(({ name, workload }) => ({ ...workload.settings, name }));
  const absent = (ledger.memory?.zones ?? []).map((zone) => ({
    name: zoneName(zone.workload),
    lastDownscaleMs: valid(zone.lastDownscaleMs),
    minTimeMs: valid(zone.minTimeMs),
  }));
  return [...present, ...absent.filter(({ name }) => !findZone(snapshot, name))];
}

/** A zone waits after every other zone's last shrink, for the longer of their two cooldowns. */
export function blockedByCooldown(situation: Situation, zone: Zone): Refusal | undefined {
  const { minTimeMs } = zone.workload.settings;
  if (!minTimeMs.ok) return refuse('bad-value', minTimeMs.error);
  const endOf = (refusal: Refusal): number => refusal.untilMs ?? Number.MAX_SAFE_INTEGER;
  return cooldownsOf(situation)
    .filter(({ name }) => name !== zone.name)
    .flatMap((other) => cooldownAfter(other, minTimeMs.value) ?? [])
    .filter((refusal) => endOf(refusal) > situation.nowMs)
    .sort((one, other) => endOf(other) - endOf(one))[0];
}
