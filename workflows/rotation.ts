import { continueAsNew, proxyActivities, setHandler } from '@temporalio/workflow';
import type { BatchAdvice, RotationAdvice } from '../rules/advice.ts';
import { reasonFrom } from '../rules/pause.ts';
import { counted, quoted } from '../rules/text.ts';
import { formatTime } from '../rules/time.ts';
import { Advisee, type Rest, restAfter } from './advisee.ts';
import type { RotationActivities } from './contract/activities.ts';
import { hurrySignal } from './contract/messages.ts';
import type { RotationProgress, RotationStart } from './contract/starts.ts';
import { paceBefore } from './pacing.ts';
import { Alarm, isHistoryLong, summary } from './timing.ts';

const { replacePods } = proxyActivities<RotationActivities>({
  startToCloseTimeout: '2m',
  heartbeatTimeout: '8s',
  retry: { initialInterval: '1s', maximumInterval: '10s' },
});

type Unfinished = Exclude<RotationAdvice, { kind: 'done' }>;

export interface RotationOutcome {
  kind: 'done';
  replaced: number;
}

/** Replaces the pods that must go, batch by batch and zone by zone. */
export async function rotation(start: RotationStart): Promise<RotationOutcome> {
  return new Rotation(start).run();
}

class Rotation {
  private readonly advisee: Advisee<RotationAdvice>;
  private readonly progress: RotationProgress;
  private readonly stallAlarm = new Alarm(() => (this.isWoken = true));
  private isWoken = false;

  constructor(private readonly start: RotationStart) {
    this.advisee = new Advisee(start.group, 'rotation', start.advice);
    this.progress = start.progress ?? { replaced: 0, progressAtMs: Date.now() };
    setHandler(
      hurrySignal,
      (input) => {
        this.progress.hurry = reasonFrom(input) ?? 'no reason was given';
        this.isWoken = true;
      },
      { description: 'Skips all pacing, never the zone budget. Input: "reason"' },
    );
  }

  async run(): Promise<RotationOutcome> {
    const { advisee, progress, start } = this;
    for (;;) {
      const advice = advisee.takeAdvice();
      if (advice.kind === 'done') return this.conclude();
      this.isWoken = false;
      await this.rest(advice, await this.advance(advice));
      if (isHistoryLong()) {
        await continueAsNew<typeof rotation>({ ...start, advice: advisee.takeAdvice(), progress });
      }
    }
  }

  private async advance(advice: Unfinished): Promise<Rest> {
    if (advice.kind === 'batch') {
      return (await paceBefore(this.start.group, advice, this.progress)) ?? this.replace(advice);
    }
    // A soak counts only while its zone stays well. Nothing else sets a wait back.
    const { lastZone, workload } = advice;
    if (lastZone?.isWell === false && lastZone.name !== workload.name)
      this.progress.due = undefined;
    return { reason: advice.by.reason };
  }

  private async replace({ workload, pods, mending, batches }: BatchAdvice): Promise<Rest> {
    const { advisee, progress } = this;
    const doing = mending ? `Replace ${pods}, outdated and already down` : `Replace ${pods}`;
    advisee.narrator.say(doing);
    const input = { group: this.start.group, workload, mending, afterBatches: batches };
    const result = await replacePods.executeWithOptions(summary(doing), [input]);
    if (result.kind === 'refused') return restAfter(result);

    const count = Object.values(result.pods).flat().length;
    if (count > 0) {
      progress.replaced += count;
      progress.progressAtMs = Date.now();
    }
    return { reason: 'the replacements are starting' };
  }

  private async rest(advice: Unfinished, rest: Rest): Promise<void> {
    const { advisee, progress } = this;
    const isPaused = advice.kind === 'held' && advice.by.cause === 'pause';
    // A wait that somebody asked for is no stall.
    if (isPaused || rest.own?.untilMs !== undefined) {
      this.stallAlarm.clear();
      await advisee.rest(advice.workload, rest, () => this.isWoken);
      progress.progressAtMs = Date.now();
      return;
    }

    const stallsAtMs = progress.progressAtMs + advice.stallAfterMs;
    const isStalled = stallsAtMs <= Date.now();
    this.stallAlarm.set(
      isStalled ? undefined : stallsAtMs,
      Date.now(),
      'Report a stall, if nothing moves',
    );
    const reason = `no progress since ${formatTime(progress.progressAtMs)}: ${rest.reason}`;
    const stall: Rest = { ...rest, reason, own: { cause: 'stalled', reason } };
    await advisee.rest(advice.workload, isStalled ? stall : rest, () => this.isWoken);
  }

  private conclude(): RotationOutcome {
    const { replaced, hurry } = this.progress;
    const hurried = hurry === undefined ? '' : `, hurried because ${quoted(hurry)}`;
    this.stallAlarm.clear();
    this.advisee.narrator.conclude('done', `replaced ${counted(replaced, 'pod')}${hurried}`);
    return { kind: 'done', replaced };
  }
}
