import { ApplicationFailure, defaultPayloadConverter } from '@temporalio/common';
import { readBudgets } from '../kube/budget.ts';
import type { Context } from '../context/context.ts';
import type { GroupReader } from '../kube/group-reader.ts';
import { subjectOf } from '../kube/workload.ts';
import { blockedByNoDownscale } from '../rules/downscale.ts';
import { groupWorkflowId } from '../rules/ids.ts';
import { valid } from '../rules/parsed.ts';
import { budgetsOver, groupOf } from '../rules/snapshot.ts';
import { gistOf, messageOf } from '../rules/text.ts';
import { isRetryable, type Refusal, refuse, type Verdict } from '../rules/verdict.ts';
import { describeChange, isGuardedByKeys, refOf, sameRange } from '../rules/workload.ts';
import { dataHolders } from '../rules/zone.ts';
import { sleep, within } from '../runtime/wait.ts';
import { type Admission, admitUpdate, STILL_PREPARING } from '../workflows/contract/messages.ts';
import { admitByBypass } from './bypass.ts';
import type { Gate } from './gate.ts';
import { type AdmissionRequest, type Answer, type Handler, PASS } from './admission-review.ts';
import {
  decodeShrink,
  describeShrink,
  describeTarget,
  type ShrinkRequest,
} from './shrink-request.ts';

// Kept back from the deadline, to ask what the pods are doing and to answer.
const ANSWER_RESERVE_MS = 1200;
const ASK_AGAIN_MS = 1000;

abstract class ShrinkHandler implements Handler {
  constructor(protected readonly context: Context) {}

  async answer(request: AdmissionRequest, deadlineMs: number): Promise<Answer> {
    const shrink = await decodeShrink(this.context.kube, request);
    return shrink ? this.answerShrink(shrink, request, deadlineMs) : PASS;
  }

  refusal(request: AdmissionRequest, reason: string): Answer {
    const message = `Cannot shrink ${describeTarget(request)}, which cannot be read: ${reason}.`;
    return { allowed: false, outcome: 'unreadable', code: 403, message };
  }

  protected abstract answerShrink(
    shrink: ShrinkRequest,
    request: AdmissionRequest,
    deadlineMs: number,
  ): Promise<Answer>;

  protected refuse(shrink: ShrinkRequest, request: AdmissionRequest, refusal: Refusal): Answer {
    const { settings } = shrink.workload;
    const message = `Cannot shrink ${describeShrink(shrink)}: ${refusal.reason}.`;
    const retry = isRetryable(refusal);
    if (!request.dryRun && !retry) {
      void this.context.events.record(subjectOf(shrink.workload), {
        type: 'Warning',
        reason: 'Refused',
        message,
        topic: gistOf(message),
      });
    }
    // Whoever reaches for the break-glass must learn at once why it did not work.
    const warnings = [
      ...settings.warnings,
      ...(settings.bypassUntilMs.ok ? [] : [settings.bypassUntilMs.error]),
    ];
    return {
      allowed: false,
      outcome: refusal.cause,
      code: retry ? 429 : 403,
      message,
      retry,
      warnings,
    };
  }

  protected bypass(shrink: ShrinkRequest, request: AdmissionRequest): Answer {
    const deed = `a shrink ${describeChange(shrink.from, shrink.to)} by ${request.userInfo.username}`;
    return admitByBypass(this.context, shrink.workload, deed, Boolean(request.dryRun));
  }
}

export class NoDownscaleHandler extends ShrinkHandler {
  protected answerShrink(shrink: ShrinkRequest, request: AdmissionRequest): Promise<Answer> {
    const held = blockedByNoDownscale(shrink.workload);
    if (!held) return Promise.resolve(PASS);
    return Promise.resolve(
      shrink.isBypassed ? this.bypass(shrink, request) : this.refuse(shrink, request, held),
    );
  }
}

export class PrepareDownscaleHandler extends ShrinkHandler {
  constructor(
    context: Context,
    private readonly reader: GroupReader,
    private readonly gate: Gate,
  ) {
    super(context);
  }

  protected async answerShrink(
    shrink: ShrinkRequest,
    request: AdmissionRequest,
    deadlineMs: number,
  ): Promise<Answer> {
    const { workload, uid, from, to } = shrink;
    const hasGuardKeys = isGuardedByKeys(workload);
    const needsBudgets =
      workload.kind === 'StatefulSet' && !(hasGuardKeys && workload.rolloutGroup !== undefined);
    const budgets = needsBudgets
      ? await readBudgets(this.context.kube, workload.namespace)
      : valid([]);
    if (budgets.ok && !hasGuardKeys && budgetsOver(workload, budgets.value).length === 0) {
      return PASS;
    }
    if (shrink.isBypassed) return this.bypass(shrink, request);
    const held = blockedByNoDownscale(workload);
    if (held) return this.refuse(shrink, request, held);
    if (await this.isHarmless(shrink)) return this.admit(shrink, request);
    if (!budgets.ok) return this.refuse(shrink, request, refuse('unreadable', budgets.error));
    const group = groupOf(workload, budgets.value);
    if (!group) return PASS;

    const askedBy = request.userInfo.username;
    const asked = { workload: { ...refOf(workload), uid }, from, to, askedBy, deadlineMs };
    const dryRun = Boolean(request.dryRun);
    const verdict: Verdict = await this.gate.ask(
      group,
      { kind: 'downscale', byFollower: false, ...asked },
      dryRun,
    );
    const isUnderWay = verdict.kind === 'downscaling' && !dryRun;
    const admission = isUnderWay
      ? await this.awaitPreparation(verdict.workflowId, askedBy, deadlineMs)
      : verdict;
    const workflowId = isUnderWay ? verdict.workflowId : groupWorkflowId(group);
    if (admission.kind === 'refused') {
      if ('isFinal' in admission) this.gate.rememberLastWord(uid, workflowId, admission);
      return { ...this.refuse(shrink, request, admission), workflowId };
    }

    return { ...this.admit(shrink, request, isUnderWay ? workflowId : undefined), workflowId };
  }

  /** Taking back pods that never ran waits for nothing, so Temporal is not asked. */
  private async isHarmless({ workload, uid, from, to }: ShrinkRequest): Promise<boolean> {
    // Spares an ordinary shrink the read.
    if ((workload.readyReplicas ?? 0) > to.count) return false;
    const zone = await this.reader.zone(workload);
    const isAsSeen = zone?.workload.uid === uid && sameRange(zone.workload.range, from);
    return isAsSeen && dataHolders(zone, to).length === 0;
  }

  private admit(
    { workload, from, to }: ShrinkRequest,
    request: AdmissionRequest,
    downscaleId?: string,
  ): Answer {
    if (!request.dryRun) {
      const how = downscaleId
        ? `in workflow ${downscaleId}`
        : 'which removes only pods that never ran';
      const message = `Admitted a shrink ${describeChange(from, to)} by ${request.userInfo.username}, ${how}.`;
      void this.context.events.record(subjectOf(workload), {
        type: 'Normal',
        reason: 'Admitted',
        message,
      });
    }
    return { allowed: true, outcome: 'admitted', warnings: workload.settings.warnings };
  }

  /** Undefined where the downscale gives no answer. */
  private async askDownscale(
    workflowId: string,
    askedBy: string,
    deadlineMs: number,
  ): Promise<Admission | undefined> {
    const { temporal, log } = this.context;
    const handle = temporal.client.workflow.getHandle(workflowId);
    for (;;) {
      const waitMs = deadlineMs - Date.now() - ANSWER_RESERVE_MS;
      try {
        return await temporal.before(deadlineMs, () =>
          handle.executeUpdate(admitUpdate, { args: [{ askedBy, waitMs }] }),
        );
      } catch (error) {
        const cause = error instanceof Error ? error.cause : undefined;
        if (!(cause instanceof ApplicationFailure) || cause.type !== STILL_PREPARING) {
          log.debug({ workflowId }, `No admission: ${messageOf(error)}`);
          return undefined;
        }
        // It has let so many callers wait that the rest must do their waiting here.
        if (waitMs < ASK_AGAIN_MS) return refuse('preparing', cause.message);
        await sleep(ASK_AGAIN_MS);
      }
    }
  }

  private async awaitPreparation(
    workflowId: string,
    askedBy: string,
    deadlineMs: number,
  ): Promise<Admission> {
    const admission = await within(deadlineMs, this.askDownscale(workflowId, askedBy, deadlineMs));
    // It has just ended, or has lost its worker. Either way the next try finds out more.
    if (!admission) {
      return refuse(
        'busy',
        `Temporal workflow ${workflowId} is preparing its pods or waiting for a worker; try again`,
      );
    }
    if (admission.kind !== 'refused' || admission.cause !== 'preparing') return admission;

    const progress = await this.progressOf(workflowId, deadlineMs).catch(() => undefined);
    const next = `Workflow ${workflowId} keeps trying; ask again to join it`;
    return {
      ...admission,
      reason: `${admission.reason}${progress ? ` (${progress})` : ''}. ${next}`,
    };
  }

  /** Only the running activity knows which pod it is waiting for. */
  private async progressOf(workflowId: string, deadlineMs: number): Promise<string | undefined> {
    const { temporal } = this.context;
    const { raw } = await temporal.before(deadlineMs, () =>
      temporal.client.workflow.getHandle(workflowId).describe(),
    );
    const [activity] = raw.pendingActivities ?? [];
    const [heartbeat] = activity?.heartbeatDetails?.payloads ?? [];
    const progress =
      heartbeat && defaultPayloadConverter.fromPayload<string | undefined>(heartbeat);
    return activity?.lastFailure?.message ?? progress;
  }
}
