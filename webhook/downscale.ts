import type { Context } from '../context/context.ts';
import { readBudgets } from '../kube/budget.ts';
import type { GroupReader } from '../kube/group-reader.ts';
import { blockedByNoDownscale } from '../rules/downscale.ts';
import { valid } from '../rules/parsed.ts';
import { budgetsOver, groupOf } from '../rules/snapshot.ts';
import { gistOf } from '../rules/text.ts';
import { isRetryable, type Refusal, refuse } from '../rules/verdict.ts';
import { describeChange, isGuardedByKeys, refOf, sameRange } from '../rules/workload.ts';
import { dataHolders } from '../rules/zone.ts';
import {
  type AdmissionRequest,
  type Answer,
  type Caller,
  type Denial,
  describeDenial,
  type Handler,
  PASS,
} from './admission-review.ts';
import { admitByBypass } from './bypass.ts';
import type { Gate } from './gate.ts';
import { RetryAfter } from './retry-after.ts';
import {
  decodeShrink,
  describeShrink,
  describeTarget,
  type ShrinkRequest,
} from './shrink-request.ts';

abstract class ShrinkHandler implements Handler {
  private readonly retryAfter = new RetryAfter();

  constructor(protected readonly context: Context) {}

  async answer(request: AdmissionRequest, caller: Caller): Promise<Answer> {
    const shrink = await decodeShrink(this.context.kube, request, caller.deadlineMs);
    return shrink ? this.answerShrink(shrink, request, caller) : PASS;
  }

  refusal(request: AdmissionRequest, refusal: Refusal): Answer {
    return this.denial(describeTarget(request), refusal);
  }

  protected abstract answerShrink(
    shrink: ShrinkRequest,
    request: AdmissionRequest,
    caller: Caller,
  ): Promise<Answer>;

  protected refuse(shrink: ShrinkRequest, request: AdmissionRequest, refusal: Refusal): Answer {
    const { settings } = shrink.workload;
    const denied = this.denial(describeShrink(shrink), refusal);
    // A slow Temporal may turn out to have no worker, so that is worth an Event too.
    if (!request.dryRun && (denied.code === 403 || refusal.cause === 'temporal')) {
      const message = describeDenial(denied);
      void this.context.events.warning(shrink.workload, 'Refused', message, gistOf(message));
    }
    // Whoever reaches for the break-glass must learn at once why it did not work.
    const warnings = [
      ...settings.warnings,
      ...(settings.bypassUntilMs.ok ? [] : [settings.bypassUntilMs.error]),
    ];
    return { ...denied, warnings };
  }

  protected bypass(shrink: ShrinkRequest, request: AdmissionRequest): Answer {
    const deed = `a shrink ${describeChange(shrink.from, shrink.to)} by ${request.userInfo.username}`;
    return admitByBypass(this.context, shrink.workload, deed, Boolean(request.dryRun));
  }

  private denial(target: string, refusal: Refusal): Denial {
    const { cause, reason } = refusal;
    const denied = { allowed: false, outcome: cause, deed: `shrink ${target}`, reason } as const;
    if (!isRetryable(refusal)) return { ...denied, code: 403 };
    const retryAfterSeconds = cause === 'overloaded' ? this.retryAfter.nextSeconds(Date.now()) : 1;
    return { ...denied, code: 429, retryAfterSeconds };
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
    caller: Caller,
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

    const asked = {
      kind: 'downscale',
      workload: { ...refOf(workload), uid },
      from,
      to,
      byFollower: false,
      askedBy: request.userInfo.username,
      deadlineMs: caller.deadlineMs,
    } as const;
    const question = { request: asked, dryRun: Boolean(request.dryRun) };
    const verdict = await this.gate.ask(group, question, caller);
    const { kind, workflowId } = verdict;
    if (kind === 'refused') return { ...this.refuse(shrink, request, verdict), workflowId };
    return {
      ...this.admit(shrink, request, kind === 'admitted' ? workflowId : undefined),
      workflowId,
    };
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
      void this.context.events.normal(workload, 'Admitted', message);
    }
    return { allowed: true, outcome: 'admitted', warnings: workload.settings.warnings };
  }
}
