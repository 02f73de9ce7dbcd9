import type { Context } from '../context/context.ts';
import { readBudgets } from '../kube/budget.ts';
import { ignoring } from '../kube/client.ts';
import { readMemory } from '../kube/group-backup.ts';
import type { GroupReader } from '../kube/group-reader.ts';
import { blockedByNoDownscale } from '../rules/downscale.ts';
import { isSet, valid } from '../rules/parsed.ts';
import { type Pin, pinOf } from '../rules/pin.ts';
import { budgetsOver, type GroupId, groupOf } from '../rules/snapshot.ts';
import { gistOf } from '../rules/text.ts';
import { isPermanent, isRetryable, type Refusal, refuse } from '../rules/verdict.ts';
import {
  describeChange,
  isGuardedByKeys,
  refOf,
  sameRange,
  type Workload,
} from '../rules/workload.ts';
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
import { admitPinned } from './pin.ts';
import { RetryAfter } from './retry-after.ts';
import {
  decodeShrink,
  describeShrink,
  describeTarget,
  isBypassedShrink,
  mismatchOf,
  type ShrinkRequest,
  underZoneGroup,
} from './shrink-request.ts';

abstract class ShrinkHandler implements Handler {
  private readonly retryAfter = new RetryAfter();

  constructor(
    protected readonly context: Context,
    protected readonly reader: GroupReader,
  ) {}

  async answer(request: AdmissionRequest, caller: Caller): Promise<Answer> {
    const shrink = await decodeShrink(this.context.kube, request, caller.firstReadByMs);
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
    const { warnOnDryRun, observeOnly } = this.context.settings;
    if (!request.dryRun || !warnOnDryRun || observeOnly || isPermanent(refusal)) {
      return { ...denied, warnings, workload: shrink.workload };
    }
    const warning = `Only a dry run passes now. ${describeDenial(denied)}`;
    return { allowed: true, outcome: 'warned', warnings: [warning, ...warnings] };
  }

  protected bypass(shrink: ShrinkRequest, request: AdmissionRequest): Answer {
    const deed = `a shrink ${describeChange(shrink.from, shrink.to)} by ${request.userInfo.username}`;
    const answer = admitByBypass(this.context, shrink.workload, deed, Boolean(request.dryRun));
    return { ...answer, deed: `shrink ${describeShrink(shrink)}` };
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
  protected async answerShrink(decoded: ShrinkRequest, request: AdmissionRequest): Promise<Answer> {
    // Where only a ZoneGroup forbids the shrink, the other webhook has refused it already.
    if (!blockedByNoDownscale(decoded.workload)) return PASS;
    const shrink = await underZoneGroup(this.reader, decoded);
    const held = blockedByNoDownscale(shrink.workload);
    if (!held) return PASS;
    const mismatch = mismatchOf(shrink);
    if (mismatch) return this.refusal(request, mismatch);
    return isBypassedShrink(shrink)
      ? this.bypass(shrink, request)
      : this.refuse(shrink, request, held);
  }
}

export class PrepareDownscaleHandler extends ShrinkHandler {
  constructor(
    context: Context,
    reader: GroupReader,
    private readonly gate: Gate,
  ) {
    super(context, reader);
  }

  protected async answerShrink(
    decoded: ShrinkRequest,
    request: AdmissionRequest,
    caller: Caller,
  ): Promise<Answer> {
    const shrink = await underZoneGroup(this.reader, decoded);
    const { workload, uid, from, to } = shrink;
    const hasGuardKeys = isGuardedByKeys(workload);
    const needsBudgets =
      workload.kind === 'StatefulSet' && !(hasGuardKeys && workload.rolloutGroup !== undefined);
    const budgets = needsBudgets
      ? await readBudgets(this.context.kube, workload.namespace)
      : valid([]);
    const isGuarded =
      hasGuardKeys || !budgets.ok || budgetsOver(workload, budgets.value).length > 0;
    if (!isGuarded && !(await this.hadZoneGroup(workload))) return PASS;
    const mismatch = mismatchOf(shrink);
    if (mismatch) return this.refusal(request, mismatch);
    if (isBypassedShrink(shrink)) return this.bypass(shrink, request);
    const held = blockedByNoDownscale(workload);
    if (held) return this.refuse(shrink, request, held);
    const group = budgets.ok ? groupOf(workload, budgets.value) : undefined;
    const pin = group && (await this.pin(group, shrink));
    const isBelowSource = pin !== undefined && to.count < pin.count;
    if (!isBelowSource && (await this.isHarmless(shrink))) return this.admit(shrink, request);
    if (pin) return admitPinned(shrink, request, pin);
    if (!budgets.ok) return this.refuse(shrink, request, refuse('unreadable', budgets.error));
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

  /** The cooldown of a deleted ZoneGroup still guards the workloads that it had. */
  private async hadZoneGroup({ namespace, rolloutGroup: name }: Workload): Promise<boolean> {
    if (name === undefined) return false;
    const memory = await readMemory(this.context.kube, { namespace, name }).catch(ignoring(403));
    return memory?.zones.some(({ isUnderZoneGroup }) => isUnderZoneGroup) ?? false;
  }

  private async pin(group: GroupId, { wanted }: ShrinkRequest): Promise<Pin | undefined> {
    if (!wanted || !isSet(wanted.settings.source)) return undefined;
    return pinOf(await this.reader.group(group), wanted, Date.now());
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
