import pLimit from 'p-limit';
import { subjectOf } from '../kube/workload.ts';
import { KEYS } from '../rules/keys.ts';
import { valueOr } from '../rules/parsed.ts';
import { applicationOf } from '../rules/pod.ts';
import { podsRecordedFor, stays } from '../rules/preparation.ts';
import type { Pod, Zone } from '../rules/snapshot.ts';
import { listOf } from '../rules/text.ts';
import { formatTime, SECOND_MS } from '../rules/time.ts';
import type { Workload } from '../rules/workload.ts';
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

const IDLE_LOOK_MS = 15 * SECOND_MS;

interface Unfinished {
  /** Completes "<pod> ...". */
  state: string;
  failures: number;
  retryAtMs: number;
  /** The calls that were still in flight when a DELETE was last acknowledged. */
  outwaiting?: string;
}

/** What a pod is left with once its DELETE was acknowledged, or refused for good. */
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

/** Undoes each noted pod that stays, until none is noted. */
export class Undo {
  readonly undone: Pod[] = [];
  readonly stuck: Pod[] = [];
  readonly restarting: Pod[] = [];
  /** By UID: every pod that was seen with this downscale's note. */
  readonly seen = new Map<string, Pod>();
  /** By pod UID. */
  private readonly unfinished = new Map<string, Unfinished>();
  private noted: Pod[] = [];
  private observed?: { generation: number; sinceMs: number };

  constructor(
    private readonly context: WorkerContext,
    private readonly start: DownscaleStart,
    /** When the first attempt at this undo was due. */
    private readonly sinceMs: number,
  ) {}

  describe(): string {
    const stateOf = ({ uid }: Pod): string => this.unfinished.get(uid)?.state ?? 'has not gone yet';
    return listOf(this.noted.map((pod) => `${pod.name} ${stateOf(pod)}`));
  }

  nextTryMs(): number {
    const dueMs = this.noted.map(({ uid }) => this.unfinished.get(uid)?.retryAtMs ?? Infinity);
    return Math.min(IDLE_LOOK_MS, Math.max(100, Math.min(...dueMs) - Date.now()));
  }

  /** True once no pod is noted. */
  async advance(zone: Zone): Promise<boolean> {
    this.noted = podsRecordedFor(zone, this.start.order.owner);
    for (const pod of this.noted) this.seen.set(pod.uid, pod);
    const settledMs = this.settledMs(zone);
    const isStaying = (pod: Pod): boolean => stays(zone, pod, settledMs);
    for (const pod of this.noted) if (!isStaying(pod)) this.unfinished.delete(pod.uid);
    const due = this.noted.filter((pod) => isStaying(pod) && this.isDue(pod));
    const byRestart = valueOr(zone.workload.settings.preparation, undefined)?.undo === 'restart';
    const counters = new FailureCounters(this.context, zone.workload);
    const finished = await pLimit(PARALLEL_CALLS).map(due, (pod) =>
      byRestart ? this.markForRestart(zone, counters, pod) : this.undo(zone, counters, pod),
    );
    return finished.filter(Boolean).length === this.noted.length;
  }

  private settledMs({ workload: { generation, statusIsCurrent } }: Zone): number {
    if (!statusIsCurrent) return 0;
    if (this.observed?.generation !== generation) {
      this.observed = { generation, sinceMs: Date.now() };
    }
    return Date.now() - this.observed.sinceMs;
  }

  /** Our own notes wake us too, so a pod is called only when its time has come or its note moved. */
  private isDue({ uid, preparationRecord: note }: Pod): boolean {
    const { retryAtMs = 0, outwaiting } = this.unfinished.get(uid) ?? {};
    const hasMoved = outwaiting !== undefined && outwaiting !== note?.openCallsMs.join();
    return hasMoved || retryAtMs <= Date.now();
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
      const firstPost = pod.firstPost ?? {
        start: applicationOf(workload, pod)?.start,
        counters: {},
      };
      return removal(pod, { [KEYS.rotate]: 'undo', [KEYS.firstPost]: JSON.stringify(firstPost) });
    });
    if (marked) this.restarting.push(seen);
    return true;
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

  private isOutOfTime({ settings }: Workload): boolean {
    const limitMs =
      this.start.order.preparation?.limitMs ??
      valueOr(settings.preparation, undefined)?.limitMs ??
      this.context.worker.limits.prepareLimitMs;
    return Date.now() > this.sinceMs + limitMs;
  }

  private async undo({ workload }: Zone, counters: FailureCounters, seen: Pod): Promise<boolean> {
    const { kube, worker } = this.context;
    const { owner } = this.start.order;
    const deadlineMs = Date.now() + QUICK_CALL_MS;
    const noted = await changePreparationRecord(kube, seen, ({ preparationRecord: note }) =>
      note?.owner === owner ? { note: withCall(note, deadlineMs) } : undefined,
    );
    const announced = noted?.pod.preparationRecord;
    if (!noted || !announced) return true;

    const call = {
      method: 'DELETE',
      workload,
      ...noted,
      endpoint: announced.endpoint,
      deadlineMs,
    } as const;
    const reply = await callPod(call, worker.pods);
    const answer = describeReply(reply);
    const isRefused = isFinalRefusal(reply);
    const mayHaveFailed =
      isSuccess(reply) && (await counters.check(noted.pod, noted.readAtMs)) !== undefined;
    const isLate = !isSuccess(reply) && this.isOutOfTime(workload);
    const settled = await changePreparationRecord(kube, noted.pod, (pod) => {
      if (pod.preparationRecord?.owner !== owner) return undefined;
      // Only a DELETE that no other call could overtake is the last word.
      const wasAlone =
        announced.openCallsMs.length === 1 &&
        JSON.stringify(pod.preparationRecord) === JSON.stringify(announced);
      if (isRefused || (isSuccess(reply) && wasAlone)) {
        return removal(pod, marksAfterUndo(reply, mayHaveFailed));
      }
      const note =
        reply.kind === 'unanswered'
          ? pod.preparationRecord
          : withoutCall(pod.preparationRecord, deadlineMs);
      if (!isLate) return { note };
      // The background waits for the calls that are still open, so that its DELETE is the last.
      const pending = { endpoint: announced.endpoint, answer };
      const untilMs = Math.max(0, ...note.openCallsMs);
      return removal(pod, {
        [KEYS.undoPending]: JSON.stringify(pending),
        [KEYS.undoCallUntil]: String(untilMs),
      });
    });

    const note = settled?.pod.preparationRecord;
    if (note && isSuccess(reply)) this.outwait(seen, note.openCallsMs);
    else if (note) this.fail(seen, answer);
    else if (isRefused) this.giveUp(seen, answer);
    else if (isSuccess(reply)) this.succeed(seen);
    else if (settled) this.stuck.push(seen);
    return !note;
  }

  private outwait({ uid }: Pod, openCallsMs: number[]): void {
    const retryAtMs = Math.max(Date.now(), ...openCallsMs);
    const state = `is undone, but an unanswered call may still land until ${formatTime(retryAtMs)}`;
    // Repeated meanwhile, so that a POST which lands late does not stand until the deadline.
    const nextMs = Math.min(retryAtMs, Date.now() + 2 * SECOND_MS);
    this.unfinished.set(uid, {
      state,
      failures: 0,
      retryAtMs: nextMs,
      outwaiting: openCallsMs.join(),
    });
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
    const subject = subjectOf(this.start.order.workload);
    void this.context.events.record(subject, { type: 'Warning', reason: 'UndoFailed', message });
  }
}
