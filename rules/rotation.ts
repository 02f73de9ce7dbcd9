import { blockedByHealthQuery, blockedByUnknownRing, hurried } from './application.ts';
import { budgetedPods, partitionGate, ruleOf } from './budget.ts';
import {
  type CanaryBatch,
  blockedByCrashedCanary,
  hasCanaryRoom,
  limitToCanary,
  withCanaryProgress,
} from './canary.ts';
import { type Candidate, candidatesOf } from './candidates.ts';
import {
  blockedByOtherZone,
  blockedByPause,
  blockedByStaleStatus,
  disruptionOf,
  isOverdue,
  leavingNames,
  takenNames,
  waitingFor,
  withForceHint,
} from './disruption.ts';
import type { Decision, Situation } from './ledger.ts';
import { livePodPermits, withPodPermit } from './permits.ts';
import { blockedByPin } from './pin.ts';
import { blockedByRelease, isRollingBack } from './release.ts';
import { findZone, type Zone } from './snapshot.ts';
import { type Refusal, refuse, type RotationRequest } from './verdict.ts';
import { maxUnavailablePods, type Pacing } from './workload.ts';
import { isOutdated, isRolloutPaused } from './zone.ts';

// Keeps a batch's permits far below the size limits of a payload and of a ConfigMap.
const LARGEST_BATCH = 250;

interface Work {
  zone: Zone;
  candidates: Candidate[];
}

interface Batch extends Work, CanaryBatch {
  kind: 'batch';
  /** The pods need no permit, so the batch skips the pacing and the order of the zones. */
  mending: boolean;
}

/** `held` means that the zone's next batch is refused for now. */
export type RotationPlan = Batch | { kind: 'held'; zone: Zone; by: Refusal } | { kind: 'done' };

function workOf(situation: Situation): Work[] {
  return situation.snapshot.zones
    .map((zone) => ({ zone, candidates: candidatesOf(situation, zone) }))
    .filter(({ candidates }) => candidates.length > 0);
}

function blockedBySettings(zone: Zone): Refusal | undefined {
  const { statusIsCurrent, settings } = zone.workload;
  if (!settings.rolloutPaused.ok) return refuse('bad-value', settings.rolloutPaused.error);
  return statusIsCurrent ? undefined : blockedByStaleStatus(zone);
}

/** Pacing set on one zone serves the whole group, unless a zone sets its own. */
export function pacingOf(situation: Situation, zone: Zone): Pacing | Refusal {
  const { snapshot } = situation;
  const merged: Pacing = {};
  for (const { workload } of [...snapshot.zones, zone]) {
    const { pacing } = workload.settings;
    if (!pacing.ok) return refuse('bad-value', pacing.error);
    Object.assign(merged, pacing.value);
  }
  // A bad release may be why the health query fails, so the query must not block a rollback.
  return isRollingBack(situation, zone) ? { ...merged, healthQuery: undefined } : merged;
}

/** The pods that a downscale, an eviction or an earlier batch is already taking. */
function claimedNames(situation: Situation, zone: Zone): Set<string> {
  const permitted = livePodPermits(situation).map(({ pod }) => pod);
  return new Set([...leavingNames(situation, zone), ...permitted]);
}

/** A sliding window: as many pods as the zone's allowance and every budget over it have room for. */
function pick(situation: Situation, { zone, candidates }: Work): Candidate[] | Refusal {
  const { budgets } = situation.snapshot;
  if (!budgets.ok) return refuse('unreadable', budgets.error);
  let allowed = maxUnavailablePods(zone.workload);
  const gates: ((pod: string) => Refusal | undefined)[] = [];
  for (const budget of budgets.value.filter(({ zones }) => zones.includes(zone.name))) {
    const rule = ruleOf(budget);
    if (!rule.ok) return refuse('bad-value', rule.error);
    if (rule.value.partitionOf) {
      gates.push(partitionGate(situation, zone, budget, rule.value, 'rotation'));
    } else {
      // A budget of 0 stops evictions only.
      allowed = Math.min(allowed, budgetedPods(rule.value, zone) || allowed);
    }
  }

  const taken = takenNames(situation, zone);
  // Between two steps of a rolling update all pods are up, and its controller is about to take one.
  const disruption = taken.size === 0 ? disruptionOf(situation, zone) : undefined;
  if (disruption !== undefined) return refuse('zone-disrupted', disruption);

  const claimed = claimedNames(situation, zone);
  const picked: Candidate[] = [];
  let firstRefusal: Refusal | undefined;
  for (const candidate of candidates.filter(({ pod }) => !claimed.has(pod.name))) {
    const { name } = candidate.pod;
    // An unready pod already counts against the allowance.
    if (!taken.has(name) && taken.size >= allowed) continue;
    const refusal = gates.map((gate) => gate(name)).find(Boolean);
    firstRefusal ??= refusal;
    if (refusal) continue;
    taken.add(name);
    picked.push(candidate);
  }
  return picked.length > 0
    ? picked.slice(0, LARGEST_BATCH)
    : (firstRefusal ?? waitingFor(situation, taken));
}

/** The query runs only before a zone's first batch, since the batches themselves may fail it. */
function blockedByApplication(situation: Situation, zone: Zone): Refusal | undefined {
  const { zone: currentZone, batches = 0 } = situation.ledger.rotation;
  const isExempt = (currentZone === zone.name && batches > 0) || isRollingBack(situation, zone);
  return (
    blockedByUnknownRing(situation) ??
    (isExempt ? undefined : blockedByHealthQuery(situation, zone))
  );
}

/** Plans the pods that wait for no other zone and no pacing. A failing release still blocks. */
function planWithoutPermit(situation: Situation, work: readonly Work[]): RotationPlan | undefined {
  let blocked: RotationPlan | undefined;
  for (const { zone, candidates } of work.filter((due) => !blockedBySettings(due.zone))) {
    const claimed = claimedNames(situation, zone);
    const isDue = ({ needsNoPermit, pod }: Candidate): boolean =>
      needsNoPermit || (isOverdue(situation, zone, pod) && !blockedByApplication(situation, zone));
    const due = candidates.filter((one) => !claimed.has(one.pod.name) && isDue(one));
    if (due.length === 0) continue;
    const by = blockedByRelease(situation, zone);
    const free = due.filter(({ pod, isForced }) => !by || !isOutdated(zone, pod) || isForced);
    if (free.length > 0) {
      return { kind: 'batch', zone, candidates: free.slice(0, LARGEST_BATCH), mending: true };
    }
    blocked ??= by && { kind: 'held', zone, by };
  }
  return blocked;
}

function planWithNoCandidates(situation: Situation): RotationPlan {
  const zone = findZone(situation.snapshot, situation.ledger.rotation.zone ?? '');
  if (!zone || isRolloutPaused(zone)) return { kind: 'done' };
  const taken = takenNames(situation, zone);
  if (taken.size === 0) return { kind: 'done' };
  return {
    kind: 'held',
    zone,
    by: blockedByCrashedCanary(situation) ?? waitingFor(situation, taken),
  };
}

export function planRotation(situation: Situation): RotationPlan {
  const work = workOf(situation);
  // A rollback goes first, since the bad release may fail every other zone's health query.
  const returning = work.filter(({ zone }) => isRollingBack(situation, zone));
  const canaries = work.filter(({ zone }) => hasCanaryRoom(situation, zone));
  const due = [returning, canaries].find((zones) => zones.length > 0) ?? work;
  const next =
    work.find(({ zone }) => disruptionOf(situation, zone) !== undefined) ??
    due.find(({ zone }) => zone.name === situation.ledger.rotation.zone) ??
    due[0];
  if (!next) return planWithNoCandidates(situation);

  const { zone } = next;
  const paused = blockedByPause(situation);
  if (paused) return { kind: 'held', zone, by: paused };
  const urgent = planWithoutPermit(situation, work);
  if (urgent) return urgent;

  const pacing = pacingOf(situation, zone);
  const pods = next.candidates.map(({ pod }) => pod);
  const limited = blockedBySettings(zone) ?? limitToCanary(situation, zone, next.candidates);
  if ('kind' in limited) return { kind: 'held', zone, by: limited };
  const picked =
    blockedByPin(situation) ??
    withForceHint(situation, zone, pods, blockedByOtherZone(situation, zone)) ??
    blockedByApplication(situation, zone) ??
    ('kind' in pacing ? pacing : pick(situation, { zone, candidates: limited.candidates }));
  if ('kind' in picked) return { kind: 'held', zone, by: picked };
  return { kind: 'batch', zone, ...limited, candidates: picked, mending: false };
}

/** Pods that were granted to an attempt which died before it deleted them, if they still may go. */
function grantedButNotDeleted(situation: Situation, request: RotationRequest): Batch | undefined {
  const own = livePodPermits(situation).filter(({ kind }) => kind === 'rotation');
  if (own.length === 0) return undefined;
  const pods = situation.ledger.pods.filter((permit) => !own.includes(permit));
  const plan = planRotation({ ...situation, ledger: { ...situation.ledger, pods } });
  if (plan.kind !== 'batch' || plan.zone.name !== request.zone) return undefined;
  const uids = new Set(own.map(({ uid }) => uid));
  const candidates = plan.candidates.filter(({ pod }) => uids.has(pod.uid));
  return candidates.length > 0 ? { ...plan, candidates } : undefined;
}

/** Whether the request is for this very batch. The rotation has waited out the pacing of no other. */
function isAskedFor(batch: Batch, request: RotationRequest, batches: number): boolean {
  if (batch.zone.name !== request.zone || batch.mending !== request.mending) return false;
  return batch.mending || batches === (request.afterBatches ?? 0);
}

function granted(situation: Situation, batch: Batch, holder: string): Decision {
  const { nowMs } = situation;
  let ledger = withCanaryProgress(situation, batch.zone, batch);
  const zone = batch.zone.name;
  const pods = batch.candidates.map(({ pod, why }) => {
    const { name, uid, node, marks } = pod;
    return { name, uid, node, why, marked: marks.length > 0 };
  });
  const replacing = { ...ledger.rotation.replacing };
  const isDraining = situation.snapshot.drainingNodes.size > 0;
  for (const { name, uid, marked } of pods) {
    ledger = withPodPermit(ledger, { kind: 'rotation', zone, pod: name, uid, holder }, nowMs);
    // After a plain rollout, a mark on the replacement is a new request and not a loop.
    if (marked || isDraining) replacing[name] = uid;
  }
  return {
    verdict: { kind: 'granted', pods, atMs: nowMs },
    ledger: { ...ledger, rotation: { ...ledger.rotation, replacing } },
  };
}

export function decideRotation(seen: Situation, request: RotationRequest): Decision {
  const skipsHealthChecks = request.isHurried && planRotation(seen).kind === 'held';
  const situation = skipsHealthChecks ? hurried(seen) : seen;
  const { ledger, nowMs } = situation;
  const again = grantedButNotDeleted(situation, request);
  if (again) return granted(situation, again, request.askedBy);

  const plan = planRotation(situation);
  if (plan.kind === 'held') return { verdict: plan.by, ledger };
  const { zone, batches = 0 } = ledger.rotation;
  if (plan.kind === 'done' || !isAskedFor(plan, request, batches)) {
    return { verdict: { kind: 'granted', pods: [], atMs: nowMs }, ledger };
  }
  // An unpaced batch must not move the rotation on to a zone whose turn has not come.
  const step = plan.mending
    ? { zone: zone ?? plan.zone.name }
    : { zone: plan.zone.name, batches: batches + 1 };
  const rotation = { ...ledger.rotation, ...step };
  return granted({ ...situation, ledger: { ...ledger, rotation } }, plan, request.askedBy);
}
