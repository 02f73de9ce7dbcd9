import {
  condition,
  patched,
  proxyLocalActivities,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import type { FollowStep, RotationStep } from '../rules/next-step.ts';
import { groupWorkflowId } from '../rules/ids.ts';
import type { Operation, Wait } from '../rules/status.ts';
import { SECOND_MS } from '../rules/time.ts';
import { isRetryable, type Refusal } from '../rules/verdict.ts';
import { type WorkloadRef, zoneName } from '../rules/workload.ts';
import { trySignal } from './calls.ts';
import type { GroupActivities } from './contract/activities.ts';
import { nextStepSignal, waitingSignal } from './contract/messages.ts';
import type { GroupRef } from './contract/starts.ts';
import { ProgressReporter } from './progress.ts';
import { summary } from './timing.ts';

const { announceWait } = proxyLocalActivities<GroupActivities>({ startToCloseTimeout: '10s' });

/** What to wait for before the next try. New advice always ends the wait. */
export interface Rest {
  reason: string;
  waitMs?: number;
  /** Set for a wait that the group does not know of, and so must be told. */
  own?: Wait;
}

/** New advice normally follows a refusal. The timer is for when it does not. */
export function restAfter(refusal: Refusal): Rest {
  return { reason: refusal.reason, waitMs: isRetryable(refusal) ? 2 * SECOND_MS : 30 * SECOND_MS };
}

export function restFor(own: Wait, waitMs: number): Rest {
  return { reason: own.reason, waitMs, own };
}

/** What a follow and a rotation share: they act on their group's latest advice, and wait aloud. */
export class Advisee<Advice extends FollowStep | RotationStep> {
  readonly reporter = new ProgressReporter();
  hasNews = false;

  constructor(
    public group: GroupRef,
    private readonly operation: Operation,
    private advice: Advice,
    /** The reason of the wait that stands in the group's status. */
    public told?: string,
  ) {
    setHandler(nextStepSignal, (news, from) => {
      // A follow goes with its workload into another group. The one that it left dismisses it.
      if (from && from.name !== this.group.name && patched('follow-changes-group')) {
        if (news.kind === 'settled' && news.count === undefined) return;
        this.group = from;
        this.told = undefined;
      }
      this.advice = news as Advice;
      this.hasNews = true;
    });
  }

  takeAdvice(): Advice {
    this.hasNews = false;
    return this.advice;
  }

  async rest(workload: WorkloadRef, rest: Rest, isWoken = (): boolean => false): Promise<void> {
    const { reason, waitMs, own } = rest;
    const untilMs = waitMs === undefined ? undefined : Date.now() + waitMs;
    this.reporter.say(`Waiting: ${reason}`, untilMs);
    await this.report(workload, own);
    const isOver = (): boolean => this.hasNews || isWoken();
    if (isOver()) return;
    if (untilMs === undefined) await condition(isOver);
    else await condition(isOver, Math.max(1, untilMs - Date.now()), summary(reason));
  }

  /** Puts a wait into the group's status and into an Event, once. */
  async report(workload: WorkloadRef, own: Wait | undefined): Promise<void> {
    if (own?.reason === this.told) return;
    this.told = own?.reason;
    const { group, operation } = this;
    const wait = own && { ...own, operation, zone: zoneName(workload) };
    const { workflowId } = workflowInfo();
    await Promise.all([
      trySignal(groupWorkflowId(group), waitingSignal, { workflowId, wait }),
      wait &&
        announceWait.executeWithOptions(summary('Post an Event'), [{ group, workload, wait }]),
    ]);
  }
}
