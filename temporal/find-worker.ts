import type { HoldTarget } from '../rules/autoscale/hold.ts';
import { messageOf } from '../rules/text.ts';
import { UserError } from '../runtime/errors.ts';
import { createLog } from '../runtime/log.ts';
import { type ConnectionSettings, defaultTaskQueue } from '../runtime/settings.ts';
import { SEARCH_ATTRIBUTES } from '../workflows/contract/visibility.ts';
import { IS_RUNNING, listWorkflows, terminateWorkflow, type WorkflowInfo } from './calls.ts';
import { CALL_TIMEOUT_MS, Temporal } from './connection.ts';
import { endStrandedHold, ensureHoldWorkflow } from './holds.ts';
import { hasLiveWorker, pollTimesMs } from './pollers.ts';
import type { Caller } from './stranded.ts';

const SAMPLE = { limit: 20, pageSize: 20 };

/** Connects with the task queue of a live worker that watches the namespace, maybe among others. */
export async function connectToWorker(
  settings: ConnectionSettings,
  held: HoldTarget,
): Promise<Temporal> {
  const log = createLog('error');
  for await (const taskQueue of likelyQueues(settings, held.namespace)) {
    const temporal = new Temporal({ ...settings, taskQueue }, log);
    try {
      if (await isServed({ temporal, log }, held)) {
        await endStrandedHold({ temporal, log }, held);
        return temporal;
      }
    } catch (error) {
      await temporal.close();
      const { address } = temporal.target;
      throw new UserError(`Cannot reach Temporal at ${address}: ${messageOf(error)}`);
    }
    await temporal.close();
  }
  const remedy = 'Start one, or name its queue with --task-queue.';
  throw new UserError(`No worker was found for namespace ${held.namespace}. ${remedy}`);
}

async function* likelyQueues(
  settings: ConnectionSettings,
  namespace: string,
): AsyncGenerator<string> {
  yield settings.taskQueue;
  const wasChosen = settings.taskQueue !== defaultTaskQueue([namespace]);
  if (wasChosen) return;
  const temporal = new Temporal(settings, createLog('error'));
  // This fails if the search attribute is not registered.
  const running = await sample(temporal, SEARCH_ATTRIBUTES.namespace.name, namespace).catch(
    () => [],
  );
  await temporal.close();
  const others = new Set([...running.map(({ taskQueue }) => taskQueue), defaultTaskQueue('all')]);
  others.delete(settings.taskQueue);
  yield* others;
}

/** Temporal lists a dead worker for minutes, so a workflow on the queue has to answer. */
async function isServed(caller: Caller, held: HoldTarget): Promise<boolean> {
  const { temporal } = caller;
  const { taskQueue } = temporal;
  if ((await pollTimesMs(temporal, taskQueue, CALL_TIMEOUT_MS)).length === 0) return false;
  const [running] = await sample(temporal, 'TaskQueue', taskQueue);
  if (running) return hasLiveWorker(temporal, running);

  // With no workflow to ask, start the hold's own. It ends at once if nothing is held.
  const workflowId = await ensureHoldWorkflow(caller, held);
  if (await hasLiveWorker(temporal, { workflowId, taskQueue })) return true;
  await terminateWorkflow({ temporal }, workflowId, 'No worker answered');
  return false;
}

/** Lists a few of the running workflows whose attribute has this value. */
function sample(temporal: Temporal, attribute: string, value: string): Promise<WorkflowInfo[]> {
  const query = `${attribute} = ${JSON.stringify(value)} AND ${IS_RUNNING}`;
  return listWorkflows({ temporal }, query, SAMPLE);
}
