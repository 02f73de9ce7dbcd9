import { SECOND_MS } from '../../rules/time.ts';
import { messageOf, UserError } from '../../runtime/errors.ts';
import { createLog } from '../../runtime/log.ts';
import { type ConnectionSettings, defaultTaskQueue } from '../../runtime/settings.ts';
import { Temporal } from '../../runtime/temporal.ts';
import { SEARCH_ATTRIBUTES } from '../../workflows/contract/visibility.ts';

const TIMEOUT_MS = 10 * SECOND_MS;

/** Connects with the task queue of a worker that watches the namespace, maybe among others. */
export async function connectToWorker(
  settings: ConnectionSettings,
  namespace: string,
): Promise<Temporal> {
  const log = createLog('error');
  const scout = new Temporal(settings, log);
  const taskQueue = await scout
    .before(Date.now() + TIMEOUT_MS, () => servedQueue(scout, namespace))
    .catch((error: unknown) => {
      throw new UserError(`Cannot reach Temporal at ${scout.target.address}: ${messageOf(error)}`);
    })
    .finally(() => scout.close());
  if (taskQueue !== undefined) return new Temporal({ ...settings, taskQueue }, log);
  const remedy = 'Start one, or name its queue with --task-queue.';
  throw new UserError(`No worker was found for namespace ${namespace}. ${remedy}`);
}

async function servedQueue(temporal: Temporal, namespace: string): Promise<string | undefined> {
  if (await hasWorker(temporal, temporal.taskQueue)) return temporal.taskQueue;
  const wasChosen = temporal.taskQueue !== defaultTaskQueue([namespace]);
  if (wasChosen) return undefined;
  for (const queue of [await queueInUse(temporal, namespace), defaultTaskQueue('all')]) {
    if (queue !== undefined && (await hasWorker(temporal, queue))) return queue;
  }
  return undefined;
}

async function queueInUse({ client }: Temporal, namespace: string): Promise<string | undefined> {
  const inNamespace = `${SEARCH_ATTRIBUTES.namespace.name} = ${JSON.stringify(namespace)}`;
  const query = `${inNamespace} AND ExecutionStatus = "Running"`;
  try {
    for await (const { taskQueue } of client.workflow.list({ query, pageSize: 1 })) {
      return taskQueue;
    }
  } catch {
    // The search attribute need not be registered.
  }
  return undefined;
}

async function hasWorker({ client, target }: Temporal, name: string): Promise<boolean> {
  const { pollers } = await client.workflowService.describeTaskQueue({
    namespace: target.namespace,
    taskQueue: { name },
  });
  return pollers.length > 0;
}
