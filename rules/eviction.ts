import { budgetedPods, lackOfZones, partitionGate, ruleOf } from './budget.ts';
import { heldByOtherZone, heldByPause, leavingNames, takenNames } from './disruption.ts';
import type { Decision, Situation } from './ledger.ts';
import { unusedEviction, withPodPermit } from './permits.ts';
import type { Pod, Zone } from './snapshot.ts';
import { counted, listOf } from './text.ts';
import { formatTime } from './time.ts';
import { type EvictionRequest, type Refusal, refuse } from './verdict.ts';

/** Evicting a pod that is not running, or is already going, takes nothing away. */
export function isFreeToEvict(pod: Pod): boolean {
  return pod.terminating || ['Pending', 'Succeeded', 'Failed'].includes(pod.phase);
}

export const LEAVING = refuse('busy', 'it is being prepared for a downscale');

function heldByBudget(
  situation: Situation,
  zone: Zone,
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
  if (rule.value.partitionOf) {
    return partitionGate(situation, zone, budget, rule.value)(request.pod);
  }

  const taken = [...takenNames(situation, zone)].filter((name) => name !== request.pod);
  const usedUp = `${named} allows ${counted(allowed, 'pod')} down in ${zone.name}`;
  return (
    heldByOtherZone(situation, zone) ??
    (taken.length < allowed ? undefined : refuse('budget', `${usedUp}, taken by ${listOf(taken)}`))
  );
}

function heldForOthersTurn(situation: Situation, zone: Zone): Refusal | undefined {
  const unused = unusedEviction(situation, zone.name);
  if (!unused) return undefined;
  const blocked = `the eviction of ${unused.pod} was allowed but something else blocks it`;
  const turn = `other zones go first until ${formatTime(unused.untilMs)}`;
  return refuse('backoff', `${blocked}, perhaps a PodDisruptionBudget; ${turn}`, unused.untilMs);
}

export function decideEviction(situation: Situation, request: EvictionRequest): Decision {
  const { snapshot, ledger, nowMs } = situation;
  const isAsked = ({ uid }: Pod): boolean => uid === request.uid;
  const zone = snapshot.zones.find(({ pods }) => pods.some(isAsked));
  const pod = zone?.pods.find(isAsked);
  if (!zone || !pod) return { verdict: refuse('stale', 'it was just deleted or replaced'), ledger };
  if (isFreeToEvict(pod)) return { verdict: { kind: 'free' }, ledger };

  const held =
    heldByPause(situation) ??
    (leavingNames(situation, zone).has(pod.name) ? LEAVING : undefined) ??
    heldByBudget(situation, zone, request) ??
    heldForOthersTurn(situation, zone);
  if (held) return { verdict: held, ledger };

  const { name, uid } = pod;
  const grant = { zone: zone.name, pod: name, uid, holder: request.askedBy };
  return {
    verdict: { kind: 'granted', pods: [{ name, uid, why: 'evicted' }], atMs: nowMs },
    ledger: withPodPermit(ledger, { kind: 'eviction', ...grant }, nowMs),
  };
}
