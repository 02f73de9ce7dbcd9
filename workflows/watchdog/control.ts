import {
  condition,
  proxyActivities,
  setCurrentDetails,
  setHandler,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import type { Pause } from '../../rules/ledger.ts';
import { pauseFrom } from '../../rules/pause.ts';
import { markdownText } from '../../rules/text.ts';
import { formatTime } from '../../rules/time.ts';
import type { WatchdogSpec } from '../../rules/watchdog/model.ts';
import { pauseSignal, resumeSignal } from '../contract/messages.ts';
import {
  type WatchdogInput,
  configureSignal,
  stopSignal,
  type WatchdogScope,
  type WatchdogActivities,
  type WatchdogWaits,
  waitsQueueOf,
} from '../contract/watchdog.ts';
import { firstOf, isHistoryLong, summary } from '../timing.ts';

const { readDutyPause, saveDutyPause } = proxyActivities<WatchdogActivities>({
  startToCloseTimeout: '30s',
  retry: { maximumInterval: '30s' },
});

/** The activities that block until there is news. A worker that dies is replaced in 10 s. */
export function waits(purpose: string): WatchdogWaits {
  return proxyActivities<WatchdogWaits>({
    taskQueue: waitsQueueOf(workflowInfo().taskQueue),
    startToCloseTimeout: '30 days',
    heartbeatTimeout: '10s',
    cancellationType: 'TRY_CANCEL',
    retry: { initialInterval: '1s', maximumInterval: '2s' },
    ...summary(purpose),
  });
}

export async function until(happened: () => boolean): Promise<undefined> {
  await condition(happened);
  return undefined;
}

function isSameCluster(one: WatchdogScope, other: WatchdogScope): boolean {
  return one.cluster === undefined || other.cluster === undefined || one.cluster === other.cluster;
}

function describePause({ reason, untilMs }: Pause): string {
  const end = untilMs === undefined ? 'it is resumed' : formatTime(untilMs);
  return `Paused until ${end}${reason === undefined ? '' : `: ${reason}`}`;
}

/** What a post hands to its next run. */
export interface Handover {
  pause?: Pause;
  pauseIsSaved: boolean;
}

/** What probes and restarters share: their configuration, their pause and their end. */
export class Post<D extends WatchdogSpec> {
  retiring = false;
  pause?: Pause;
  /** Undefined until the cluster's copy has been read or overruled by a signal. */
  private pauseIsSaved?: boolean;

  constructor(
    public assignment: WatchdogInput<D>,
    handover?: Handover,
  ) {
    this.pause = handover?.pause;
    this.pauseIsSaved = handover?.pauseIsSaved;
    upsertMemo({ digest: assignment.digest });
    setHandler(pauseSignal, (input) => this.setPause(pauseFrom(input, Date.now())));
    setHandler(resumeSignal, () => this.setPause(undefined));
    setHandler(stopSignal, () => void (this.retiring = true));
    setHandler(configureSignal, (next) => {
      this.retiring = false;
      const fits = next.duty.kind === assignment.duty.kind && isSameCluster(next, assignment);
      if (!fits || next.digest === this.assignment.digest) return;
      this.assignment = next as WatchdogInput<D>;
      upsertMemo({ digest: next.digest });
    });
  }

  get site(): WatchdogScope {
    const { namespace, cluster } = this.assignment;
    return { namespace, cluster };
  }

  get handover(): Handover {
    return { pause: this.pause, pauseIsSaved: this.pauseIsSaved ?? true };
  }

  /** Whether this run should end, for good or to continue as new. */
  get leaving(): boolean {
    return this.retiring || isHistoryLong();
  }

  /** A first run starts from the cluster's copy, since Temporal's data may have been lost. */
  async recallPause(): Promise<void> {
    if (this.pauseIsSaved !== undefined) return;
    const { duty } = this.assignment;
    const saved = await readDutyPause({ ...this.site, duty: duty.name });
    this.adopt(saved);
  }

  /** Ends a pause on time and keeps the cluster's copy current. Runs until it is cancelled. */
  async keepPause(): Promise<never> {
    const { duty } = this.assignment;
    for (;;) {
      const { pause } = this;
      const changed = (): boolean => this.pause !== pause;
      await firstOf(() => [
        this.untilPauseEnds(pause, changed),
        (async () => {
          if (!this.pauseIsSaved) await saveDutyPause({ ...this.site, duty: duty.name, pause });
          if (!changed()) this.pauseIsSaved = true;
          await condition(changed);
        })(),
      ]);
    }
  }

  /** Shows the lines in the Temporal UI, after one about the pause. */
  show(lines: string[]): void {
    const all = this.pause ? [describePause(this.pause), ...lines] : lines;
    setCurrentDetails(all.map((line) => `- ${markdownText(line)}`).join('\n'));
  }

  private async untilPauseEnds(pause: Pause | undefined, changed: () => boolean): Promise<void> {
    if (pause?.untilMs === undefined) return condition(changed);
    const leftMs = Math.max(1, pause.untilMs - Date.now());
    await condition(changed, leftMs, summary('End of the pause'));
    if (!changed()) this.setPause(undefined);
  }

  private adopt(saved: Pause | undefined): void {
    if (this.pauseIsSaved !== undefined) return;
    this.pause = saved;
    this.pauseIsSaved = true;
  }

  private setPause(pause: Pause | undefined): void {
    if (pause === this.pause && this.pauseIsSaved !== undefined) return;
    this.pause = pause;
    this.pauseIsSaved = false;
  }
}
