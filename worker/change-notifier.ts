import pLimit from 'p-limit';
import type { Context } from '../context/context.ts';
import { groupWorkflowId } from '../rules/ids.ts';
import type { GroupId } from '../rules/snapshot.ts';
import { messageOf } from '../rules/text.ts';
import { SECOND_MS } from '../rules/time.ts';
import { Batcher } from '../runtime/batcher.ts';
import { backoffMs, sleep } from '../runtime/wait.ts';
import { CALL_TIMEOUT_MS } from '../temporal/connection.ts';
import { changedSignal } from '../workflows/contract/messages.ts';

// The gap between signals to one group doubles in a burst. Temporal fails a workflow task during
// which a hundred arrive, and the retry, a whole replay, would meet a hundred more.
const FIRST_GAP_MS = 25;
const LONGEST_GAP_MS = 400;
const PARALLEL_SIGNALS = 8;

/** Tells group workflows when to reconcile. */
export class ChangeNotifier {
  private readonly batches = new Batcher<void>();
  private readonly signals = pLimit(PARALLEL_SIGNALS);
  private isFailing = false;

  constructor(
    private readonly context: Context,
    private readonly stopping: AbortSignal,
  ) {}

  /** Keeps trying until Temporal has taken the signal. */
  notify(group: GroupId): Promise<void> {
    return this.batches.call(groupWorkflowId(group), async (_, round) => {
      for (let tries = 1; !this.stopping.aborted && !(await this.trySignal(group)); tries++) {
        await sleep(backoffMs(tries, 250, 2 * SECOND_MS), this.stopping);
      }
      await sleep(backoffMs(round, FIRST_GAP_MS, LONGEST_GAP_MS), this.stopping);
    });
  }

  private async trySignal(group: GroupId): Promise<boolean> {
    const { groups, log } = this.context;
    try {
      await this.signals(async () => {
        this.stopping.throwIfAborted();
        await groups.signal(group, Date.now() + CALL_TIMEOUT_MS, changedSignal);
      });
      this.isFailing = false;
    } catch (error) {
      const workflowId = groupWorkflowId(group);
      const isNews = !this.isFailing && !this.stopping.aborted;
      if (isNews) log.warn({ workflowId }, `Cannot signal Temporal: ${messageOf(error)}`);
      this.isFailing = true;
    }
    return !this.isFailing;
  }
}
