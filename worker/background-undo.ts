import pLimit from 'p-limit';
import { changePreparationRecord } from '../activities/preparation-records.ts';
import {
  callPod,
  describeReply,
  isFinalRefusal,
  isSuccess,
  PARALLEL_CALLS,
  QUICK_CALL_MS,
} from '../activities/pod-http.ts';
import { changeRecords } from '../activities/records.ts';
import { reactivate } from '../activities/retirement.ts';
import type { WorkerContext } from '../activities/context.ts';
import { marksAfterUndo } from '../activities/undo.ts';
import { KEYS } from '../rules/keys.ts';
import { valueOr } from '../rules/parsed.ts';
import { hasExited } from '../rules/pod.ts';
import type { GroupId, Pod, Snapshot, Zone } from '../rules/snapshot.ts';
import { isRetiring } from '../rules/target.ts';
import { listOf } from '../rules/text.ts';
import { changedVolumes, volumeOf } from '../rules/volumes.ts';
import {
  type Endpoint,
  inRange,
  preparationOf,
  type VolumeState,
  type Workload,
} from '../rules/workload.ts';
import { isStateful } from '../rules/zone.ts';
import { metrics } from '../runtime/metrics.ts';
import type { ZoneJobs } from './zone-jobs.ts';

/** The pods that no downscale is handling, and that stay. */
function stayingPods(zone: Zone): Pod[] {
  return zone.pods
    .filter((pod) => !pod.preparationRecord && !pod.terminating && !hasExited(pod))
    .filter(({ ordinal }) => !isStateful(zone) || inRange(zone.workload.range, ordinal));
}

/** Where to send DELETE, if the pod or an earlier pod on its volume is still prepared. */
function undoEndpoint(workload: Workload, pod: Pod): Endpoint | undefined {
  const preparation = preparationOf(workload);
  if (preparation?.undo === 'restart') return undefined;
  if (pod.undoPending) return pod.undoPending.endpoint;
  const isBack = pod.readySinceMs !== undefined && pod.undoRefused === undefined;
  return isBack && volumeOf(workload, pod.ordinal).prepared ? preparation?.endpoint : undefined;
}

/** A worker died or lost the API server during its DELETE, and another's has ended the undo. */
function hasSpentDeadline(workload: Workload, pod: Pod): boolean {
  const isIdle = !pod.preparationRecord && !pod.unreadableKey && !undoEndpoint(workload, pod);
  return isIdle && (pod.undoCallUntilMs ?? Infinity) < Date.now();
}

/** Sends the DELETEs that no workflow waits for. They block nothing, and need no Temporal. */
export class BackgroundUndo {
  constructor(
    private readonly context: WorkerContext,
    private readonly jobs: ZoneJobs,
  ) {}

  apply(snapshot: Snapshot): void {
    const { group } = snapshot;
    for (const zone of snapshot.zones) {
      const { workload } = zone;
      const staying = stayingPods(zone);
      const prepared = staying.filter((pod) => undoEndpoint(workload, pod));
      const retired = staying.filter(
        ({ ordinal = -1, readySinceMs }) =>
          readySinceMs !== undefined &&
          volumeOf(workload, ordinal).retired &&
          !isRetiring(snapshot, ordinal, Date.now()),
      );
      const spent = staying.filter((pod) => hasSpentDeadline(workload, pod));
      // Separate jobs, so that a pod which never answers does not delay those that come back.
      const pending = prepared.filter(({ undoPending }) => undoPending);
      const back = prepared.filter(({ undoPending }) => !undoPending);
      const offer = (kind: string, pods: Pod[], job: () => Promise<boolean>): void =>
        this.jobs.offer(group, `${workload.uid} ${kind}`, pods.length > 0 ? job : undefined);
      offer('pending', pending, () => this.undoAll(workload, pending));
      offer('back', back, () => this.undoAll(workload, back));
      offer('retired', retired, () => this.reactivateAll(group, workload, retired));
      offer('spent', spent, () => this.removeDeadlines(workload, spent));
    }
  }

  private async removeDeadlines(workload: Workload, pods: readonly Pod[]): Promise<boolean> {
    const removal = { record: null, annotations: { [KEYS.undoCallUntil]: null } };
    for (const seen of pods) {
      await changePreparationRecord(this.context.kube, seen, (pod) =>
        hasSpentDeadline(workload, pod) ? removal : undefined,
      );
    }
    return true;
  }

  private async undoAll(cached: Workload, pods: readonly Pod[]): Promise<boolean> {
    // Read live, since a lagging watch would have the same DELETEs sent repeatedly.
    const workload = await this.context.reader.workload(cached);
    if (workload?.uid !== cached.uid) return false;
    const results = await pLimit(PARALLEL_CALLS).map(pods, (pod) => this.undo(workload, pod));
    const done = pods.filter((_, index) => results[index]);
    await this.clear(workload, done, { prepared: undefined });
    return done.length === pods.length;
  }

  private async undo(workload: Workload, seen: Pod): Promise<boolean> {
    const { kube, worker } = this.context;
    const endpoint = undoEndpoint(workload, seen);
    const deadlineMs = Date.now() + QUICK_CALL_MS;
    // A downscale sends no POST while this annotation is set, so the two calls cannot race.
    const claimed = await changePreparationRecord(kube, seen, (pod) => {
      const isTaken =
        pod.preparationRecord ?? pod.unreadableKey ?? (pod.undoCallUntilMs ?? 0) > Date.now();
      if (isTaken || !undoEndpoint(workload, pod)) return undefined;
      return { record: null, annotations: { [KEYS.undoCallUntil]: String(deadlineMs) } };
    });
    if (!claimed || !endpoint) return false;

    const call = { method: 'DELETE', workload, ...claimed, endpoint, deadlineMs } as const;
    const reply = await callPod(call, worker.pods);
    const answer = describeReply(reply);
    const isOver = isSuccess(reply) || isFinalRefusal(reply);
    await changePreparationRecord(kube, claimed.pod, (pod) => {
      if (pod.undoCallUntilMs !== deadlineMs) return undefined;
      // An application without a DELETE has no mark on its volume either.
      const hasOwnMark = isSuccess(reply) || pod.undoPending !== undefined;
      const hasCounters = preparationOf(workload)?.failureMetrics !== undefined;
      const annotations = {
        ...(reply.kind !== 'unanswered' && { [KEYS.undoCallUntil]: null }),
        ...(isOver && hasOwnMark && marksAfterUndo(reply, hasCounters)),
        ...(!isOver && { [KEYS.undoPending]: JSON.stringify({ endpoint, answer }) }),
      };
      return { record: pod.preparationRecord ?? null, annotations };
    });

    if (isFinalRefusal(reply) && !seen.undoPending) return true;
    const outcome = isSuccess(reply) ? 'undone' : isOver ? 'refused' : 'failed';
    metrics.undos.inc({ namespace: seen.namespace, outcome });
    if (isSuccess(reply)) {
      const whose = seen.undoPending
        ? 'its preparation'
        : 'the preparation that an earlier pod left on its volume';
      const message = `${seen.name} has acknowledged the undo of ${whose}.`;
      void this.context.events.normal(workload, 'Undone', message);
    }
    return isOver;
  }

  private async reactivateAll(group: GroupId, workload: Workload, pods: Pod[]): Promise<boolean> {
    const delay = valueOr(workload.settings.delay, undefined);
    let done = pods;
    if (delay) {
      const numbers = pods.flatMap(({ ordinal }) => ordinal ?? []);
      const first = Math.min(...numbers);
      const ordinals = { first, count: Math.max(...numbers) + 1 - first };
      const retired = { endpoint: delay.endpoint, ordinals };
      const { answers, pending, obstacle } = await reactivate(
        this.context,
        group,
        workload,
        retired,
      );
      const asked = new Set(Object.values(answers).flat());
      done = pods.filter(({ name }) => asked.has(name) && !pending.includes(name));
      if (obstacle !== undefined) {
        const message = `${listOf(pending)} came back and cannot be reactivated yet: ${obstacle}.`;
        void this.context.events.warning(workload, 'UndoFailed', message);
      }
    }
    await this.clear(workload, done, { retired: undefined });
    return done.length === pods.length;
  }

  private async clear(workload: Workload, pods: Pod[], change: VolumeState): Promise<void> {
    const ordinals = pods.flatMap(({ ordinal }) => ordinal ?? []);
    if (!changedVolumes(workload, [ordinals, change])) return;
    await changeRecords(this.context, workload, (live) => {
      // An ordinal that has left again meanwhile has a new mark.
      const staying = ordinals.filter((ordinal) => inRange(live.range, ordinal));
      return { volumes: changedVolumes(live, [staying, change]) };
    });
  }
}
