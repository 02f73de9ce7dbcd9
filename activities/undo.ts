import pLimit from 'p-limit';
import { KEYS } from '../rules/keys.ts';
import { applicationOf } from '../rules/pod.ts';
import { podsRecordedFor, stays } from '../rules/preparation.ts';
import type { Pod, Zone } from '../rules/snapshot.ts';
import { listOf } from '../rules/text.ts';
import { formatTime, SECOND_MS } from '../rules/time.ts';
import { preparationOf, type Workload } from '../rules/workload.ts';
import { metrics } from '../runtime/metrics.ts';
import { backoffMs } from '../runtime/wait.ts';
import type { DownscaleStart } from '../workflows/contract/starts.ts';
import { FailureCounters } from './failure-counters.ts';
import {
  changePreparationRecord,
  type PreparationChange,
  removal,
  withCall,
  withoutCall,
} from './preparation-records.ts';
import {
  callPod,
  describeReply,
  isFinalRefusal,
  isSuccess,
  PARALLEL_CALLS,
  QUICK_CALL_MS,
  type Reply,
} from './pod-http.ts';
import type { WorkerContext } from './context.ts';

export const IDLE_POLL_MS = 15 * SECOND_MS;

interface Unfinished {
  /** Completes "<pod> ...". */
  state: string;
  failures: number;
  retryAtMs: number;
  /** The calls that were still in flight when a DELETE was last acknowledged. */
  awaitedCalls?: string;
}

/** The pod's annotations once its DELETE was acknowledged, or refused for good. */
export function marksAfterUndo(
  reply: Reply,
  mayHaveFailed: boolean,
): PreparationChange['annotations'] {
  const isRefused = isFinalRefusal(reply);
  return {
    [KEYS.undoPending]: null,
    [KEYS.undoRefused]: isRefused
      ? `${formatTime(Date.now())}: DELETE ${describeReply(reply)}`
      : null,
    // Without the record, the next preparation would take a risen counter for its starting point.
    ...(!isRefused && !mayHaveFailed && { [KEYS.firstPost]: null }),
  };
}

/** Undoes each pod that this downscale prepared and that stays, until none is prepared. */
export class Undo {
  readonly undone: Pod[] = [];
  readonly stuck: Pod[] = [];
  readonly restarting: Pod[] = [];
  /** By UID: every pod that was seen with this downscale's preparation record. */
  readonly seen = new Map<string, Pod>();
  /** By pod UID. */
  private readonly unfinished = new Map<string, Unfinished>();
  private prepared: Pod[] = [];
  private observed?: { generation: number; sinceMs: number };

  constructor(
    private readonly context: WorkerContext,
    private readonly start: DownscaleStart,
    /** When the first attempt at this undo was due. */
    private readonly sinceMs: number,
  ) {}

  describe(): string {
    const stateOf = ({ uid }: Pod): string => this.unfinished.get(uid)?.state ?? 'has not gone yet';
    return listOf(this.prepared.map((pod) => `${pod.name} ${stateOf(pod)}`));
  }

  nextTryMs(): number {
    const dueMs = this.prepared.map(({ uid }) => this.unfinished.get(uid)?.retryAtMs ?? Infinity);
    return Math.min(IDLE_POLL_MS, Math.max(100, Math.min(...dueMs) - Date.now()));
  }

  /** Whether there is nothing to do but wait for prepared pods to go. */
  isOnlyWaiting(zone: Zone): boolean {
    this.observe(zone);
    return this.prepared.length > 0 && !this.prepared.some((pod) => stays(zone, pod, Infinity));
  }

  /**
   * Returns true once no pod has this downscale's preparation record. If one has gone since `zone`
   * was read, it returns false: that read shows it staying, and its volume's mark would be missed.
   */
  async advance(zone: Zone): Promise<boolean> {
    this.observe(zone);
    const settledMs = this.settledMs(zone);
    const isStaying = (pod: Pod): boolean => stays(zone, pod, settledMs);
    for (const pod of this.prepared) if (!isStaying(pod)) this.unfinished.delete(pod.uid);
    const due = this.prepared.filter((pod) => isStaying(pod) && this.isDue(pod));
    // The ZoneGroup that said how to undo may have been deleted since.
    const byRestart =
      (preparationOf(zone.workload) ?? this.start.order.preparation)?.undo === 'restart';
    const counters = new FailureCounters(this.context, zone.workload);
    const finished = await pLimit(PARALLEL_CALLS).map(due, (pod) =>
      byRestart ? this.markForRestart(zone, counters, pod) : this.undo(zone, counters, pod),
    );
    return finished.filter(Boolean).length === this.prepared.length;
  }

  private observe(zone: Zone): void {
    this.prepared = podsRecordedFor(zone, this.start.order.owner);
    for (const pod of this.prepared) this.seen.set(pod.uid, pod);
  }

  private settledMs({ workload: { generation, statusIsCurrent } }: Zone): number {
    if (!statusIsCurrent) return 0;
    if (this.observed?.generation !== generation) {
      this.observed = { generation, sinceMs: Date.now() };
    }
    return Date.now() - this.observed.sinceMs;
  }

  /** Our own writes wake us too, so a pod is due only at its retry time or if its calls changed. */
  private isDue({ uid, preparationRecord: record }: Pod): boolean {
    const { retryAtMs = 0, awaitedCalls } = this.unfinished.get(uid) ?? {};
    const hasChanged = awaitedCalls !== undefined && awaitedCalls !== record?.openCallsMs.join();
    return hasChanged || retryAtMs <= Date.now();
  }

  /** The group's rotation replaces it, so the deletion passes the same gate as any other. */
  private async markForRestart(
    { workload }: Zone,
    counters: FailureCounters,
    seen: Pod,
  ): Promise<boolean> {
    // Without a claim, the data that was not flushed would go with the pod.
    const obstacle = workload.claimTemplates.length === 0 && (await counters.check(seen, 0));
    if (obstacle) return this.leavePrepared(seen, `${obstacle.answer}, and has no volume claim`);
    const marked = await changePreparationRecord(this.context.kube, seen, (pod) => {
      if (pod.preparationRecord?.owner !== this.start.order.owner) return undefined;
      const start = applicationOf(workload, pod)?.start;
      const firstPost = pod.firstPost ?? { start, counters: {} };
      return removal(pod, { [KEYS.rotate]: 'undo', [KEYS.firstPost]: JSON.stringify(firstPost) });
    });
    if (marked) this.restarting.push(seen);
    return marked !== undefined;
  }

  private async leavePrepared(seen: Pod, why: string): Promise<boolean> {
    const mark = { [KEYS.undoRefused]: `${formatTime(Date.now())}: not restarted, as it ${why}` };
    await changePreparationRecord(this.context.kube, seen, (pod) =>
      pod.preparationRecord?.owner === this.start.order.owner ? removal(pod, mark) : undefined,
    );
    this.stuck.push(seen);
    this.warn(`${seen.name} stays prepared for shutdown, and is not restarted: it ${why}.`);
    return true;
  }

  private isOutOfTime(workload: Workload): boolean {
    const limitMs =
      this.start.order.preparation?.limitMs ??
      preparationOf(workload)?.limitMs ??
      this.context.worker.limits.prepareLimitMs;
    return Date.now() > this.sinceMs + limitMs;
  }

  private async undo({ workload }: Zone, counters: FailureCounters, seen: Pod): Promise<boolean> {
    const { kube, worker } = this.context;
    const { owner } = this.start.order;
    const deadlineMs = Date.now() + QUICK_CALL_MS;
    const fresh = await changePreparationRecord(kube, seen, ({ preparationRecord: record }) =>
      record?.owner === owner ? { record: withCall(record, deadlineMs) } : undefined,
    );
    const sent = fresh?.pod.preparationRecord;
    if (!fresh || !sent) return false;

    const { endpoint } = sent;
    const call = { method: 'DELETE', workload, ...fresh, endpoint, deadlineMs } as const;
    const reply = await callPod(call, worker.pods);
    const answer = describeReply(reply);
    const isRefused = isFinalRefusal(reply);
    const mayHaveFailed =
      isSuccess(reply) && (await counters.check(fresh.pod, fresh.readAtMs)) !== undefined;
    const isLate = !isSuccess(reply) && this.isOutOfTime(workload);
    const settled = await changePreparationRecord(kube, fresh.pod, (pod) => {
      const live = pod.preparationRecord;
      if (live?.owner !== owner) return undefined;
      // The DELETE is final only if no other call was open, since that could land after it.
      const wasAlone =
        sent.openCallsMs.length === 1 && JSON.stringify(live) === JSON.stringify(sent);
      if (isRefused || (isSuccess(reply) && wasAlone)) {
        return removal(pod, marksAfterUndo(reply, mayHaveFailed));
      }
      const record = reply.kind === 'unanswered' ? live : withoutCall(live, deadlineMs);
      if (!isLate) return { record };
      // The background undo waits for the open calls, so that its DELETE lands last.
      return removal(pod, {
        [KEYS.undoPending]: JSON.stringify({ endpoint, answer }),
        [KEYS.undoCallUntil]: String(Math.max(0, ...record.openCallsMs)),
      });
    });

    const record = settled?.pod.preparationRecord;
    if (record && isSuccess(reply)) this.awaitOpenCalls(seen, record.openCallsMs);
    else if (record) this.fail(seen, answer);
    else if (isRefused) this.giveUp(seen, answer);
    else if (isSuccess(reply)) this.succeed(seen);
    else if (settled) this.stuck.push(seen);
    return settled !== undefined && !record;
  }

  private awaitOpenCalls({ uid }: Pod, openCallsMs: number[]): void {
    const retryAtMs = Math.max(Date.now(), ...openCallsMs);
    const state = `is undone, but an unanswered call may still land until ${formatTime(retryAtMs)}`;
    // Repeat the DELETE meanwhile, so that a POST which lands late is undone quickly.
    const nextMs = Math.min(retryAtMs, Date.now() + 2 * SECOND_MS);
    const awaitedCalls = openCallsMs.join();
    this.unfinished.set(uid, { state, failures: 0, retryAtMs: nextMs, awaitedCalls });
  }

  private succeed(pod: Pod): void {
    this.undone.push(pod);
    metrics.undos.inc({ namespace: pod.namespace, outcome: 'undone' });
  }

  private fail({ namespace, name, uid }: Pod, answer: string): void {
    const failures = (this.unfinished.get(uid)?.failures ?? 0) + 1;
    const retryAtMs = Date.now() + backoffMs(failures, 500, 10 * SECOND_MS);
    this.unfinished.set(uid, { state: answer, failures, retryAtMs });
    metrics.undos.inc({ namespace, outcome: 'failed' });
    this.warn(`${name} is still prepared for shutdown: it ${answer} to DELETE. Retrying.`);
  }

  private giveUp(pod: Pod, answer: string): void {
    const { namespace, name } = pod;
    this.stuck.push(pod);
    metrics.undos.inc({ namespace, outcome: 'refused' });
    const next = `It is marked with ${KEYS.undoRefused}; finish the downscale or restart the pod, or set ${KEYS.prepareUndo}=restart for the next time.`;
    this.warn(`${name} stays prepared for shutdown: it ${answer} to DELETE. ${next}`);
  }

  private warn(message: string): void {
    void this.context.events.warning(this.start.order.workload, 'UndoFailed', message);
  }
}
