import { reactivate } from '../activities/retirement.ts';
import type { WorkerContext } from '../activities/context.ts';
import { valueOr } from '../rules/parsed.ts';
import type { Snapshot } from '../rules/snapshot.ts';

/** Reactivates pods that a lost workflow, or the operator before us, left retiring. */
export async function sweep(context: WorkerContext, { group, zones }: Snapshot): Promise<void> {
  for (const { name, workload } of zones) {
    const delay = valueOr(workload.settings.delay, undefined);
    if (!delay) continue;
    const retired = { endpoint: delay.endpoint, ordinals: workload.range };
    const { answers } = await reactivate(context, group, workload, retired);
    const fields = { namespace: group.namespace, zone: name, answers };
    context.log.debug(fields, 'Swept for pods left retiring');
  }
}
