import {
  continueAsNew,
  isCancellation,
  patched,
  proxyActivities,
  setHandler,
} from '@temporalio/workflow';
import type { BatchStep, RotationStep } from '../../rules/next-step.ts';
import { reasonFrom } from '../../rules/pause.ts';
import { counted, quoted } from '../../rules/text.ts';
import { formatTime, SECOND_MS } from '../../rules/time.ts';
import { Advisee, type Rest, restAfter } from '../group-link.ts';
import { rootCauseOf } from '../calls.ts';
import type { RotationActivities } from '../contract/activities.ts';
import { hurrySignal } from '../contract/messages.ts';
import type { RotationProgress, RotationStart } from '../contract/starts.ts';
import { paceBefore } from './pacing.ts';
import { ResettableTimer, isHistoryLong, summary } from '../timing.ts';

const { replacePods } = proxyActivities<RotationActivities>({
  // Retries end, so that a batch that keeps failing is seen to stall.
  scheduleToCloseTimeout: '2m',
  heartbeatTimeout: '8s',
  retry: { initialInterval: '1s', maximumInterval: '10s' },
});

// New advice normally follows a batch. The timer is for one that came to nothing.
const TRY_AGAIN_MS = 10 * SECOND_MS;

type Unfinished = Exclude<RotationStep, { kind: 'done' }>;

export interface RotationOutcome {
  kind: 'done';
  replaced: number;
}

/** Replaces the pods that must go, batch by batch and zone by zone. */
export async function rotation(start: RotationStart): Promise<RotationOutcome> {
  return new Rotation(start).run();
}

class Rotation {
  private readonly advisee: Advisee<RotationStep>;
  private readonly progress: RotationProgress;
  private readonly stallAlarm = new ResettableTimer(() => (this.isWoken = true));
  private isWoken = false;
  private left = 0;

  constructor(private readonly start: RotationStart) {
    this.advisee = new Advisee(start.group, 'rotation', start.advice);
    this.progress = start.progress ?? { replaced: 0, progressAtMs: Date.now() };
    setHandler(
      hurrySignal,
      (input) => {
        this.progress.hurry = reasonFrom(input) ?? 'no reason was given';
        this.isWoken = true;
      },
      {
        description:
          'Skips pacing, the ring and health queries, never the zone budget. Input: "reason"',
      },
    );
  }

  async run(): Promise<RotationOutcome> {
    const { advisee } = this;
    try {
      for (;;) {
        const advice = advisee.takeAdvice();
        if (advice.kind === 'done') return this.finish();
        this.isWoken = false;
        await this.rest(advice, await this.advance(advice));
        if (isHistoryLong()) await this.continueAsNew(advice);
      }
    } catch (error) {
      if (isCancellation(error)) advisee.reporter.conclude('cancelled', this.achievement());
      throw error;
    }
  }

  private async advance(advice: Unfinished): Promise<Rest> {
    const { progress } = this;
    // A pod that a drain took is progress too.
    if (advice.left < this.left) progress.progressAtMs = Date.now();
    this.left = advice.left;
    if (advice.kind === 'batch') {
      return (await paceBefore(this.start.group, advice, progress)) ?? this.replace(advice);
    }
    if (advice.ifHurried && progress.hurry !== undefined && patched('hurry-past-application')) {
      return this.replace(advice.ifHurried);
    }
    // A soak counts only while its zone stays well. Nothing else sets a wait back.
    const { lastZone, workload } = advice;
    if (lastZone?.isWell === false && lastZone.name !== workload.name) progress.due = undefined;
    return { reason: advice.by.reason };
  }

  private async replace({ workload, pods, mending, batches }: BatchStep): Promise<Rest> {
    const { advisee, progress } = this;
    const doing = mending ? `Replace ${pods}, which need not wait for a turn` : `Replace ${pods}`;
    advisee.reporter.say(doing);
    const isHurried = progress.hurry !== undefined;
    const input = { group: this.start.group, workload, mending, afterBatches: batches, isHurried };
    try {
      const result = await replacePods.executeWithOptions(summary(doing), [input]);
      if (result.kind === 'refused') return restAfter(result);
      const count = Object.values(result.pods).flat().length;
      if (count === 0) return { reason: 'the group has changed', waitMs: TRY_AGAIN_MS };
      progress.replaced += count;
      progress.progressAtMs = Date.now();
      return { reason: 'the replacements are starting' };
    } catch (error) {
      if (isCancellation(error)) throw error;
      const reason = `${pods} cannot be replaced: ${rootCauseOf(error).message}`;
      return { reason, waitMs: TRY_AGAIN_MS };
    }
  }

  private async rest(advice: Unfinished, rest: Rest): Promise<void> {
    const isPaused = advice.kind === 'held' && advice.by.cause === 'pause';
    // A wait that somebody asked for is no stall.
    const isWanted = isPaused || rest.own?.untilMs !== undefined;
    if (isWanted) this.stallAlarm.clear();
    const told = isWanted ? rest : this.watchForStall(advice, rest);
    const reason = `${told.reason}; ${counted(advice.left, 'pod')} to go`;
    await this.advisee.rest(advice.workload, { ...told, reason }, () => this.isWoken);
    if (isWanted) this.progress.progressAtMs = Date.now();
  }

  /** The same wait, which is told as a stall once nothing has moved for too long. */
  private watchForStall({ stallAfterMs }: Unfinished, rest: Rest): Rest {
    const { progressAtMs } = this.progress;
    const stallsAtMs = progressAtMs + stallAfterMs;
    if (stallsAtMs > Date.now()) {
      this.stallAlarm.set(stallsAtMs, Date.now(), 'Report a stall, if nothing moves');
      return rest;
    }
    this.stallAlarm.clear();
    const reason = `no progress since ${formatTime(progressAtMs)}: ${rest.reason}`;
    return { ...rest, reason, own: { cause: 'stalled', reason } };
  }

  private async continueAsNew({ workload }: Unfinished): Promise<never> {
    const { advisee, progress, start } = this;
    // The next run would not know to take this run's last wait out of the group's status.
    await advisee.report(workload, undefined);
    return continueAsNew<typeof rotation>({ ...start, advice: advisee.takeAdvice(), progress });
  }

  private achievement(): string {
    const { replaced, hurry } = this.progress;
    const hurried = hurry === undefined ? '' : `, hurried because ${quoted(hurry)}`;
    return `replaced ${counted(replaced, 'pod')}${hurried}`;
  }

  private finish(): RotationOutcome {
    this.stallAlarm.clear();
    this.advisee.reporter.conclude('done', this.achievement());
    return { kind: 'done', replaced: this.progress.replaced };
  }
}
