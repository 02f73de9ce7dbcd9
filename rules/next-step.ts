import { hurried } from './application.ts';
import { candidatesOf } from './candidates.ts';
import { startBlocker } from './downscale.ts';
import type { Situation } from './ledger.ts';
import { valueOr } from './parsed.ts';
import { pacingOf, planRotation, type RotationPlan } from './rotation.ts';
import { findZone, type Zone } from './snapshot.ts';
import { targetOf } from './target.ts';
import { listOf } from './text.ts';
import { type Grant, type Refusal, refuse, type RotationRequest } from './verdict.ts';
import {
  type Delay,
  type Pacing,
  type Range,
  refOf,
  type WorkloadRef,
  zoneName,
} from './workload.ts';
import { downPods, rangeThatRan } from './zone.ts';

// A next step tells a child workflow what to try. Unless it carries a grant, the child must ask.
// Steps are payloads, so their field names are fixed: `heldBy` and `held` mean blocked.

export interface ShrinkStep {
  kind: 'shrink';
  workload: WorkloadRef;
  from: Range;
  count: number;
  source: string;
  delay?: Delay;
  heldBy?: Refusal;
  /** A count that can be reached at once, by removing only pods that never ran. */
  freeCount?: number;
}

export type FollowStep =
  | ShrinkStep
  /** What it should follow is unknown, so a running delay is neither advanced nor cancelled. */
  | { kind: 'unknown'; heldBy: Refusal }
  | { kind: 'settled'; count?: number };

interface RotationWork {
  /** The zone that is next. */
  workload: WorkloadRef;
  /** How many pods of the group are still to be replaced, and why. */
  left: number;
  why: string;
  stallAfterMs: number;
  /** From the ledger, so that pacing outlives a lost activity result or a terminated rotation. */
  batches: number;
  lastZone?: { name: string; isWell: boolean };
}

export interface BatchStep extends RotationWork {
  kind: 'batch';
  pods: string;
  /** The pods need no permit, because they are dead or forced. */
  mending: boolean;
  pacing: Pacing;
  /** It is the first batch after a canary. */
  followsCanary?: boolean;
  /** Set if the reconcile that found this batch has also granted it. */
  grant?: Grant;
}

interface BlockedStep extends RotationWork {
  kind: 'held';
  by: Refusal;
  /** What could go but for the ring, the health query and the canary's soak. */
  ifHurried?: BatchStep;
}

export type RotationStep = BatchStep | BlockedStep | { kind: 'done' };

/** What a rotation asks its group for, in order to carry out a step. */
export function requestFor(step: BatchStep, askedBy: string): RotationRequest {
  const { workload, mending, batches: afterBatches } = step;
  const zone = zoneName(workload);
  return { kind: 'rotation', zone, mending, afterBatches, askedBy, deadlineMs: Infinity };
}

function unknownStep(error: string): FollowStep {
  return { kind: 'unknown', heldBy: refuse('bad-value', error) };
}

export function nextFollowStep(situation: Situation, zone: Zone): FollowStep {
  const { range: from, settings } = zone.workload;
  const target = targetOf(situation.snapshot, zone, situation.nowMs);
  if (target && !target.ok) return unknownStep(target.error);
  if (!target || target.value.count >= from.count) return { kind: 'settled', count: from.count };

  const { forcedReplicas, delay } = settings;
  if (!forcedReplicas.ok) return unknownStep(forcedReplicas.error);
  if (!delay.ok) return unknownStep(delay.error);

  const { source } = target.value;
  const maxStep = valueOr(settings.maxStep, undefined) ?? Infinity;
  const count = Math.max(target.value.count, rangeThatRan(zone).count - maxStep);
  const refusalAt = (wanted: number): Refusal | undefined =>
    startBlocker(situation, zone, { to: { ...from, count: wanted }, byFollower: true });
  const heldBy = refusalAt(count);
  const ranCount = Math.max(count, rangeThatRan(zone).count);
  const mustWait = heldBy !== undefined || delay.value !== undefined;
  const freeCount =
    mustWait && ranCount < from.count && !refusalAt(ranCount) ? ranCount : undefined;
  const workload = refOf(zone.workload);
  return { kind: 'shrink', workload, from, count, source, delay: delay.value, heldBy, freeCount };
}

function hurriedBatch(seen: Situation, { cause }: Refusal): BatchStep | undefined {
  if (!seen.snapshot.application && cause !== 'soak') return undefined;
  const situation = hurried(seen);
  const step = nextRotationStep(situation, planRotation(situation));
  return step.kind === 'batch' ? step : undefined;
}

export function nextRotationStep(situation: Situation, plan: RotationPlan): RotationStep {
  if (plan.kind === 'done') return plan;
  const { snapshot, ledger, limits } = situation;
  const found = pacingOf(situation, plan.zone);
  const pacing = 'kind' in found ? {} : found;
  const left = snapshot.zones.flatMap((zone) => candidatesOf(situation, zone));
  const last = findZone(snapshot, ledger.rotation.zone ?? '');
  const common = {
    batches: ledger.rotation.batches ?? 0,
    lastZone: last && { name: last.name, isWell: downPods(last, situation.nowMs).length === 0 },
    workload: refOf(plan.zone.workload),
    left: left.length,
    why: listOf([...new Set(left.map(({ why }) => why))].sort()),
    stallAfterMs: pacing.stallAfterMs ?? limits.stallAfterMs,
  };
  if (plan.kind === 'held') {
    return { kind: 'held', by: plan.by, ifHurried: hurriedBatch(situation, plan.by), ...common };
  }
  const pods = listOf(plan.candidates.map(({ pod }) => pod.name));
  const { mending, followsCanary } = plan;
  return { kind: 'batch', pods, mending, pacing, followsCanary, ...common };
}
