import { budgetedPods, partitionGate, ruleOf } from './budget.ts';
import { type Candidate, candidatesOf } from './candidates.ts';
import {
  disruptionOf,
  heldByOtherZone,
  heldByPause,
  heldByStaleStatus,
  leavingNames,
  takenNames,
} from './disruption.ts';
import type { Decision, Situation } from './ledger.ts';
import { valueOr } from './parsed.ts';
import { livePodPermits, withPodPermit } from './permits.ts';
import { findZone, type Zone } from './snapshot.ts';
import { listOf } from './text.ts';
import { type Refusal, refuse, type RotationRequest } from './verdict.ts';
import { allowedPods, type Pacing } from './workload.ts';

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

function heldBySettings(zone: Zone): Refusal | undefined {
  const { statusIsCurrent, settings } = zone.workload;
  if (!settings.rolloutPaused.ok) return refuse('bad-value', settings.rolloutPaused.error);
  return statusIsCurrent ? undefined : heldByStaleStatus(zone);
}

/** Pacing set on one zone serves the whole group, unless a zone sets its own. */
export function pacingOf({ snapshot }: Situation, zone: Zone): Pacing | Refusal {
  const merged: Pacing = {};
  for (const { workload } of [...snapshot.zones, zone]) {
    const { pacing } = workload.settings;
    if (!pacing.ok) return refuse('bad-value', pacing.error);
    Object.assign(merged, pacing.value);
  }
  return merged;
}

function waitingFor(taken: Set<string>): Refusal {
  return refuse('budget', `waiting for ${listOf([...taken].sort())} to be available`);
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
    if (rule.value.partitionOf) gates.push(partitionGate(situation, zone, budget, rule.value));
    // A budget of 0 stops evictions only.
    else allowed = Math.min(allowed, budgetedPods(rule.value, zone) || allowed);
  }

  const taken = takenNames(situation, zone);
  const promised = leavingNames(situation, zone);
  for (const permit of livePodPermits(situation)) promised.add(permit.pod);
  const picked: Candidate[] = [];
  let gated: Refusal | undefined;
  for (const candidate of candidates.filter(({ pod }) => !promised.has(pod.name))) {
    const { name } = candidate.pod;
    if (taken.size - Number(taken.has(name)) >= allowed) continue;
    const held = gates.map((gate) => gate(name)).find(Boolean);
    gated ??= held;
    if (held) continue;
    taken.add(name);
    picked.push(candidate);
  }
  return picked.length > 0 ? picked : (gated ?? waitingFor(taken));
}

function mendingBatch(situation: Situation, work: readonly Work[]): Batch | undefined {
  const promised = new Set(livePodPermits(situation).map(({ uid }) => uid));
  for (const { zone, candidates } of work.filter((due) => !heldBySettings(due.zone))) {
    const down = candidates.filter(({ mends, pod }) => mends && !promised.has(pod.uid));
    if (down.length > 0) return { kind: 'batch', zone, candidates: down, mending: true };
  }
  return undefined;
}

function finishing(situation: Situation): RotationPlan {
  const zone = findZone(situation.snapshot, situation.ledger.rotation.zone ?? '');
  if (!zone || valueOr(zone.workload.settings.rolloutPaused, false)) return { kind: 'done' };
  const taken = takenNames(situation, zone);
  return taken.size === 0 ? { kind: 'done' } : { kind: 'held', zone, by: waitingFor(taken) };
}

export function planRotation(situation: Situation): RotationPlan {
  const work = workOf(situation);
  const next =
    work.find(({ zone }) => disruptionOf(situation, zone) !== undefined) ??
    work.find(({ zone }) => zone.name === situation.ledger.rotation.zone) ??
    work[0];
  if (!next) return finishing(situation);

  const { zone } = next;
  const paused = heldByPause(situation);
  if (paused) return { kind: 'held', zone, by: paused };
  const mending = mendingBatch(situation, work);
  if (mending) return mending;

  const pacing = pacingOf(situation, zone);
  const picked =
    heldBySettings(zone) ??
    heldByOtherZone(situation, zone) ??
    ('kind' in pacing ? pacing : pick(situation, next));
  if ('kind' in picked) return { kind: 'held', zone, by: picked };
  return { kind: 'batch', zone, candidates: picked, mending: false };
}

/** Pods that were granted to an attempt which died before it deleted them. */
function undeleted(situation: Situation, request: RotationRequest): Batch | undefined {
  const work = workOf(situation).find(({ zone }) => zone.name === request.zone);
  if (!work || heldByPause(situation)) return undefined;
  const granted = livePodPermits(situation).filter(({ kind }) => kind === 'rotation');
  const isAlone = !heldByOtherZone(situation, work.zone);
  const candidates = work.candidates.filter(
    ({ pod, mends }) => (mends || isAlone) && granted.some(({ uid }) => uid === pod.uid),
  );
  if (candidates.length === 0) return undefined;
  return { kind: 'batch', zone: work.zone, candidates, mending: request.mending };
}

export function decideRotation(situation: Situation, request: RotationRequest): Decision {
  const { nowMs } = situation;
  let { ledger } = situation;
  const plan = undeleted(situation, request) ?? planRotation(situation);
  if (plan.kind === 'held') return { verdict: plan.by, ledger };
  // The pacing that the rotation sat through was for the step that it asks for, and no other.
  if (plan.kind === 'done' || plan.zone.name !== request.zone || plan.mending !== request.mending) {
    return { verdict: { kind: 'granted', pods: [], atMs: nowMs }, ledger };
  }

  const zone = plan.zone.name;
  const pods = plan.candidates.map(({ pod: { name, uid, node, marks }, why }) => ({
    name,
    uid,
    node,
    why,
    marked: marks.length > 0,
  }));
  const replacing = { ...ledger.rotation.replacing };
  for (const { name, uid } of pods) {
    const grant = { zone, pod: name, uid, holder: request.askedBy };
    ledger = withPodPermit(ledger, { kind: 'rotation', ...grant }, nowMs);
    replacing[name] = uid;
  }
  return {
    verdict: { kind: 'granted', pods, atMs: nowMs },
    ledger: { ...ledger, rotation: { ...ledger.rotation, zone, replacing } },
  };
}
