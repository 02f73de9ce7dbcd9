import type { WorkflowExecutionInfo } from '@temporalio/client';
import type { HoldTarget } from '../../rules/autoscale/hold.ts';
import { messageOf } from '../../rules/text.ts';
import { UserError } from '../../runtime/errors.ts';
import { endStrandedHold, ensureHoldWorkflow } from '../../temporal/holds.ts';
import { createLog } from '../../runtime/log.ts';
import { hasLiveWorker, pollTimesMs } from '../../temporal/pollers.ts';
import { type ConnectionSettings, defaultTaskQueue } from '../../runtime/settings.ts';
import { type Caller, unlessEnded } from '../../temporal/stranded.ts';
import { CALL_TIMEOUT_MS, Temporal } from '../../temporal/connection.ts';
import { SEARCH_ATTRIBUTES } from '../../workflows/contract/visibility.ts';

const MOST_LISTED = 20;

/** Connects with the task queue of a live worker that watches the namespace, maybe among others. */
export async function connectToWorker(
  settings: ConnectionSettings,
  held: HoldTarget,
): Promise<Temporal> {
  const log = createLog('error');
  for await (const taskQueue of candidates(settings, held.namespace)) {
    const temporal = new Temporal({ ...settings, taskQueue }, log);
    try {
      if (await isServed({ temporal, log }, held)) {
        await endStrandedHold({ temporal, log }, held);
        return temporal;
      }
    } catch (error) {
      await temporal.close();
      throw new UserError(
        `Cannot reach Temporal at ${temporal.target.address}: ${messageOf(error)}`,
      );
    }
    await temporal.close();
  }
  const remedy = 'Start one, or name its queue with --task-queue.';
  throw new UserError(`No worker was found for namespace ${held.namespace}. ${remedy}`);
}

async function* candidates(
  settings: ConnectionSettings,
  namespace: string,
): AsyncGenerator<string> {
  yield settings.taskQueue;
  const wasChosen = settings.taskQueue !== defaultTaskQueue([namespace]);
  if (wasChosen) return;
  const scout = new Temporal(settings, createLog('error'));
  const inNamespace = `${SEARCH_ATTRIBUTES.namespace.name} = ${JSON.stringify(namespace)}`;
  // The search attribute need not be registered.
  const running = await someRunning(scout, inNamespace).catch(() => []);
  await scout.close();
  const others = new Set([...running.map(({ taskQueue }) => taskQueue), defaultTaskQueue('all')]);
  others.delete(settings.taskQueue);
  yield* others;
}

/** Temporal lists a dead worker for minutes, so a workflow on the queue has to answer. */
async function isServed(caller: Caller, held: HoldTarget): Promise<boolean> {
  const { temporal } = caller;
  const { taskQueue } = temporal;
  if ((await pollTimesMs(temporal, taskQueue, CALL_TIMEOUT_MS)).length === 0) return false;
  const [running] = await someRunning(temporal, `TaskQueue = ${JSON.stringify(taskQueue)}`);
  if (running) return hasLiveWorker(temporal, running, CALL_TIMEOUT_MS);

  // With none to ask, the hold's own is started. Where no hold stands, it ends at once.
  const handle = await ensureHoldWorkflow(caller, held);
  const { workflowId } = handle;
  if (await hasLiveWorker(temporal, { workflowId, taskQueue }, CALL_TIMEOUT_MS)) return true;
  await temporal
    .before(Date.now() + CALL_TIMEOUT_MS, () => handle.terminate('No worker answered'))
    .catch(unlessEnded);
  return false;
}

function someRunning(temporal: Temporal, condition: string): Promise<WorkflowExecutionInfo[]> {
  const query = `${condition} AND ExecutionStatus = "Running"`;
  return temporal.before(Date.now() + CALL_TIMEOUT_MS, async () => {
    const found: WorkflowExecutionInfo[] = [];
    for await (const workflow of temporal.client.workflow.list({ query, pageSize: MOST_LISTED })) {
      if (found.push(workflow) === MOST_LISTED) break;
    }
    return found;
  });
}
