import { hasStatus } from '../kube/client.ts';
import { subjectOf, workloadPath } from '../kube/workload.ts';
import { writeTracker } from '../kube/zone-tracker.ts';
import { KEYS } from '../rules/keys.ts';
import { messageOf } from '../rules/text.ts';
import type { WorkloadRef } from '../rules/workload.ts';
import type { Tools } from './tools.ts';

/** Does nothing where the workload has been deleted or replaced. */
export async function annotate(
  { kube, reader }: Tools,
  workload: WorkloadRef,
  annotations: Record<string, string>,
): Promise<void> {
  try {
    await kube.patch(workloadPath(workload), { metadata: { uid: workload.uid, annotations } });
  } catch (error) {
    const isGone =
      hasStatus(error, 404, 409, 422) && (await reader.workload(workload))?.uid !== workload.uid;
    if (!isGone) throw error;
  }
}

/** With milliseconds, so that a cooldown counted from it never ends early. */
export async function writeStamp(tools: Tools, workload: WorkloadRef, atMs: number): Promise<void> {
  try {
    // The tracker first, because a retry takes the annotation to mean that all is written.
    await writeTracker(tools.kube, tools.settings.zoneTracker, workload, atMs);
    await annotate(tools, workload, { [KEYS.stamp]: new Date(atMs).toISOString() });
  } catch (error) {
    const message = `Cannot record its shrink, so the other zones wait: ${messageOf(error)}`;
    const event = { type: 'Warning', reason: 'StampFailed', message } as const;
    void tools.events.record(subjectOf(workload), event);
    throw error;
  }
}
