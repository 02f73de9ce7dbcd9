import { podlessMemberRemedy, withRingHint } from './application.ts';
import { KEYS } from './keys.ts';
import { downscalePermitOf, type Pause, type Situation } from './ledger.ts';
import { valueOr } from './parsed.ts';
import { livePodPermits } from './permits.ts';
import {
  allZones,
  type GroupId,
  type Pod,
  sharedSetting,
  type Zone,
  zoneGroupOf,
} from './snapshot.ts';
import { listOf, quoted } from './text.ts';
import { formatTime } from './time.ts';
import { type Refusal, refuse } from './verdict.ts';
import { describeChange, inRange } from './workload.ts';
import {
  downPods,
  hasExitedForGood,
  isOutdated,
  leavingPods,
  MOST_PODS_PER_ZONE,
  stateOf,
} from './zone.ts';

export function describePause({ name }: GroupId, pause: Pause): string {
  const lifted = pause.by ? "its ZoneGroup's spec.paused is removed" : 'it is resumed';
  const end = pause.untilMs === undefined ? lifted : formatTime(pause.untilMs);
  const reason = pause.reason === undefined ? '' : ` (${quoted(pause.reason)})`;
  return `group ${name} is paused until ${end}${reason}`;
}

export function refusePaused(group: GroupId, pause: Pause): Refusal {
  return refuse('pause', describePause(group, pause), pause.untilMs);
}

/** The pause that `spec.paused` asks for now. */
export function zoneGroupPauseOf({ snapshot, ledger, nowMs }: Situation): Pause | undefined {
  const pause = zoneGroupOf(snapshot)?.pause;
  if (!pause || (pause.untilMs ?? Infinity) <= nowMs) return undefined;
  return { ...pause, sinceMs: ledger.zoneGroupPause?.sinceMs ?? nowMs, by: 'ZoneGroup' };
}

export function blockedByPause(situation: Situation): Refusal | undefined {
  const { snapshot, ledger, nowMs } = situation;
  const isInForce = ledger.pause && (ledger.pause.untilMs ?? Infinity) > nowMs;
  const pause = isInForce ? ledger.pause : zoneGroupPauseOf(situation);
  return pause && refusePaused(snapshot.group, pause);
}

function podsWithPermits(situation: Situation, { name }: Zone): string[] {
  return livePodPermits(situation).flatMap(({ zone, pod }) => (zone === name ? pod : []));
}

/** The names of the pods that a downscale in progress is taking away. */
export function leavingNames({ ledger }: Situation, zone: Zone): Set<string> {
  const permit = downscalePermitOf(ledger, zone.name);
  const leaving = permit ? leavingPods(zone, permit.order.to) : [];
  const prepared = zone.pods.filter(
    (pod) => (pod.preparationRecord ?? pod.unreadableKey) && !hasExitedForGood(zone, pod),
  );
  return new Set([...leaving, ...prepared].map(({ name }) => name));
}

/** The pods that are down, have a permit, or are leaving in a downscale. */
export function takenNames(situation: Situation, zone: Zone): Set<string> {
  const down = downPods(zone, situation.nowMs).map(({ name }) => name);
  return new Set([...down, ...podsWithPermits(situation, zone), ...leavingNames(situation, zone)]);
}

export function waitingFor({ snapshot }: Situation, pods: Iterable<string>): Refusal {
  const names = [...pods].sort();
  return refuse(
    'budget',
    withRingHint(snapshot, names, `${listOf(names)} must be available first`),
  );
}

export function isUpdatingItself(zone: Zone): boolean {
  const { selfUpdatingFrom, range } = zone.workload;
  if (selfUpdatingFrom === undefined) return false;
  const updated = { first: range.first + selfUpdatingFrom, count: range.count - selfUpdatingFrom };
  return zone.pods.some((pod) => inRange(updated, pod.ordinal) && isOutdated(zone, pod));
}

/** Why a zone is disrupted, if it is. Pods unready since `excusedUpToMs` or earlier are ignored. */
export function disruptionOf(
  situation: Situation,
  zone: Zone,
  excusedUpToMs = -Infinity,
): string | undefined {
  const order = downscalePermitOf(situation.ledger, zone.name)?.order;
  if (order?.recovery) return `${zone.name} is being cleaned up after an unfinished downscale`;
  if (order) return `${zone.name} is shrinking ${describeChange(order.from, order.to)}`;

  if (zone.workload.range.count > MOST_PODS_PER_ZONE) {
    return `${zone.name} asks for more pods than the ${MOST_PODS_PER_ZONE} that can be measured`;
  }
  const down = downPods(zone, situation.nowMs)
    .filter(({ sinceMs = Infinity }) => sinceMs > excusedUpToMs)
    .map(({ name, state }) => `${name} is ${state}`);
  if (down.length > 0) return `${zone.name} is disrupted (${listOf(down)})`;

  const permitted = podsWithPermits(situation, zone);
  if (permitted.length > 0) {
    return `${zone.name} is disrupted (the removal of ${listOf(permitted)} was just allowed)`;
  }
  return isUpdatingItself(zone) ? `${zone.name} is in a rolling update` : undefined;
}

/** Nothing is granted in one zone while another is disrupted. */
export function blockedByOtherZone(
  situation: Situation,
  zone: Zone,
  excusedUpToMs?: number,
): Refusal | undefined {
  const { snapshot } = situation;
  const others = allZones(snapshot).filter((other) => other !== zone);
  const causes = others.flatMap((other) => disruptionOf(situation, other, excusedUpToMs) ?? []);
  if (causes.length > 0) {
    const hasPodless = others.some(({ ring }) => ring?.podless.length);
    const next = hasPodless ? [podlessMemberRemedy(snapshot.group)] : [];
    const reasons = [...causes, 'only one zone may be disrupted at a time', ...next];
    return refuse('zone-disrupted', reasons.join('; '));
  }
  const lagging = others.find(({ workload }) => !workload.statusIsCurrent);
  return lagging && blockedByStaleStatus(lagging);
}

export function blockedByStaleStatus({ name }: Zone): Refusal {
  return refuse('busy', `${name} has changed and its controller has not caught up yet`);
}

/** When an unready pod stops waiting for other zones' unready pods, where the user allows that. */
export function overdueAtMs({ snapshot }: Situation, zone: Zone, pod: Pod): number | undefined {
  const afterMs = valueOr(sharedSetting(snapshot, 'replaceUnreadyAfterMs', zone), undefined);
  return afterMs && pod.unreadySinceMs && pod.unreadySinceMs + afterMs;
}

/**
 * Whether the pod, and every pod that is down in another zone, has been unready for too long. Its
 * replacement then blocks the others, so the zones still go one at a time.
 */
export function isOverdue(situation: Situation, zone: Zone, pod: Pod): boolean {
  const { nowMs } = situation;
  const dueAtMs = overdueAtMs(situation, zone, pod) ?? Infinity;
  if (dueAtMs > nowMs) return false;
  const afterMs = dueAtMs - (pod.unreadySinceMs ?? 0);
  return blockedByOtherZone(situation, zone, nowMs - afterMs) === undefined;
}

/** Unready pods in two zones block each other, so the refusal says how to break the tie. */
export function withForceHint(
  { nowMs }: Situation,
  zone: Zone,
  pods: readonly Pod[],
  refusal: Refusal | undefined,
): Refusal | undefined {
  const unready = pods.find((pod) => stateOf(zone, pod, nowMs) !== undefined);
  if (refusal?.cause !== 'zone-disrupted' || !unready) return refusal;
  // The ring does not say since when a pod has been out of it.
  const orKey = unready.unreadySinceMs === undefined ? '' : ` or set ${KEYS.replaceUnreadyAfter}`;
  const ways = `run "zonegate rotate ${unready.name} --force"${orKey}`;
  const reason = `${refusal.reason}. ${unready.name} is unready but may be serving; to replace it anyway, ${ways}`;
  return { ...refusal, reason };
}
