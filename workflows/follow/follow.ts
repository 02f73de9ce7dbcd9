import { continueAsNew, patched, proxyActivities } from '@temporalio/workflow';
import type { FollowStep, ShrinkStep } from '../../rules/next-step.ts';
import { listOf } from '../../rules/text.ts';
import { MINUTE_MS, SECOND_MS } from '../../rules/time.ts';
import type { Refusal } from '../../rules/verdict.ts';
import type { Delay } from '../../rules/workload.ts';
import { Advisee, type Rest, restAfter, restFor } from '../group-link.ts';
import type { FollowActivities } from '../contract/activities.ts';
import type { FollowDown, FollowStart, GrowthRecord, Retired } from '../contract/starts.ts';
import { ProgressReporter } from '../progress.ts';
import { isHistoryLong, summary } from '../timing.ts';

const activities = proxyActivities<FollowActivities>({
  startToCloseTimeout: '5m',
  heartbeatTimeout: '8s',
  retry: { initialInterval: '1s', maximumInterval: '10s' },
});

// A delay runs alongside a cooldown or another zone's trouble, but these stop even its start.
const BARS_RETIRING: readonly Refusal['cause'][] = ['pause', 'no-downscale', 'bad-value'];

export interface FollowOutcome {
  kind: 'grown' | 'followed' | 'stood-down';
  reason: string;
}

interface Step {
  count: number;
  mostDataHolders?: number;
}

/** One step of a follower or a mirror toward the count that it follows. */
export async function follow(start: FollowStart): Promise<FollowOutcome> {
  return start.direction === 'up' ? recordGrowth(start) : new Follower(start).run();
}

/** Growth never waits for Temporal, so it is done by the time that this runs. */
async function recordGrowth(record: GrowthRecord): Promise<FollowOutcome> {
  const reporter = new ProgressReporter();
  await activities.announceGrowth.executeWithOptions(summary('Post an Event'), [record]);
  const reason = `grew from ${record.from} to ${record.to}, following ${record.source}`;
  reporter.conclude('grown', reason);
  return { kind: 'grown', reason };
}

class Follower {
  private readonly advisee: Advisee<FollowStep>;
  private retired?: Retired;
  private failures = 0;
  private isUnanswered = false;

  constructor(private readonly start: FollowDown) {
    const reported =
      start.reported && patched('follow-carries-its-wait') ? start.reported : undefined;
    this.advisee = new Advisee(start.group, 'follow', start.advice, reported);
    this.retired = start.retired;
  }

  async run(): Promise<FollowOutcome> {
    const { advisee, start } = this;
    for (;;) {
      const advice = advisee.takeAdvice();
      const undoing = await this.reactivateThoseThatStay(advice);
      const rest = sooner(undoing, await this.advance(advice));
      if (rest) {
        this.isUnanswered = rest.own?.cause === 'unanswered';
        await advisee.rest(start.workload, rest);
      } else if (advice.kind === 'settled') {
        // The group drops any other wait when it tells a follow to finish.
        if (this.isUnanswered && patched('follow-ends-its-wait')) {
          await advisee.report(start.workload, undefined);
        }
        if (!advisee.hasNews) return this.conclude(advice.count);
      }
      if (isHistoryLong()) {
        await continueAsNew<typeof follow>({
          ...start,
          group: advisee.group,
          reported: advisee.told,
          advice: advisee.takeAdvice(),
          retired: this.retired,
        });
      }
    }
  }

  private conclude(count = this.start.from): FollowOutcome {
    const { from } = this.start;
    const outcome: FollowOutcome =
      count < from
        ? { kind: 'followed', reason: `went from ${from} to ${count}` }
        : { kind: 'stood-down', reason: 'the shrink is no longer asked for' };
    this.advisee.reporter.conclude(outcome.kind, outcome.reason);
    return outcome;
  }

  private async advance(advice: FollowStep): Promise<Rest | undefined> {
    if (advice.kind === 'settled') return undefined;
    if (advice.kind === 'unknown') return { reason: advice.heldBy.reason };
    const { heldBy, delay, freeCount } = advice;
    if (freeCount !== undefined) {
      return this.shrink(advice, { count: freeCount, mostDataHolders: 0 });
    }

    // No timer, even for a pause that runs out: only new advice leads through the delay.
    if (heldBy && BARS_RETIRING.includes(heldBy.cause)) return { reason: heldBy.reason };
    const reachable = delay ? await this.retire(advice, delay) : { count: advice.count };
    if ('reason' in reachable) return reachable;
    if (heldBy && (heldBy.untilMs ?? Infinity) > Date.now()) {
      return { reason: heldBy.reason, waitMs: heldBy.untilMs && heldBy.untilMs - Date.now() };
    }
    return this.shrink(advice, reachable);
  }

  private async shrink({ from, workload }: ShrinkStep, step: Step): Promise<Rest> {
    const purpose = summary(`Ask the group to shrink from ${from.count} to ${step.count}`);
    const input = { group: this.advisee.group, workload, from, ...step };
    const verdict = await activities.askToShrink.executeWithOptions(purpose, [input]);
    if (verdict.kind === 'refused') return restAfter(verdict);
    if (verdict.kind === 'downscaling') return { reason: `${verdict.workflowId} is shrinking it` };
    return { reason: 'pods that never ran have been taken back', waitMs: 30 * SECOND_MS };
  }

  /** The count that the pods' own timestamps allow, or the wait for the first of them. */
  private async retire(advice: ShrinkStep, delay: Delay): Promise<Step | Rest> {
    const { from, count, workload } = advice;
    // Noted first: a POST that fails may have landed.
    const first = Math.min(from.first + count, this.retired?.ordinals.first ?? Infinity);
    this.retired = {
      endpoint: delay.endpoint,
      ordinals: { first, count: from.first + from.count - first },
    };

    const purpose = summary(
      `Ask the top ${from.count - count} pods since when they have been retiring`,
    );
    const input = { group: this.advisee.group, workload, delay, count };
    const { elapsedCount, elapsedPods, next } = await activities.retirePods.executeWithOptions(
      purpose,
      [input],
    );
    if (next?.waitMs !== undefined || !next) this.failures = 0;
    if (elapsedCount < from.count || !next) {
      return { count: elapsedCount, mostDataHolders: elapsedPods };
    }
    return restFor(next, next.waitMs ?? this.backOffMs());
  }

  private async reactivateThoseThatStay(advice: FollowStep): Promise<Rest | undefined> {
    const { retired, start } = this;
    if (!retired || advice.kind === 'unknown') return undefined;
    const end = retired.ordinals.first + retired.ordinals.count;
    const stillLeaving =
      advice.kind === 'shrink' && advice.delay ? advice.from.first + advice.count : end;
    if (stillLeaving <= retired.ordinals.first) return undefined;

    const input = { group: this.advisee.group, workload: start.workload, ...retired };
    const purpose = summary('Reactivate any retiring pod that stays');
    const { pending, obstacle } = await activities.reactivatePods.executeWithOptions(purpose, [
      input,
    ]);
    if (pending.length > 0) {
      const why = obstacle === undefined ? '' : `: ${obstacle}`;
      const reason = `${listOf(pending)} must stay but cannot be reactivated yet${why}`;
      return restFor({ cause: 'unanswered', reason }, this.backOffMs());
    }
    const ordinals = { first: stillLeaving, count: end - stillLeaving };
    this.retired = ordinals.count > 0 ? { ...retired, ordinals } : undefined;
    return undefined;
  }

  private backOffMs(): number {
    return Math.min(MINUTE_MS, SECOND_MS * 2 ** this.failures++);
  }
}

function sooner(one: Rest | undefined, other: Rest | undefined): Rest | undefined {
  if (!one || !other) return one ?? other;
  return (one.waitMs ?? Infinity) < (other.waitMs ?? Infinity) ? one : other;
}
