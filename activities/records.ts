import { hasStatus } from '../kube/client.ts';
import { untilNoConflict } from '../kube/conflicts.ts';
import { annotationsOf } from '../kube/records.ts';
import { workloadPath } from '../kube/workload.ts';
import { writeTracker } from '../kube/zone-tracker.ts';
import type { Records } from '../rules/memory.ts';
import { messageOf } from '../rules/text.ts';
import type { Workload, WorkloadRef } from '../rules/workload.ts';
import type { WorkerContext } from './context.ts';

/** Does nothing where the workload has been deleted or replaced. */
export async function annotate(
  { kube, reader }: WorkerContext,
  workload: WorkloadRef,
  annotations: Record<string, string | null>,
  resourceVersion?: string,
): Promise<void> {
  try {
    const metadata = { uid: workload.uid, resourceVersion, annotations };
    await kube.patch(workloadPath(workload), { metadata });
  } catch (error) {
    const isGone =
      hasStatus(error, 404, 409, 422) && (await reader.workload(workload))?.uid !== workload.uid;
    if (!isGone) throw error;
  }
}

/** The lists have several writers, so a change to one fails with 409 if `seen` is out of date. */
export async function writeRecords(
  context: WorkerContext,
  seen: Workload,
  records: Records,
): Promise<void> {
  const { lastDownscaleMs, volumes, uncleanExits } = records;
  const annotations = annotationsOf(records);
  if (Object.keys(annotations).length === 0) return;
  try {
    // Write the tracker first, since a retry skips both once the annotation is there.
    if (lastDownscaleMs !== undefined) {
      await writeTracker(context.kube, context.settings.zoneTracker, seen, lastDownscaleMs);
    }
    await annotate(context, seen, annotations, (volumes ?? uncleanExits) && seen.resourceVersion);
  } catch (error) {
    if (hasStatus(error, 409)) throw error;
    const what =
      lastDownscaleMs === undefined
        ? 'what became of its volumes'
        : 'its shrink, so the other zones wait';
    const message = `Cannot record ${what}: ${messageOf(error)}`;
    void context.events.warning(seen, 'StampFailed', message);
    throw error;
  }
}

/** Writes the records that `change` returns. Pass a fresh `read` to save the first GET. */
export function changeRecords(
  context: WorkerContext,
  workload: WorkloadRef,
  change: (live: Workload) => Records,
  read?: Workload,
): Promise<void> {
  let unused = read;
  return untilNoConflict(async () => {
    const live = unused ?? (await context.reader.workload(workload));
    unused = undefined;
    if (live?.uid === workload.uid) await writeRecords(context, live, change(live));
  });
}
