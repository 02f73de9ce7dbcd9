import pLimit from 'p-limit';
import { subjectOf } from '../kube/workload.ts';
import { KEYS } from '../rules/keys.ts';
import { notedPods, stays } from '../rules/preparation.ts';
import type { Pod, Zone } from '../rules/snapshot.ts';
import { listOf } from '../rules/text.ts';
import { formatTime, SECOND_MS } from '../rules/time.ts';
import { metrics } from '../runtime/metrics.ts';
import { backoffMs } from '../runtime/wait.ts';
import type { DownscaleActivities, Settled } from '../workflows/contract/activities.ts';
import type { DownscaleStart } from '../workflows/contract/starts.ts';
import { changeNote, removal, withCall, withoutCall } from './notes.ts';
import {
  callPod,
  describeReply,
  isFinalRefusal,
  isSuccess,
  PARALLEL_CALLS,
  QUICK_CALL_MS,
} from './pod-http.ts';
import { lookUntil, reportProgress } from './progress.ts';
import type { Tools } from './tools.ts';

const IDLE_LOOK_MS = 15 * SECOND_MS;

interface Unfinished {
  /** Completes "<pod> ...". */
  state: string;
  failures: number;
  retryAtMs: number;
  /** The calls that were still in flight when a DELETE was last acknowledged. */
  outwaiting?: string;
}

/** Sends DELETE to each noted pod that stays, until none is noted. */
class Undo implements Settled {
  readonly undone: string[] = [];
  readonly stuck: string[] = [];
  /** By pod UID. */
  private readonly unfinished = new Map<string, Unfinished>();
  private noted: Pod[] = [];
  private observed?: { generation: number; sinceMs: number };

  constructor(
    private readonly tools: Tools,
    private readonly start: DownscaleStart,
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
  async advance(): Promise<boolean> {
    const { workload, owner } = this.start.order;
    const zone = await this.tools.reader.zone(workload);
    this.noted = zone ? notedPods(zone, owner) : [];
    if (!zone) return true;
    const settledMs = this.settledMs(zone);
    const isStaying = (pod: Pod): boolean => stays(zone, pod, settledMs);
    for (const pod of this.noted) if (!isStaying(pod)) this.unfinished.delete(pod.uid);
    const due = this.noted.filter((pod) => isStaying(pod) && this.isDue(pod));
    const finished = await pLimit(PARALLEL_CALLS).map(due, (pod) => this.undo(zone, pod));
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
  private isDue({ uid, note }: Pod): boolean {
    const { retryAtMs = 0, outwaiting } = this.unfinished.get(uid) ?? {};
    const hasMoved = outwaiting !== undefined && outwaiting !== note?.openCallsMs.join();
    return hasMoved || retryAtMs <= Date.now();
  }

  private async undo({ workload }: Zone, seen: Pod): Promise<boolean> {
    const { kube, worker } = this.tools;
    const { owner } = this.start.order;
    const deadlineMs = Date.now() + QUICK_CALL_MS;
    const noted = await changeNote(kube, seen, ({ note }) =>
      note?.owner === owner ? { note: withCall(note, deadlineMs) } : undefined,
    );
    const announced = noted?.pod.note;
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
    const isStuck = isFinalRefusal(reply);
    const mark = {
      [KEYS.undoRefused]: isStuck ? `${formatTime(Date.now())}: DELETE ${answer}` : null,
    };
    const settled =
      reply.kind === 'unanswered'
        ? noted
        : await changeNote(kube, noted.pod, (pod) => {
            if (pod.note?.owner !== owner) return undefined;
            // Only a DELETE that no other call could overtake is the last word.
            const wasAlone =
              announced.openCallsMs.length === 1 &&
              JSON.stringify(pod.note) === JSON.stringify(announced);
            if (isStuck || (isSuccess(reply) && wasAlone)) return removal(pod, mark);
            return { note: withoutCall(pod.note, deadlineMs) };
          });

    const note = settled?.pod.note;
    if (note && isSuccess(reply)) this.outwait(seen, note.openCallsMs);
    else if (note) this.fail(seen, answer);
    else if (isStuck) this.giveUp(seen, answer);
    else if (isSuccess(reply)) this.succeed(seen);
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

  private succeed({ namespace, name }: Pod): void {
    this.undone.push(name);
    metrics.undos.inc({ namespace, outcome: 'undone' });
  }

  private fail({ namespace, name, uid }: Pod, answer: string): void {
    const failures = (this.unfinished.get(uid)?.failures ?? 0) + 1;
    const retryAtMs = Date.now() + backoffMs(failures, 500, 10 * SECOND_MS);
    this.unfinished.set(uid, { state: answer, failures, retryAtMs });
    metrics.undos.inc({ namespace, outcome: 'failed' });
    this.warn(`${name} is still prepared for shutdown: it ${answer} to DELETE. Retrying.`);
  }

  private giveUp({ namespace, name }: Pod, answer: string): void {
    this.stuck.push(name);
    metrics.undos.inc({ namespace, outcome: 'refused' });
    const next = `It is marked with ${KEYS.undoRefused}; finish the downscale or restart the pod.`;
    this.warn(`${name} stays prepared for shutdown: it ${answer} to DELETE. ${next}`);
  }

  private warn(message: string): void {
    const subject = subjectOf(this.start.order.workload);
    void this.tools.events.record(subject, { type: 'Warning', reason: 'UndoFailed', message });
  }
}

export function undoActivities(tools: Tools): Pick<DownscaleActivities, 'settlePods'> {
  return {
    async settlePods({ why, ...start }) {
      const { workload, owner } = start.order;
      const undo = new Undo(tools, start);
      reportProgress(() => undo.describe());
      await lookUntil(
        tools,
        workload,
        () => undo.nextTryMs(),
        async () => (await undo.advance()) || undefined,
      );
      const { undone, stuck } = undo;
      if (undone.length > 0) {
        const message = `Undid the preparation of ${listOf(undone.toSorted())} by ${owner}, because ${why}.`;
        await tools.events.record(subjectOf(workload), {
          type: 'Normal',
          reason: 'Undone',
          message,
        });
      }
      return { undone, stuck };
    },
  };
}
