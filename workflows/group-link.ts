import { condition, patched, proxyLocalActivities, workflowInfo } from '@temporalio/workflow';
import { groupWorkflowId } from '../rules/ids.ts';
import type { FollowStep, RotationStep } from '../rules/next-step.ts';
import type { Operation, Wait } from '../rules/status.ts';
import { SECOND_MS } from '../rules/time.ts';
import { isRetryable, type Refusal } from '../rules/verdict.ts';
import { type WorkloadRef, zoneName } from '../rules/workload.ts';
import { trySignal } from './calls.ts';
import type { GroupActivities } from './contract/activities.ts';
import { waitingSignal } from './contract/messages.ts';
import type { GroupRef } from './contract/starts.ts';
import { isNextStep } from './inputs.ts';
import type { ProgressReporter } from './progress.ts';
import { summary } from './timing.ts';

const { announceWait } = proxyLocalActivities<GroupActivities>({ startToCloseTimeout: '10s' });

/**
 * A next step that is malformed deep inside then fails the workflow, which its group starts again.
 * By default it would fail the same workflow task for ever.
 */
export const FAIL_ON_BAD_INPUT = { failureExceptionTypes: [TypeError, RangeError] };

/** When to try again. A new next step from the group always ends the wait. */
export interface Requeue {
  reason: string;
  afterMs?: number;
  /** Set for a wait that the group does not know of, and so must be told. */
  wait?: Wait;
}

/** A new next step normally follows a refusal. The timer is for when it does not. */
export function requeueRefused(refusal: Refusal): Requeue {
  return { reason: refusal.reason, afterMs: (isRetryable(refusal) ? 2 : 30) * SECOND_MS };
}

export function requeueFor(wait: Wait, afterMs: number): Requeue {
  return { reason: wait.reason, afterMs, wait };
}

/** Connects a follow or a rotation to its group: next steps come down, and waits are reported up. */
export class GroupLink<Step extends FollowStep | RotationStep> {
  hasNewStep = false;

  constructor(
    public group: GroupRef,
    private readonly operation: Operation,
    readonly reporter: ProgressReporter,
    private step: Step,
    /** The reason of the wait that stands in the group's status. */
    public reported?: string,
  ) {}

  /** Returns false for a step that is ignored. */
  receive(step: FollowStep | RotationStep, from: GroupRef | undefined): boolean {
    if (!isNextStep(this.operation, step)) return false;
    // A follow moves with its workload into another group, and ignores the old group's order to end.
    if (from && from.name !== this.group.name && patched('follow-changes-group')) {
      if (step.kind === 'settled' && step.count === undefined) return false;
      this.group = from;
      this.reported = undefined;
    }
    this.step = step as Step;
    this.hasNewStep = true;
    return true;
  }

  takeStep(): Step {
    this.hasNewStep = false;
    return this.step;
  }

  async wait(
    workload: WorkloadRef,
    { reason, afterMs, wait }: Requeue,
    isWoken = (): boolean => false,
  ): Promise<void> {
    const untilMs = afterMs === undefined ? undefined : Date.now() + afterMs;
    this.reporter.say(`Waiting: ${reason}`, untilMs);
    await this.report(workload, wait);
    const isOver = (): boolean => this.hasNewStep || isWoken();
    if (isOver()) return;
    if (untilMs === undefined) await condition(isOver);
    else await condition(isOver, Math.max(1, untilMs - Date.now()), summary(reason));
  }

  /** Puts a wait into the group's status and into an Event, once. */
  async report(workload: WorkloadRef, own: Wait | undefined): Promise<void> {
    if (own?.reason === this.reported) return;
    this.reported = own?.reason;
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
