import { changeRecords } from '../activities/records.ts';
import type { WorkerContext } from '../activities/context.ts';
import type { GroupId, Pod, Snapshot, Zone } from '../rules/snapshot.ts';
import { MINUTE_MS, SECOND_MS } from '../rules/time.ts';
import { changedVolumes, volumeOf } from '../rules/volumes.ts';
import type { Workload } from '../rules/workload.ts';
import { unusedOrdinals } from '../rules/zone.ts';
import type { ZoneJobs } from './zone-jobs.ts';

// A pod that starts this soon needs no record, and writing one would hold up the growth that made it.
const TIME_TO_START_MS = 2 * SECOND_MS;

/**
 * Keeps the record of which volumes hold no data. It works from the watch, because the webhook
 * relies on that record while Temporal is down.
 */
export class EmptyVolumes {
  /** By workload UID: ordinals on which a pod was seen to run, until their records are cleared. */
  private readonly used = new Map<string, Set<number>>();
  /** By workload UID: the pods that have not run, as they were when their claims were last read. */
  private readonly checked = new Map<string, string>();

  constructor(
    private readonly context: WorkerContext,
    private readonly jobs: ZoneJobs,
    private readonly lookAgain: (group: GroupId, afterMs: number) => void,
  ) {}

  apply({ group, zones }: Snapshot): void {
    for (const zone of zones.filter(({ workload }) => workload.claimTemplates.length > 0)) {
      const { uid } = zone.workload;
      this.trackUsed(zone);
      const waiting = this.slowPodsKey(group, zone);
      if (waiting === '') this.checked.delete(uid);
      const isDue = this.used.has(uid) || waiting !== (this.checked.get(uid) ?? '');
      this.jobs.offer(group, uid, isDue ? () => this.record(zone.workload, waiting) : undefined);
    }
  }

  /** Changes when a claim may have been bound: when its pod gets a node, and each minute before. */
  private slowPodsKey(group: GroupId, zone: Zone): string {
    const nowMs = this.context.now();
    const keys = [];
    for (const { uid, node, createdAtMs } of unrecordedPods(zone)) {
      const leftMs = createdAtMs + TIME_TO_START_MS - nowMs;
      if (leftMs > 0) this.lookAgain(group, leftMs);
      else keys.push(`${uid} ${node ?? Math.floor(nowMs / MINUTE_MS)}`);
    }
    return keys.sort().join();
  }

  private trackUsed({ workload, pods }: Zone): void {
    for (const { ordinal, hasRun } of pods) {
      if (ordinal === undefined || !hasRun) continue;
      if (volumeOf(workload, ordinal).emptyAtMs === undefined) continue;
      this.used.set(workload.uid, (this.used.get(workload.uid) ?? new Set<number>()).add(ordinal));
    }
  }

  private async record(workload: Workload, waiting: string): Promise<boolean> {
    const { context } = this;
    const used = [...(this.used.get(workload.uid) ?? [])];
    const emptyAtMs = context.now();
    const zone = waiting === '' ? undefined : await context.reader.zone(workload);
    await changeRecords(context, workload, (live) => {
      const unused = (zone ? unusedOrdinals(zone) : []).filter(
        (ordinal) => volumeOf(live, ordinal).emptyAtMs === undefined,
      );
      return {
        volumes: changedVolumes(live, [unused, { emptyAtMs }], [used, { emptyAtMs: undefined }]),
      };
    });
    if (waiting !== '') this.checked.set(workload.uid, waiting);
    const left = this.used.get(workload.uid);
    for (const ordinal of used) left?.delete(ordinal);
    if (left?.size === 0) this.used.delete(workload.uid);
    return true;
  }
}

function unrecordedPods({ workload, pods }: Zone): Pod[] {
  return pods.filter(
    ({ hasRun, ordinal }) => !hasRun && volumeOf(workload, ordinal).emptyAtMs === undefined,
  );
}
