import { blockedByHealthQuery, blockedByUnknownRing, withRingHint } from './application.ts';
import { budgetedPods, lackOfZones, partitionGate, ruleOf } from './budget.ts';
import {
  blockedByOtherZone,
  blockedByPause,
  isOverdue,
  leavingNames,
  takenNames,
  withForceHint,
} from './disruption.ts';
import type { Decision, Situation } from './ledger.ts';
import { livePodPermits, unusedEviction, withPodPermit } from './permits.ts';
import { describeUnreadable, hasExited, isDead } from './pod.ts';
import type { Pod, Zone } from './snapshot.ts';
import { counted, listOf } from './text.ts';
import { formatTime } from './time.ts';
import { type EvictionRequest, type Refusal, refuse } from './verdict.ts';
import { stateOf } from './zone.ts';

/** Evicting a pod that never ran, has exited or is terminating disrupts nothing. */
export function isFreeToEvict(pod: Pod): boolean {
  return pod.terminating || !pod.hasRun || hasExited(pod);
}

/** Refuses the eviction of a pod that a downscale is removing, or may be removing. */
export function leavingRefusal(pod: Pod): Refusal {
  const unreadable = describeUnreadable(pod);
  if (unreadable !== undefined) return refuse('bad-value', unreadable);
  return refuse('busy', 'it is being prepared for a downscale');
}

function blockedByBudget(
  situation: Situation,
  zone: Zone,
  pod: Pod,
  request: EvictionRequest,
): Refusal | undefined {
  const { budgets } = situation.snapshot;
  if (!budgets.ok) return refuse('unreadable', budgets.error);
  const budget = budgets.value.find(({ name }) => name === request.budget);
  const named = `budget ${request.budget}`;
  if (!budget?.zones.includes(zone.name)) {
    return refuse('bad-value', `${named} selects the pod but not its StatefulSet ${zone.name}`);
  }
  const rule = ruleOf(budget);
  if (!rule.ok) return refuse('bad-value', rule.error);
  const lack = lackOfZones(budget);
  if (lack !== undefined) return refuse('bad-value', lack);
  const allowed = budgetedPods(rule.value, zone);
  if (allowed === 0) return refuse('budget', `${named} allows no evictions`);
  if (isOverdue(situation, zone, pod)) return undefined;
  if (rule.value.partitionOf) {
    return partitionGate(situation, zone, budget, rule.value, 'eviction')(request.pod);
  }

  const taken = [...takenNames(situation, zone)].filter((name) => name !== request.pod);
  const usedUp = `${named} allows ${counted(allowed, 'pod')} down in ${zone.name}, taken by ${listOf(taken)}`;
  // An unready pod already counts against the budget.
  const hasRoom = taken.length < allowed || stateOf(zone, pod, situation.nowMs) !== undefined;
  return (
    withForceHint(situation, zone, [pod], blockedByOtherZone(situation, zone)) ??
    (hasRoom ? undefined : refuse('budget', withRingHint(situation.snapshot, taken, usedUp)))
  );
}

function blockedByUnusedEviction(situation: Situation, zone: Zone): Refusal | undefined {
  const unused = unusedEviction(situation, zone.name);
  if (!unused) return undefined;
  const blocked = `the eviction of ${unused.pod} was allowed but something else blocks it`;
  const turn = `other zones go first until ${formatTime(unused.untilMs)}`;
  return refuse('backoff', `${blocked}, perhaps a PodDisruptionBudget; ${turn}`, unused.untilMs);
}

/** The checks that apply only to a pod whose application may be serving. */
function servingPodBlocker(
  situation: Situation,
  zone: Zone,
  pod: Pod,
  request: EvictionRequest,
): Refusal | undefined {
  // A dead pod's permit skipped the health query, so it does not begin a disruption.
  const serving = zone.pods.filter((one) => !isDead(zone.workload, one)).map(({ uid }) => uid);
  const hasBegun = livePodPermits(situation).some(({ uid }) => serving.includes(uid));
  return (
    blockedByBudget(situation, zone, pod, request) ??
    blockedByUnknownRing(situation) ??
    (hasBegun ? undefined : blockedByHealthQuery(situation, zone)) ??
    blockedByUnusedEviction(situation, zone)
  );
}

export function decideEviction(situation: Situation, request: EvictionRequest): Decision {
  const { snapshot, ledger, nowMs } = situation;
  const isAsked = ({ uid }: Pod): boolean => uid === request.uid;
  const zone = snapshot.zones.find(({ pods }) => pods.some(isAsked));
  const pod = zone?.pods.find(isAsked);
  if (!zone || !pod) return { verdict: refuse('stale', 'it was just deleted or replaced'), ledger };
  if (isFreeToEvict(pod)) return { verdict: { kind: 'free' }, ledger };

  const refusal =
    blockedByPause(situation) ??
    (leavingNames(situation, zone).has(pod.name) ? leavingRefusal(pod) : undefined) ??
    (isDead(zone.workload, pod) ? undefined : servingPodBlocker(situation, zone, pod, request));
  if (refusal) return { verdict: refusal, ledger };

  const { name, uid } = pod;
  const grant = { zone: zone.name, pod: name, uid, holder: request.askedBy };
  return {
    verdict: { kind: 'granted', pods: [{ name, uid, why: 'evicted' }], atMs: nowMs },
    ledger: withPodPermit(ledger, { kind: 'eviction', ...grant }, nowMs),
  };
}
