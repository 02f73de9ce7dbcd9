import {
  continueAsNew,
  patched,
  proxyActivities,
  setHandler,
  setWorkflowOptions,
} from '@temporalio/workflow';
import type { FollowStep, ShrinkStep } from '../../rules/next-step.ts';
import { listOf } from '../../rules/text.ts';
import { MINUTE_MS, SECOND_MS } from '../../rules/time.ts';
import type { Refusal } from '../../rules/verdict.ts';
import type { Delay, WorkloadRef } from '../../rules/workload.ts';
import type { FollowActivities } from '../contract/activities.ts';
import { childStatusQuery, nextStepSignal } from '../contract/messages.ts';
import type { FollowStart, GrowthRecord, Retired } from '../contract/starts.ts';
import {
  FAIL_ON_BAD_INPUT,
  GroupLink,
  type Requeue,
  requeueFor,
  requeueRefused,
} from '../group-link.ts';
import { ProgressReporter } from '../progress.ts';
import { isHistoryLong, summary } from '../timing.ts';

const activities = proxyActivities<FollowActivities>({
  startToCloseTimeout: '5m',
  heartbeatTimeout: '8s',
  retry: { initialInterval: '1s', maximumInterval: '10s' },
});

// A delay may run during a cooldown or while another zone is down. These keep it from starting.
const BLOCKS_RETIRING: readonly Refusal['cause'][] = ['pause', 'no-downscale', 'bad-value'];

export interface FollowOutcome {
  kind: 'grown' | 'followed' | 'stood-down';
  reason: string;
}

/** The count to ask for, and how many pods with data may leave on the way. */
interface Target {
  count: number;
  mostDataHolders?: number;
}

/** Takes a follower or a mirror to the count that it follows. */
export async function follow(start: FollowStart): Promise<FollowOutcome> {
  const reporter = new ProgressReporter();
  setHandler(childStatusQuery, () => reporter.status, { description: 'What it is doing now' });
  if (start.direction === 'up') return recordGrowth(start, reporter);

  const { workload, from } = start;
  const reported =
    start.reported && patched('follow-carries-its-wait') ? start.reported : undefined;
  const link = new GroupLink(start.group, 'follow', reporter, start.advice, reported);
  const follower = new Follower(link, workload, start.retired);
  setHandler(nextStepSignal, (step, group) => void link.receive(step, group));

  for (let isUnanswered = false; ;) {
    const step = link.takeStep();
    const reactivating = await follower.reactivatePodsThatStay(step);
    const requeue = sooner(reactivating, await follower.attempt(step));
    if (requeue) {
      isUnanswered = requeue.wait?.cause === 'unanswered';
      await link.wait(workload, requeue);
    } else if (step.kind === 'settled') {
      // The group drops every other kind of wait by itself when it tells a follow to finish.
      if (isUnanswered && patched('follow-ends-its-wait')) await link.report(workload, undefined);
      if (!link.hasNewStep) return conclude(reporter, outcomeOf(from, step.count ?? from));
    }
    if (isHistoryLong()) {
      const { group, reported } = link;
      const carried = { group, reported, advice: link.takeStep(), retired: follower.retired };
      await continueAsNew<typeof follow>({ ...start, ...carried });
    }
  }
}
setWorkflowOptions(FAIL_ON_BAD_INPUT, follow);

/** Growth never waits for Temporal, so it has already happened when this runs. */
async function recordGrowth(
  record: GrowthRecord,
  reporter: ProgressReporter,
): Promise<FollowOutcome> {
  await activities.announceGrowth.executeWithOptions(summary('Post an Event'), [record]);
  const reason = `grew from ${record.from} to ${record.to}, following ${record.source}`;
  return conclude(reporter, { kind: 'grown', reason });
}

function outcomeOf(from: number, to: number): FollowOutcome {
  return to < from
    ? { kind: 'followed', reason: `went from ${from} to ${to}` }
    : { kind: 'stood-down', reason: 'the shrink is no longer asked for' };
}

function conclude(reporter: ProgressReporter, outcome: FollowOutcome): FollowOutcome {
  reporter.conclude(outcome.kind, outcome.reason);
  return outcome;
}

function sooner(one: Requeue | undefined, other: Requeue | undefined): Requeue | undefined {
  if (!one || !other) return one ?? other;
  return (one.afterMs ?? Infinity) < (other.afterMs ?? Infinity) ? one : other;
}

class Follower {
  private failures = 0;

  constructor(
    private readonly link: GroupLink<FollowStep>,
    private readonly workload: WorkloadRef,
    public retired: Retired | undefined,
  ) {}

  async attempt(step: FollowStep): Promise<Requeue | undefined> {
    if (step.kind === 'settled') return undefined;
    if (step.kind === 'unknown') return { reason: step.heldBy.reason };
    const { heldBy: blocker, delay, freeCount } = step;
    if (freeCount !== undefined) return this.shrink(step, { count: freeCount, mostDataHolders: 0 });

    // No timer is set, even for a pause with an end: the group sends a new step when it ends.
    if (blocker && BLOCKS_RETIRING.includes(blocker.cause)) return { reason: blocker.reason };
    const target = delay ? await this.retire(step, delay) : { count: step.count };
    if ('reason' in target) return target;
    if (blocker && (blocker.untilMs ?? Infinity) > Date.now()) {
      return { reason: blocker.reason, afterMs: blocker.untilMs && blocker.untilMs - Date.now() };
    }
    return this.shrink(step, target);
  }

  async reactivatePodsThatStay(step: FollowStep): Promise<Requeue | undefined> {
    const { retired, workload } = this;
    if (!retired || step.kind === 'unknown') return undefined;
    const end = retired.ordinals.first + retired.ordinals.count;
    const firstLeaving = step.kind === 'shrink' && step.delay ? step.from.first + step.count : end;
    if (firstLeaving <= retired.ordinals.first) return undefined;

    const { pending, obstacle } = await activities.reactivatePods.executeWithOptions(
      summary('Reactivate any retiring pod that stays'),
      [{ group: this.link.group, workload, ...retired }],
    );
    if (pending.length > 0) {
      const why = obstacle === undefined ? '' : `: ${obstacle}`;
      const reason = `${listOf(pending)} must stay but cannot be reactivated yet${why}`;
      return requeueFor({ cause: 'unanswered', reason }, this.backOffMs());
    }
    const ordinals = { first: firstLeaving, count: end - firstLeaving };
    this.retired = ordinals.count > 0 ? { ...retired, ordinals } : undefined;
    return undefined;
  }

  private async shrink({ from, workload }: ShrinkStep, target: Target): Promise<Requeue> {
    const verdict = await activities.askToShrink.executeWithOptions(
      summary(`Ask the group to shrink from ${from.count} to ${target.count}`),
      [{ group: this.link.group, workload, from, ...target }],
    );
    if (verdict.kind === 'refused') return requeueRefused(verdict);
    if (verdict.kind === 'downscaling') return { reason: `${verdict.workflowId} is shrinking it` };
    return { reason: 'pods that never ran have been taken back', afterMs: 30 * SECOND_MS };
  }

  /** Returns the count that the pods' own timestamps allow, or the wait for the first of them. */
  private async retire(step: ShrinkStep, delay: Delay): Promise<Target | Requeue> {
    const { from, count, workload } = step;
    // This is recorded before the call, because a POST that fails may have landed.
    const first = Math.min(from.first + count, this.retired?.ordinals.first ?? Infinity);
    const ordinals = { first, count: from.first + from.count - first };
    this.retired = { endpoint: delay.endpoint, ordinals };

    const { elapsedCount, elapsedPods, next } = await activities.retirePods.executeWithOptions(
      summary(`Ask the top ${from.count - count} pods since when they have been retiring`),
      [{ group: this.link.group, workload, delay, count }],
    );
    if (next?.waitMs !== undefined || !next) this.failures = 0;
    if (elapsedCount < from.count || !next) {
      return { count: elapsedCount, mostDataHolders: elapsedPods };
    }
    return requeueFor(next, next.waitMs ?? this.backOffMs());
  }

  private backOffMs(): number {
    return Math.min(MINUTE_MS, SECOND_MS * 2 ** this.failures++);
  }
}
