import {
  continueAsNew,
  isCancellation,
  patched,
  proxyActivities,
  setHandler,
  setWorkflowOptions,
} from '@temporalio/workflow';
import type { BatchStep, RotationStep } from '../../rules/next-step.ts';
import { reasonFrom } from '../../rules/pause.ts';
import { counted, quoted } from '../../rules/text.ts';
import { formatTime, SECOND_MS } from '../../rules/time.ts';
import type { Cause } from '../../rules/verdict.ts';
import { rootCauseOf } from '../calls.ts';
import type { RotationActivities } from '../contract/activities.ts';
import { childStatusQuery, hurrySignal, nextStepSignal } from '../contract/messages.ts';
import type { RotationProgress, RotationStart } from '../contract/starts.ts';
import { FAIL_ON_BAD_INPUT, GroupLink, type Requeue, requeueRefused } from '../group-link.ts';
import { ProgressReporter } from '../progress.ts';
import { isHistoryLong, ResettableTimer, summary } from '../timing.ts';
import { paceBefore } from './pacing.ts';

const { replacePods } = proxyActivities<RotationActivities>({
  // Retries end, so that a batch that keeps failing is reported as a stall.
  scheduleToCloseTimeout: '2m',
  heartbeatTimeout: '8s',
  retry: { initialInterval: '1s', maximumInterval: '10s' },
});

// A new next step normally follows a batch. The timer is for a batch that deleted nothing.
const TRY_AGAIN_MS = 10 * SECOND_MS;

// Like pacing, these waits are intended, so they never count as a stall.
const INTENDED_WAITS: readonly Cause[] = ['pause', 'soak', 'approval'];

type OpenStep = Exclude<RotationStep, { kind: 'done' }>;

export interface RotationOutcome {
  kind: 'done';
  replaced: number;
}

/** Replaces the pods that must go, batch by batch and zone by zone. */
export async function rotation(start: RotationStart): Promise<RotationOutcome> {
  const link = new GroupLink(start.group, 'rotation', new ProgressReporter(), start.advice);
  const run = new Rotation(link, start);

  setHandler(childStatusQuery, () => link.reporter.status, { description: 'What it is doing now' });
  setHandler(nextStepSignal, (step, from) => run.receive(step as RotationStep, from));
  setHandler(hurrySignal, (input) => run.hurry(reasonFrom(input) ?? 'no reason was given'), {
    description:
      'Skips pacing, the ring and health queries, never the zone budget. Input: "reason"',
  });

  try {
    for (let step = run.takeStep(); step.kind !== 'done'; step = run.takeStep()) {
      const requeue = await run.attempt(step);
      await run.wait(step, requeue);
      if (!isHistoryLong()) continue;
      // The next run would not know to remove this run's last wait from the group's status.
      await link.report(step.workload, undefined);
      const { progress } = run;
      await continueAsNew<typeof rotation>({ ...start, advice: run.takeStep(), progress });
    }
  } catch (error) {
    if (isCancellation(error)) link.reporter.conclude('cancelled', run.describe());
    throw error;
  }
  run.stallTimer.clear();
  link.reporter.conclude('done', run.describe());
  return { kind: 'done', replaced: run.progress.replaced };
}
setWorkflowOptions(FAIL_ON_BAD_INPUT, rotation);

class Rotation {
  readonly progress: RotationProgress;
  readonly stallTimer = new ResettableTimer(() => (this.isWoken = true));
  private isWoken = false;
  private podsLeft = 0;
  /** A step that came with its permits. A newer step must not replace it before it is carried out. */
  private granted?: BatchStep;

  constructor(
    private readonly link: GroupLink<RotationStep>,
    { advice: step, progress }: RotationStart,
  ) {
    this.progress = progress ?? { replaced: 0, progressAtMs: Date.now() };
    if (step.kind === 'batch' && step.grant) this.granted = step;
  }

  receive(step: RotationStep, from: RotationStart['group'] | undefined): void {
    if (this.link.receive(step, from) && step.kind === 'batch' && step.grant) this.granted = step;
  }

  hurry(reason: string): void {
    this.progress.hurry = reason;
    this.isWoken = true;
  }

  takeStep(): RotationStep {
    const { granted, link } = this;
    const latest = link.takeStep();
    this.granted = undefined;
    this.isWoken = false;
    // Version 1 skipped the granted step, and its histories must still replay.
    if (!granted || granted === latest || !patched('granted-step-first')) return latest;
    link.hasNewStep = true;
    return granted;
  }

  async attempt(step: OpenStep): Promise<Requeue> {
    const { progress } = this;
    // A pod that a drain took is progress too.
    if (step.left < this.podsLeft) progress.progressAtMs = Date.now();
    this.podsLeft = step.left;
    if (step.kind === 'batch') {
      return (await paceBefore(this.link.group, step, progress)) ?? this.replace(step);
    }
    if (step.ifHurried && progress.hurry !== undefined && patched('hurry-past-application')) {
      return this.replace(step.ifHurried);
    }
    // The soak after a zone starts again if that zone stops being healthy.
    const { lastZone, workload } = step;
    if (lastZone?.isWell === false && lastZone.name !== workload.name) progress.due = undefined;
    return { reason: step.by.reason };
  }

  async wait(step: OpenStep, requeue: Requeue): Promise<void> {
    const isBlockedOnPurpose = step.kind === 'held' && INTENDED_WAITS.includes(step.by.cause);
    const isIntended = isBlockedOnPurpose || requeue.wait?.untilMs !== undefined;
    if (isIntended) this.stallTimer.clear();
    const reported = isIntended ? requeue : this.watchForStall(step, requeue);
    const reason = `${reported.reason}; ${counted(step.left, 'pod')} to go`;
    await this.link.wait(step.workload, { ...reported, reason }, () => this.isWoken);
    if (isIntended) this.progress.progressAtMs = Date.now();
  }

  describe(): string {
    const { replaced, hurry } = this.progress;
    const hurried = hurry === undefined ? '' : `, hurried because ${quoted(hurry)}`;
    return `replaced ${counted(replaced, 'pod')}${hurried}`;
  }

  private async replace(step: BatchStep): Promise<Requeue> {
    const { link, progress } = this;
    const { workload, pods, mending, batches: afterBatches, grant } = step;
    // A second try at this step must ask the group.
    delete step.grant;
    const doing = mending ? `Replace ${pods}, which need not wait for a turn` : `Replace ${pods}`;
    link.reporter.say(doing);
    const isHurried = progress.hurry !== undefined;
    const input = { group: link.group, workload, mending, afterBatches, isHurried, grant };
    try {
      const result = await replacePods.executeWithOptions(summary(doing), [input]);
      if (result.kind === 'refused') return requeueRefused(result);
      const count = Object.values(result.pods).flat().length;
      if (count === 0) return { reason: 'the group has changed', afterMs: TRY_AGAIN_MS };
      progress.replaced += count;
      progress.progressAtMs = Date.now();
      return { reason: 'the replacements are starting' };
    } catch (error) {
      if (isCancellation(error)) throw error;
      const reason = `${pods} cannot be replaced: ${rootCauseOf(error).message}`;
      return { reason, afterMs: TRY_AGAIN_MS };
    }
  }

  /** Returns the same requeue, reported as a stall once nothing has moved for too long. */
  private watchForStall({ stallAfterMs }: OpenStep, requeue: Requeue): Requeue {
    const { progressAtMs } = this.progress;
    const stallsAtMs = progressAtMs + stallAfterMs;
    if (stallsAtMs > Date.now()) {
      this.stallTimer.set(stallsAtMs, Date.now(), 'Report a stall, if nothing moves');
      return requeue;
    }
    this.stallTimer.clear();
    const reason = `no progress since ${formatTime(progressAtMs)}: ${requeue.reason}`;
    return { ...requeue, reason, wait: { cause: 'stalled', reason } };
  }
}
