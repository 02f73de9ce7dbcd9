import { createHash } from 'node:crypto';
import pLimit from 'p-limit';
import type { Context } from '../context/context.ts';
import { digestOf, isUrgent, type WorkSummary, workSummaryOf } from '../rules/digest.ts';
import { groupWorkflowId } from '../rules/ids.ts';
import type { GroupId, Snapshot } from '../rules/snapshot.ts';
import { messageOf } from '../rules/text.ts';
import { SECOND_MS } from '../rules/time.ts';
import { Batcher } from '../runtime/batcher.ts';
import { backoffMs, sleep } from '../runtime/wait.ts';
import type { ReconcileInput, ReconcileResult } from '../workflows/contract/activities.ts';
import { changedSignal } from '../workflows/contract/messages.ts';
import { Timers } from './timers.ts';

// The gap between signals to one group doubles in a burst. Temporal fails a workflow task during
// which a hundred arrive, and the retry, a whole replay, would meet a hundred more.
const FIRST_GAP_MS = 25;
const LONGEST_GAP_MS = 400;
const PARALLEL_SIGNALS = 8;

const DEBOUNCE_MS = 750;
// A downscale ends with a reconcile, and most end within this time.
const DEBOUNCE_IN_DOWNSCALE_MS = 5 * SECOND_MS;

interface Watched {
  digest: string;
  work: WorkSummary;
  changedAtMs: number;
  /** When the last reconcile that this worker can rely on began to read. */
  reconciledFromMs?: number;
  hasDownscale?: boolean;
}

/** Tells group workflows when to reconcile. */
export class ChangeNotifier {
  private readonly batches = new Batcher<void>();
  private readonly signals = pLimit(PARALLEL_SIGNALS);
  private readonly watched = new Map<string, Watched>();
  private readonly timers: Timers;
  private isFailing = false;

  constructor(
    private readonly context: Context,
    private readonly stopping: AbortSignal,
  ) {
    this.timers = new Timers(stopping);
  }

  /** A request reads the cluster for itself, so only a group with work of its own is in a hurry. */
  notifyIfChanged(snapshot: Snapshot): void {
    const { group } = snapshot;
    const id = groupWorkflowId(group);
    const digest = createHash('sha1').update(digestOf(snapshot)).digest('base64');
    const before = this.watched.get(id);
    const isGone = snapshot.zones.length === 0;
    if (digest === before?.digest || (isGone && !before)) return;
    const work = workSummaryOf(snapshot, Date.now());
    if (isGone) this.watched.delete(id);
    else this.watched.set(id, { ...before, digest, work, changedAtMs: Date.now() });

    const debounceMs = before?.hasDownscale ? DEBOUNCE_IN_DOWNSCALE_MS : DEBOUNCE_MS;
    this.timers.set(id, !before || isUrgent(before.work, work) ? 0 : debounceMs, () => {
      const { changedAtMs = 0, reconciledFromMs = 0 } = this.watched.get(id) ?? {};
      if (reconciledFromMs <= changedAtMs) void this.notify(group);
    });
  }

  /** A reconcile reads live, so the changes from before it began need no signal any more. */
  recordReconcile({ group, requests }: ReconcileInput, { atMs, ledger }: ReconcileResult): void {
    const watched = this.watched.get(groupWorkflowId(group));
    if (!watched) return;
    watched.hasDownscale = ledger.downscales.length > 0;
    // Temporal may drop a workflow task that only served an update, and its reconcile with it.
    if (requests.length === 0) watched.reconciledFromMs = atMs;
  }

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
        await groups.signal(group, changedSignal);
      });
      this.isFailing = false;
    } catch (error) {
      const workflowId = groupWorkflowId(group);
      const isFirstFailure = !this.isFailing && !this.stopping.aborted;
      if (isFirstFailure) log.warn({ workflowId }, `Cannot signal Temporal: ${messageOf(error)}`);
      this.isFailing = true;
    }
    return !this.isFailing;
  }
}
