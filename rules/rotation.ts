import { blockedByHealthQuery, blockedByUnknownRing, withoutApplication } from './application.ts';
import { budgetedPods, partitionGate, ruleOf } from './budget.ts';
import { type Candidate, candidatesOf } from './candidates.ts';
import {
  disruptionOf,
  blockedByOtherZone,
  blockedByPause,
  blockedByStaleStatus,
  isOverdue,
  leavingNames,
  takenNames,
  withWaysOut,
} from './disruption.ts';
import type { Decision, RotationMemory, Situation } from './ledger.ts';
import { valueOr } from './parsed.ts';
import { livePodPermits, withPodPermit } from './permits.ts';
import { blockedByRelease, isRollingBack } from './release.ts';
import { findZone, type Zone } from './snapshot.ts';
import { listOf } from './text.ts';
import { type Refusal, refuse, type RotationRequest } from './verdict.ts';
import { allowedPods, type Pacing } from './workload.ts';
import { isOutdated } from './zone.ts';

// Keeps a batch's permits far below the size limits of a payload and of a ConfigMap.
const LARGEST_BATCH = 250;

interface Batch {
  kind: 'batch';
  zone: Zone;
  candidates: Candidate[];
  mending: boolean;
}

export type RotationPlan = Batch | { kind: 'held'; zone: Zone; by: Refusal } | { kind: 'done' };

interface Work {
  zone: Zone;
  candidates: Candidate[];
}

function workOf({ snapshot, ledger }: Situation): Work[] {
  return snapshot.zones
    .map((zone) => ({ zone, candidates: candidatesOf(snapshot, zone, ledger.rotation) }))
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
  // A bad release is what makes a health query fail, so none may hold the way back.
  return isRollingBack(situation, zone) ? { ...merged, healthQuery: undefined } : merged;
}

function waitingFor(taken: Set<string>): Refusal {
  return refuse('budget', `${listOf([...taken].sort())} must be available first`);
}

/** The pods that a downscale, an eviction or an earlier batch is already taking. */
function promisedNames(situation: Situation, zone: Zone): Set<string> {
  const permitted = livePodPermits(situation).map(({ pod }) => pod);
  return new Set([...leavingNames(situation, zone), ...permitted]);
}

/** A sliding window: as many pods as the zone's allowance and every budget over it have room for. */
function pick(situation: Situation, { zone, candidates }: Work): Candidate[] | Refusal {
  const { budgets } = situation.snapshot;
  if (!budgets.ok) return refuse('unreadable', budgets.error);
  const { settings, range } = zone.workload;
  let allowed = allowedPods(valueOr(settings.maxUnavailable, { pods: 1 }), range.count);
  const gates: ((pod: string) => Refusal | undefined)[] = [];
  for (const budget of budgets.value.filter(({ zones }) => zones.includes(zone.name))) {
    const rule = ruleOf(budget);
    if (!rule.ok) return refuse('bad-value', rule.error);
    if (rule.value.partitionOf) {
      gates.push(partitionGate(situation, zone, budget, rule.value, 'rotation'));
    }
    // A budget of 0 stops evictions only.
    else allowed = Math.min(allowed, budgetedPods(rule.value, zone) || allowed);
  }

  const taken = takenNames(situation, zone);
  // Between two steps of a rolling update all pods are up, and its controller is about to take one.
  const unseen = taken.size === 0 ? disruptionOf(situation, zone) : undefined;
  if (unseen !== undefined) return refuse('zone-disrupted', unseen);

  const promised = promisedNames(situation, zone);
  const picked: Candidate[] = [];
  let gated: Refusal | undefined;
  for (const candidate of candidates.filter(({ pod }) => !promised.has(pod.name))) {
    const { name } = candidate.pod;
    // An unready pod has taken its room already.
    if (!taken.has(name) && taken.size >= allowed) continue;
    const held = gates.map((gate) => gate(name)).find(Boolean);
    gated ??= held;
    if (held) continue;
    taken.add(name);
    picked.push(candidate);
  }
  return picked.length > 0 ? picked.slice(0, LARGEST_BATCH) : (gated ?? waitingFor(taken));
}

/** The query is asked before a zone's first batch. After that, the batches themselves may fail it. */
function blockedByApplication(situation: Situation, zone: Zone): Refusal | undefined {
  const { zone: inHand, batches = 0 } = situation.ledger.rotation;
  const isExempt = (inHand === zone.name && batches > 0) || isRollingBack(situation, zone);
  return (
    blockedByUnknownRing(situation) ??
    (isExempt ? undefined : blockedByHealthQuery(situation, zone))
  );
}

/** The pods that wait for no other zone and no pacing, or the release that alone holds them. */
function planWithoutPermit(situation: Situation, work: readonly Work[]): RotationPlan | undefined {
  let held: RotationPlan | undefined;
  for (const { zone, candidates } of work.filter((due) => !blockedBySettings(due.zone))) {
    const promised = promisedNames(situation, zone);
    const isDue = ({ needsNoPermit: mends, pod }: Candidate): boolean =>
      mends || (isOverdue(situation, zone, pod) && !blockedByApplication(situation, zone));
    const due = candidates.filter((one) => !promised.has(one.pod.name) && isDue(one));
    if (due.length === 0) continue;
    const by = blockedByRelease(situation, zone);
    const free = due.filter(({ pod, isForced }) => !by || !isOutdated(zone, pod) || isForced);
    if (free.length > 0) {
      return { kind: 'batch', zone, candidates: free.slice(0, LARGEST_BATCH), mending: true };
    }
    held ??= by && { kind: 'held', zone, by };
  }
  return held;
}

function finishing(situation: Situation): RotationPlan {
  const zone = findZone(situation.snapshot, situation.ledger.rotation.zone ?? '');
  if (!zone || valueOr(zone.workload.settings.rolloutPaused, false)) return { kind: 'done' };
  const taken = takenNames(situation, zone);
  return taken.size === 0 ? { kind: 'done' } : { kind: 'held', zone, by: waitingFor(taken) };
}

export function planRotation(situation: Situation): RotationPlan {
  const work = workOf(situation);
  // A rollback goes first, since what it mends may fail the health query of every other zone.
  const returning = work.filter(({ zone }) => isRollingBack(situation, zone));
  const due = returning.length > 0 ? returning : work;
  const next =
    work.find(({ zone }) => disruptionOf(situation, zone) !== undefined) ??
    due.find(({ zone }) => zone.name === situation.ledger.rotation.zone) ??
    due[0];
  if (!next) return finishing(situation);

  const { zone } = next;
  const paused = blockedByPause(situation);
  if (paused) return { kind: 'held', zone, by: paused };
  const mending = planWithoutPermit(situation, work);
  if (mending) return mending;

  const pacing = pacingOf(situation, zone);
  const pods = next.candidates.map(({ pod }) => pod);
  const picked =
    blockedBySettings(zone) ??
    withWaysOut(situation, zone, pods, blockedByOtherZone(situation, zone)) ??
    blockedByApplication(situation, zone) ??
    ('kind' in pacing ? pacing : pick(situation, next));
  if ('kind' in picked) return { kind: 'held', zone, by: picked };
  return { kind: 'batch', zone, candidates: picked, mending: false };
}

/** Pods that were granted to an attempt which died before it deleted them, if they still may go. */
function undeleted(situation: Situation, request: RotationRequest): Batch | undefined {
  const own = livePodPermits(situation).filter(({ kind }) => kind === 'rotation');
  if (own.length === 0) return undefined;
  const pods = situation.ledger.pods.filter((permit) => !own.includes(permit));
  const plan = planRotation({ ...situation, ledger: { ...situation.ledger, pods } });
  if (plan.kind !== 'batch' || plan.zone.name !== request.zone) return undefined;
  const uids = new Set(own.map(({ uid }) => uid));
  const candidates = plan.candidates.filter(({ pod }) => uids.has(pod.uid));
  return candidates.length > 0 ? { ...plan, candidates } : undefined;
}

/** The pacing that the rotation sat through was for the step that it asks for, and no other. */
function isAskedFor(
  batch: Batch,
  request: RotationRequest,
  { batches = 0 }: RotationMemory,
): boolean {
  if (batch.zone.name !== request.zone || batch.mending !== request.mending) return false;
  return batch.mending || batches === (request.afterBatches ?? 0);
}

function granted(situation: Situation, batch: Batch, holder: string): Decision {
  const { nowMs } = situation;
  let { ledger } = situation;
  const zone = batch.zone.name;
  const pods = batch.candidates.map(({ pod: { name, uid, node, marks }, why }) => ({
    name,
    uid,
    node,
    why,
    marked: marks.length > 0,
  }));
  const replacing = { ...ledger.rotation.replacing };
  const isDraining = situation.snapshot.drainingNodes.size > 0;
  for (const { name, uid, marked } of pods) {
    ledger = withPodPermit(ledger, { kind: 'rotation', zone, pod: name, uid, holder }, nowMs);
    // A mark that soon follows a plain rollout is somebody's wish, and no sign of a loop.
    if (marked || isDraining) replacing[name] = uid;
  }
  return {
    verdict: { kind: 'granted', pods, atMs: nowMs },
    ledger: { ...ledger, rotation: { ...ledger.rotation, replacing } },
  };
}

export function decideRotation(seen: Situation, request: RotationRequest): Decision {
  const isPastApplication = request.isHurried && planRotation(seen).kind === 'held';
  const situation = isPastApplication ? withoutApplication(seen) : seen;
  const { ledger, nowMs } = situation;
  const again = undeleted(situation, request);
  if (again) return granted(situation, again, request.askedBy);

  const plan = planRotation(situation);
  if (plan.kind === 'held') return { verdict: plan.by, ledger };
  if (plan.kind === 'done' || !isAskedFor(plan, request, ledger.rotation)) {
    return { verdict: { kind: 'granted', pods: [], atMs: nowMs }, ledger };
  }
  const { zone, batches = 0 } = ledger.rotation;
  // Mending is not paced, so it must not open the way into a zone whose turn has not come.
  const step = plan.mending
    ? { zone: zone ?? plan.zone.name }
    : { zone: plan.zone.name, batches: batches + 1 };
  const rotation = { ...ledger.rotation, ...step };
  return granted({ ...situation, ledger: { ...ledger, rotation } }, plan, request.askedBy);
}
