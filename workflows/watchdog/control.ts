import {
  condition,
  patched,
  proxyActivities,
  setCurrentDetails,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import type { Pause } from '../../rules/ledger.ts';
import * as is from '../../rules/shapes.ts';
import { markdownText } from '../../rules/text.ts';
import { formatTime } from '../../rules/time.ts';
import type { WatchdogSpec } from '../../rules/watchdog/model.ts';
import { isWatchdogSpec } from '../../rules/watchdog/shape.ts';
import type * as contract from '../contract/watchdog.ts';
import { waitsQueueOf } from '../contract/watchdog.ts';
import { firstOf, isHistoryLong, summary } from '../timing.ts';

const { readDutyPause, saveDutyPause } = proxyActivities<contract.WatchdogActivities>({
  startToCloseTimeout: '30s',
  retry: { maximumInterval: '30s' },
});

/** The activities that block until something changes. */
export function waits(purpose: string): contract.WatchdogWaits {
  return proxyActivities<contract.WatchdogWaits>({
    taskQueue: waitsQueueOf(workflowInfo().taskQueue),
    startToCloseTimeout: '30 days',
    // Heartbeats are billed. The other workers fail the wait of a dead one within 10 s.
    heartbeatTimeout: '15m',
    cancellationType: 'TRY_CANCEL',
    retry: { initialInterval: '1s', maximumInterval: '2s' },
    ...summary(purpose),
  });
}

export async function until(happened: () => boolean): Promise<undefined> {
  await condition(happened);
  return undefined;
}

const isWatchdogInput = is.fields<contract.WatchdogInput>({
  namespace: is.text,
  cluster: is.optional(is.text),
  duty: isWatchdogSpec,
  digest: is.text,
});

export interface PauseState {
  pause?: Pause;
  /** Whether the cluster has a copy. Undefined until that copy is read, or a signal replaces it. */
  pauseIsSaved?: boolean;
}

/** The state that signals change, in both a probe and a restarter: configuration, pause and stop. */
export class Control<Spec extends WatchdogSpec> {
  stopping = false;
  pause?: Pause;
  private pauseIsSaved?: boolean;

  constructor(
    public input: contract.WatchdogInput<Spec>,
    carriedOver?: PauseState,
  ) {
    this.pause = carriedOver?.pause;
    this.pauseIsSaved = carriedOver?.pauseIsSaved;
    upsertMemo({ digest: input.digest });
  }

  get scope(): contract.WatchdogScope {
    return { namespace: this.input.namespace, cluster: this.input.cluster };
  }

  get pauseState(): PauseState & { pauseIsSaved: boolean } {
    return { pause: this.pause, pauseIsSaved: this.pauseIsSaved ?? true };
  }

  /** Whether this run should end, for good or to continue as new. */
  get shouldEndRun(): boolean {
    return this.stopping || isHistoryLong();
  }

  /** Ignores input that is malformed, or meant for another workflow or cluster. */
  configure(next: unknown): void {
    const { namespace, cluster, duty, digest } = this.input;
    if (!isWatchdogInput(next)) return;
    if (next.namespace !== namespace || next.duty.name !== duty.name) return;
    const isSameCluster = cluster === undefined || (next.cluster ?? cluster) === cluster;
    if (this.stopping && !isSameCluster && patched('retire-ignores-other-clusters')) return;
    this.stopping = false;
    if (next.duty.kind !== duty.kind || !isSameCluster || next.digest === digest) return;
    this.input = next as contract.WatchdogInput<Spec>;
    upsertMemo({ digest: next.digest });
  }

  setPause(pause: Pause | undefined): void {
    if (pause === this.pause && this.pauseIsSaved !== undefined) return;
    this.pause = pause;
    this.pauseIsSaved = false;
  }

  /** A first run starts from the cluster's copy, since Temporal's data may have been lost. */
  async loadPause(): Promise<void> {
    const isKnown = (): boolean => this.pauseIsSaved !== undefined;
    if (isKnown()) return;
    const pause = await readDutyPause({ ...this.scope, duty: this.input.duty.name });
    if (!isKnown()) Object.assign(this, { pause, pauseIsSaved: true });
  }

  /** Ends a pause on time and keeps the cluster's copy current. Runs until it is cancelled. */
  async maintainPause(): Promise<never> {
    for (;;) {
      const { pause } = this;
      const changed = (): boolean => this.pause !== pause;
      const expire = async (): Promise<void> => {
        if (pause?.untilMs === undefined) return condition(changed);
        const leftMs = Math.max(1, pause.untilMs - Date.now());
        await condition(changed, leftMs, summary('End of the pause'));
        if (!changed()) this.setPause(undefined);
      };
      const save = async (): Promise<void> => {
        const copy = { ...this.scope, duty: this.input.duty.name, pause };
        if (!this.pauseIsSaved) await saveDutyPause(copy);
        if (!changed()) this.pauseIsSaved = true;
        await condition(changed);
      };
      await firstOf(() => [expire(), save()]);
    }
  }

  /** Shows the lines in the Temporal UI, after one about the pause. */
  show(lines: string[]): void {
    const all = this.pause ? [describePause(this.pause), ...lines] : lines;
    setCurrentDetails(all.map((line) => `- ${markdownText(line)}`).join('\n'));
  }
}

function describePause({ reason, untilMs }: Pause): string {
  const end = untilMs === undefined ? 'it is resumed' : formatTime(untilMs);
  return `Paused until ${end}${reason === undefined ? '' : `: ${reason}`}`;
}
