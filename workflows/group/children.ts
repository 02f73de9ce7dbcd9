import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import { startChild } from '@temporalio/workflow';
import type { FollowStep, RotationStep } from '../../rules/next-step.ts';
import { followWorkflowId, rotationWorkflowId } from '../../rules/ids.ts';
import { type DownscalePermit, filtered } from '../../rules/ledger.ts';
import type { Reconciliation } from '../../rules/reconcile.ts';
import type { ReportedWait } from '../../rules/status.ts';
import { markdownText, summaryText } from '../../rules/text.ts';
import { describeChange, describeWorkload, zoneName } from '../../rules/workload.ts';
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
  workflowId: string;
  start: DownscaleStart | FollowStart | RotationStart;
  story: Omit<WorkflowMemo, 'namespace' | 'group'>;
  details: string[];
}

/** Starts a group's child workflows, and keeps the long-lived ones advised. */
export class Children {
  constructor(
    private readonly group: GroupRef,
    private readonly memory: Pick<GroupMemory, 'advised' | 'reported'>,
    private readonly onAbandoned: (workflowId: string) => void,
  ) {}

  running(): string[] {
    return Object.keys(this.memory.advised);
  }

  /** The next review advises these whether or not the advice has changed. */
  adviseAfresh(workflowIds: readonly string[]): void {
    for (const workflowId of workflowIds) this.memory.advised[workflowId] = '';
  }

  /** Also those that were told to finish and still wait for a pod. */
  unfinished(): string[] {
    return [...new Set([...this.running(), ...Object.keys(this.memory.reported)])];
  }

  /** A follow that was told to finish goes on until its pods are reactivated. */
  noteWait(workflowId: string, wait: ReportedWait | undefined): void {
    const { memory } = this;
    memory.reported = filtered(memory.reported, (id) => id !== workflowId);
    if (wait && (workflowId in memory.advised || wait.cause === 'unanswered')) {
      memory.reported[workflowId] = wait;
    }
  }

  forget(workflowId: string): void {
    this.memory.advised = filtered(this.memory.advised, (id) => id !== workflowId);
    this.memory.reported = filtered(this.memory.reported, (id) => id !== workflowId);
  }

  async startDownscale({ holder, order }: DownscalePermit): Promise<void> {
    const { workload, from, to, askedBy, preparation, recovery } = order;
    const name = zoneName(workload);
    const call =
      preparation && `POST ${preparation.endpoint.path}, port ${preparation.endpoint.port}`;
    const ended = await this.start({
      type: WORKFLOW_TYPES.downscale,
      workflowId: holder,
      start: { group: this.group, order },
      story: {
        workload: name,
        askedBy,
        summary: recovery
          ? `Clean up after an unfinished downscale of ${name}`
          : `Shrink ${name} ${describeChange(from, to)}`,
      },
      details: [
        `Workload: ${describeWorkload(workload)}`,
        recovery ? `Unfinished: ${order.owner}` : `Asked by: ${askedBy}`,
        `Leaving: ${order.leaving}`,
        ...(recovery ? [] : [`Preparation: ${call ?? 'none is configured'}`]),
      ],
    });
    // Only this run hears of a terminated child. After it, the workers' resync does.
    ended?.result().catch(() => this.onAbandoned(holder));
  }

  async advise({ zones, rotation }: Reconciliation): Promise<void> {
    const { group } = this;
    const rotationId = rotationWorkflowId(group);
    const followers = zones.map(({ workload, follow }) => {
      const workflowId = followWorkflowId(workload);
      const child: Child | undefined =
        follow.kind === 'shrink'
          ? {
              type: WORKFLOW_TYPES.follow,
              workflowId,
              start: {
                direction: 'down',
                group,
                workload,
                from: follow.from.count,
                advice: follow,
              },
              story: {
                workload: zoneName(workload),
                askedBy: follow.source,
                summary: `${zoneName(workload)} follows down from ${follow.from.count} to ${follow.count}`,
              },
              details: [`Workload: ${describeWorkload(workload)}`, `Follows: ${follow.source}`],
            }
          : undefined;
      return { workflowId, advice: follow, child };
    });
    const present = [rotationId, ...followers.map(({ workflowId }) => workflowId)];
    const departed = this.running().filter((workflowId) => !present.includes(workflowId));
    await Promise.all([
      ...followers.map(({ workflowId, advice, child }) => this.send(workflowId, advice, child)),
      ...departed.map((workflowId) => this.send(workflowId, { kind: 'settled' })),
      this.send(rotationId, rotation, this.rotationChild(rotation)),
    ]);
  }

  private rotationChild(advice: RotationStep): Child | undefined {
    if (advice.kind === 'done') return undefined;
    return {
      type: WORKFLOW_TYPES.rotation,
      workflowId: rotationWorkflowId(this.group),
      start: { group: this.group, advice },
      story: {
        askedBy: advice.why,
        summary: `Rotate the pods of ${this.group.name}, zone by zone`,
      },
      details: [`Pods to replace at the start: ${advice.left}`, `Because they are: ${advice.why}`],
    };
  }

  /** `child` is what to start if nothing is running to take the advice. */
  private async send(
    workflowId: string,
    advice: FollowStep | RotationStep,
    child?: Child,
  ): Promise<void> {
    const text = JSON.stringify(advice);
    const last = this.memory.advised[workflowId];
    if (last === text || (last === undefined && !child)) return;
    let isRunning =
      last !== undefined && (await trySignal(workflowId, nextStepSignal, advice, this.group));
    // A child that was told to finish may still be running, and then takes up the new advice.
    while (child && !isRunning) {
      isRunning =
        Boolean(await this.start(child)) ||
        (await trySignal(workflowId, nextStepSignal, advice, this.group));
    }
    const isOver = advice.kind === 'done' || advice.kind === 'settled';
    const wait = this.memory.reported[workflowId];
    if (isRunning && !isOver) this.memory.advised[workflowId] = text;
    else this.forget(workflowId);
    if (isRunning) this.noteWait(workflowId, wait);
  }

  /** Undefined where a workflow with that ID is already running. */
  private async start(child: Child): Promise<{ result(): Promise<unknown> } | undefined> {
    const { namespace, name: group } = this.group;
    const attributes = { namespace, group, workload: child.story.workload };
    try {
      return await startChild(child.type, {
        workflowId: child.workflowId,
        args: [child.start],
        parentClosePolicy: 'ABANDON',
        cancellationType: 'ABANDON',
        staticSummary: summaryText(child.story.summary),
        staticDetails: child.details.map((line) => `- ${markdownText(line)}`).join('\n'),
        memo: { namespace, group, ...child.story },
        typedSearchAttributes: isIndexed() ? attributePairs(attributes) : undefined,
      });
    } catch (error) {
      if (error instanceof WorkflowExecutionAlreadyStartedError) return undefined;
      throw error;
    }
  }
}
