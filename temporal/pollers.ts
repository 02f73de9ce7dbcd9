import { QueryNotRegisteredError } from '@temporalio/client';
import proto from '@temporalio/proto';
import { SECOND_MS } from '../rules/time.ts';
import { childStatusQuery } from '../workflows/contract/messages.ts';
import { queryWorkflow } from './calls.ts';
import { CALL_TIMEOUT_MS, type Temporal } from './connection.ts';

const WORKFLOW_QUEUE = proto.temporal.api.enums.v1.TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW;

// Temporal repeats a lost workflow task only after this long, and a query waits behind it.
const WORKFLOW_TASK_TIMEOUT_MS = 10 * SECOND_MS;

/** When each worker last polled. Temporal goes on listing one for minutes after it has died. */
export async function pollTimesMs(
  temporal: Temporal,
  taskQueue: string,
  timeoutMs: number,
): Promise<number[]> {
  const { pollers } = await temporal.before(Date.now() + timeoutMs, () =>
    temporal.client.workflowService.describeTaskQueue({
      namespace: temporal.target.namespace,
      taskQueue: { name: taskQueue },
      taskQueueType: WORKFLOW_QUEUE,
    }),
  );
  return pollers.map(
    ({ lastAccessTime: time }) => Number(time?.seconds ?? 0) * SECOND_MS + (time?.nanos ?? 0) / 1e6,
  );
}

/** Whether a worker is alive now, which only its answer to a query can show. */
export async function hasLiveWorker(
  temporal: Temporal,
  { workflowId, taskQueue }: { workflowId: string; taskQueue: string },
  timeoutMs = CALL_TIMEOUT_MS,
): Promise<boolean> {
  const before = await pollTimesMs(temporal, taskQueue, timeoutMs);
  if (before.length === 0) return false;
  const handle = temporal.client.workflow.getHandle(workflowId);
  const deadlineMs = Date.now() + WORKFLOW_TASK_TIMEOUT_MS + timeoutMs;
  try {
    await temporal.before(deadlineMs, () => queryWorkflow(handle, childStatusQuery));
    return true;
  } catch (error) {
    if (error instanceof QueryNotRegisteredError) return true;
    // A worker that cannot run this workflow fails the query, but then polls again.
    const after = await pollTimesMs(temporal, taskQueue, timeoutMs);
    return Math.max(0, ...after) > Math.max(...before);
  }
}
