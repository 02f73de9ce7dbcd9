import { createHash } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import pLimit from 'p-limit';
import type { Context } from '../context/context.ts';
import { digestOf, isUrgent, type WorkSummary, workSummaryOf } from '../rules/digest.ts';
import { groupWorkflowId } from '../rules/ids.ts';
import type { GroupId, Snapshot } from '../rules/snapshot.ts';
import { messageOf } from '../rules/text.ts';
import { SECOND_MS } from '../rules/time.ts';
import { Batcher } from '../runtime/batcher.ts';
import { isBusy } from '../runtime/busy.ts';
import { backoffMs, sleep } from '../runtime/wait.ts';
import type { ReconcileInput, ReconcileResult } from '../workflows/contract/activities.ts';
import { changedSignal } from '../workflows/contract/messages.ts';
import { Timers } from './timers.ts';

// The gap between signals to one group doubles in a burst. Temporal fails a workflow task during
// which a hundred arrive, and the retry, a whole replay, would meet a hundred more.
const FIRST_GAP_MS = 25;
const LONGEST_GAP_MS = 400;
// Temporal takes signals far faster than workers reconcile. Hundreds of reconciles at once all
// outlast their workflow tasks, and are begun again for ever.
const RECONCILES_IN_FLIGHT = 8;
const OWN_RECONCILE_MS = 500;

const DEBOUNCE_MS = 750;
// A downscale ends with a reconcile, and most end within this time.
const debounceInDownscaleMs = (): number => (isBusy() ? 20 : 5) * SECOND_MS;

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
  private readonly batches = new Batcher<void, number>();
  private readonly inFlight = pLimit(RECONCILES_IN_FLIGHT);
  private readonly haveTurn = new Set<string>();
  private readonly reconciles = new EventEmitter().setMaxListeners(0);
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

    const debounceMs = before?.hasDownscale ? debounceInDownscaleMs() : DEBOUNCE_MS;
    this.timers.set(id, !before || isUrgent(before.work, work) ? 0 : debounceMs, () => {
      void this.notify(group, this.watched.get(id)?.changedAtMs);
    });
  }

  /** A reconcile reads live, so the changes from before it began need no signal any more. */
  recordReconcile({ group, requests }: ReconcileInput, { atMs, ledger }: ReconcileResult): void {
    this.reconciles.emit(groupWorkflowId(group));
    const watched = this.watched.get(groupWorkflowId(group));
    if (!watched) return;
    watched.hasDownscale = ledger.downscales.length > 0;
    // Temporal may drop a workflow task that only served an update, and its reconcile with it.
    if (requests.length === 0) watched.reconciledFromMs = atMs;
  }

  /** By the last reconcile that this worker ran. */
  hasDownscale(group: GroupId): boolean {
    return this.watched.get(groupWorkflowId(group))?.hasDownscale ?? false;
  }

  /** Keeps trying until Temporal has taken the signal, or a reconcile has seen the change. */
  notify(group: GroupId, changedAtMs = Date.now()): Promise<void> {
    const send = async (changesAtMs: number[], round: number): Promise<void> => {
      const lastMs = Math.max(...changesAtMs);
      for (
        let tries = 1;
        !this.stopping.aborted && !(await this.trySignal(group, lastMs));
        tries++
      ) {
        await sleep(backoffMs(tries, 250, 2 * SECOND_MS), this.stopping);
      }
      await sleep(backoffMs(round, FIRST_GAP_MS, LONGEST_GAP_MS), this.stopping);
    };
    return this.batches.call(groupWorkflowId(group), send, [changedAtMs]);
  }

  /** Returns once the signal is sent. The group keeps its turn until it has reconciled. */
  private async signalInTurn(group: GroupId, changedAtMs: number): Promise<void> {
    const { groups } = this.context;
    const id = groupWorkflowId(group);
    if (this.hasReconciledSince(id, changedAtMs)) return;
    if (this.haveTurn.has(id)) return groups.signal(group, changedSignal);
    return new Promise((sent, failed) => {
      this.inFlight(async () => {
        this.stopping.throwIfAborted();
        if (this.hasReconciledSince(id, changedAtMs)) return sent();
        const signal = AbortSignal.timeout(OWN_RECONCILE_MS);
        const reconciled = once(this.reconciles, id, { signal }).catch(() => undefined);
        await groups.signal(group, changedSignal);
        this.haveTurn.add(id);
        sent();
        // Another worker may have the group. Temporal answers a query only after earlier signals.
        if (!(await reconciled) && !this.stopping.aborted) await groups.ledger(group);
      })
        .catch(failed)
        .finally(() => this.haveTurn.delete(id));
    });
  }

  private hasReconciledSince(id: string, changedAtMs: number): boolean {
    return (this.watched.get(id)?.reconciledFromMs ?? 0) > changedAtMs;
  }

  private async trySignal(group: GroupId, changedAtMs: number): Promise<boolean> {
    const { log } = this.context;
    try {
      await this.signalInTurn(group, changedAtMs);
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
