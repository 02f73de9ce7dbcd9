import { changeRecords } from '../activities/records.ts';
import type { WorkerContext } from '../activities/context.ts';
import type { Snapshot, Zone } from '../rules/snapshot.ts';
import { MINUTE_MS } from '../rules/time.ts';
import { changedVolumes, volumeOf } from '../rules/volumes.ts';
import type { Workload } from '../rules/workload.ts';
import { unusedOrdinals } from '../rules/zone.ts';
import type { ZoneJobs } from './zone-jobs.ts';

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
  ) {}

  apply({ group, zones }: Snapshot): void {
    for (const zone of zones.filter(({ workload }) => workload.claimTemplates.length > 0)) {
      const { uid } = zone.workload;
      this.trackUsed(zone);
      const waiting = unstartedPodsKey(zone);
      if (waiting === '') this.checked.delete(uid);
      const isDue = this.used.has(uid) || waiting !== (this.checked.get(uid) ?? '');
      this.jobs.offer(group, uid, isDue ? () => this.record(zone.workload, waiting) : undefined);
    }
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

/** Changes when a claim may have been bound: when its pod gets a node, and each minute before. */
function unstartedPodsKey({ workload, pods }: Zone): string {
  const minute = Math.floor(Date.now() / MINUTE_MS);
  return pods
    .filter(({ hasRun, ordinal }) => !hasRun && volumeOf(workload, ordinal).emptyAtMs === undefined)
    .map(({ uid, node }) => `${uid} ${node ?? minute}`)
    .sort()
    .join();
}
