import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import { startChild } from '@temporalio/workflow';
import type { FollowStep, RotationStep } from '../../rules/next-step.ts';
import { followWorkflowId, rotationWorkflowId } from '../../rules/ids.ts';
import { type DownscalePermit, filtered } from '../../rules/ledger.ts';
import type { Reconciliation } from '../../rules/reconcile.ts';
import type { ReportedWait } from '../../rules/status.ts';
import { markdownText, summaryText } from '../../rules/text.ts';
import {
  describeChange,
  describeWorkload,
  type WorkloadRef,
  zoneName,
} from '../../rules/workload.ts';
import { trySignal } from '../calls.ts';
import { nextStepSignal } from '../contract/messages.ts';
import {
  type DownscaleStart,
  type FollowStart,
  type GroupMemory,
  type GroupRef,
  type RotationStart,
  WORKFLOW_TYPES,
} from '../contract/starts.ts';
import { attributePairs, type WorkflowMemo } from '../contract/visibility.ts';
import { isIndexed } from '../progress.ts';

interface Child {
  type: string;
  start: DownscaleStart | FollowStart | RotationStart;
  memo: Omit<WorkflowMemo, 'namespace' | 'group'>;
  details: string[];
}

function downscaleChild(group: GroupRef, { order }: DownscalePermit): Child {
  const { workload, from, to, askedBy, preparation, recovery } = order;
  const name = zoneName(workload);
  const call =
    preparation && `POST ${preparation.endpoint.path}, port ${preparation.endpoint.port}`;
  const summary = recovery
    ? `Clean up after an unfinished downscale of ${name}`
    : `Shrink ${name} ${describeChange(from, to)}`;
  return {
    type: WORKFLOW_TYPES.downscale,
    start: { group, order },
    memo: { workload: name, askedBy, summary },
    details: [
      `Workload: ${describeWorkload(workload)}`,
      recovery ? `Unfinished: ${order.owner}` : `Asked by: ${askedBy}`,
      `Leaving: ${order.leaving}`,
      ...(recovery ? [] : [`Preparation: ${call ?? 'none is configured'}`]),
    ],
  };
}

function followChild(group: GroupRef, workload: WorkloadRef, step: FollowStep): Child | undefined {
  if (step.kind !== 'shrink') return undefined;
  const name = zoneName(workload);
  const from = step.from.count;
  const summary = `${name} follows down from ${from} to ${step.count}`;
  return {
    type: WORKFLOW_TYPES.follow,
    start: { direction: 'down', group, workload, from, advice: step },
    memo: { workload: name, askedBy: step.source, summary },
    details: [`Workload: ${describeWorkload(workload)}`, `Follows: ${step.source}`],
  };
}

function rotationChild(group: GroupRef, step: RotationStep): Child | undefined {
  if (step.kind === 'done') return undefined;
  return {
    type: WORKFLOW_TYPES.rotation,
    start: { group, advice: step },
    memo: { askedBy: step.why, summary: `Rotate the pods of ${group.name}, zone by zone` },
    details: [`Pods to replace at the start: ${step.left}`, `Because they are: ${step.why}`],
  };
}

/** Starts a group's child workflows, and sends its follows and its rotation their next steps. */
export class Children {
  constructor(
    private readonly group: GroupRef,
    private readonly memory: Pick<GroupMemory, 'advised' | 'reported'>,
    private readonly onTerminated: (workflowId: string) => void,
  ) {}

  running(): string[] {
    return Object.keys(this.memory.advised);
  }

  /** Also includes the follows that were told to finish and still wait for a pod. */
  unfinished(): string[] {
    return [...new Set([...this.running(), ...Object.keys(this.memory.reported)])];
  }

  /** These get their next step after the next reconcile, even if it has not changed. */
  resendTo(workflowIds: readonly string[]): void {
    for (const workflowId of workflowIds) this.memory.advised[workflowId] = '';
  }

  setWait(workflowId: string, wait: ReportedWait | undefined): void {
    const { memory } = this;
    memory.reported = filtered(memory.reported, (id) => id !== workflowId);
    // A follow that was told to finish goes on until its pods have answered.
    if (wait && (workflowId in memory.advised || wait.cause === 'unanswered')) {
      memory.reported[workflowId] = wait;
    }
  }

  forget(workflowId: string): void {
    this.memory.advised = filtered(this.memory.advised, (id) => id !== workflowId);
    this.memory.reported = filtered(this.memory.reported, (id) => id !== workflowId);
  }

  async startDownscale(permit: DownscalePermit): Promise<void> {
    const handle = await this.start(permit.holder, downscaleChild(this.group, permit));
    // After a continue-as-new this no longer fires, and the workers' resync notices instead.
    handle?.result().catch(() => this.onTerminated(permit.holder));
  }

  /** Returns one promise for each child whose next step has changed. */
  sendNextSteps({ zones, rotation }: Reconciliation): Promise<void>[] {
    const { group } = this;
    const rotationId = rotationWorkflowId(group);
    const follows = zones.map(({ workload, follow }) => ({
      id: followWorkflowId(workload),
      step: follow,
      child: followChild(group, workload, follow),
    }));
    const present = [rotationId, ...follows.map(({ id }) => id)];
    const ofDeletedZones = this.running()
      .filter((id) => !present.includes(id))
      .map((id) => ({ id, step: { kind: 'settled' } as const, child: undefined }));
    const ofRotation = { id: rotationId, step: rotation, child: rotationChild(group, rotation) };
    return [...follows, ...ofDeletedZones, ofRotation].flatMap(({ id, step, child }) => {
      const last = this.memory.advised[id];
      const isNew = last === undefined ? child !== undefined : last !== JSON.stringify(step);
      return isNew ? [this.send(id, step, child)] : [];
    });
  }

  /** `child` is what to start if no workflow with that ID is running. */
  private async send(id: string, step: FollowStep | RotationStep, child?: Child): Promise<void> {
    const signal = (): Promise<boolean> => trySignal(id, nextStepSignal, step, this.group);
    let isRunning = id in this.memory.advised && (await signal());
    // A child that was told to finish may still be running, and then takes up the new step.
    while (child && !isRunning) {
      isRunning = Boolean(await this.start(id, child)) || (await signal());
    }

    const isOver = step.kind === 'done' || step.kind === 'settled';
    const wait = this.memory.reported[id];
    if (isRunning && !isOver) this.memory.advised[id] = JSON.stringify(step);
    else this.forget(id);
    if (isRunning) this.setWait(id, wait);
  }

  /** Returns undefined if a workflow with that ID is already running. */
  private async start(
    workflowId: string,
    { type, start, memo, details }: Child,
  ): Promise<{ result(): Promise<unknown> } | undefined> {
    const { namespace, name: group } = this.group;
    const attributes = { namespace, group, workload: memo.workload };
    try {
      return await startChild(type, {
        workflowId,
        args: [start],
        parentClosePolicy: 'ABANDON',
        cancellationType: 'ABANDON',
        staticSummary: summaryText(memo.summary),
        staticDetails: details.map((line) => `- ${markdownText(line)}`).join('\n'),
        memo: { namespace, group, ...memo },
        typedSearchAttributes: isIndexed() ? attributePairs(attributes) : undefined,
      });
    } catch (error) {
      if (error instanceof WorkflowExecutionAlreadyStartedError) return undefined;
      throw error;
    }
  }
}
