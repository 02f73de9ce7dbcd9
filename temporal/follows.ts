import { growthWorkflowId } from '../rules/ids.ts';
import { SECOND_MS } from '../rules/time.ts';
import { zoneName } from '../rules/workload.ts';
import { type GrowthRecord, WORKFLOW_TYPES } from '../workflows/contract/starts.ts';
import type { Temporal } from './connection.ts';
import { startWorkflow } from './start.ts';

const TIMEOUT_MS = 5 * SECOND_MS;

/** Gives a growth that has already happened its history. */
export async function recordGrowth(temporal: Temporal, record: GrowthRecord): Promise<void> {
  const { group, from, to, source: askedBy } = record;
  const workload = zoneName(record.workload);
  const attributes = { namespace: group.namespace, group: group.name, workload };
  const summary = `${workload} follows up from ${from} to ${to}`;
  await startWorkflow(temporal, {
    type: WORKFLOW_TYPES.follow,
    workflowId: growthWorkflowId(record.workload, Date.now()),
    args: [record],
    memo: { ...attributes, askedBy, summary },
    deadlineMs: Date.now() + TIMEOUT_MS,
    summary,
    attributes,
  });
}
