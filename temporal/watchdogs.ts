import { z } from 'zod';
import { summaryText } from '../rules/text.ts';
import { watchdogWorkflowId } from '../rules/ids.ts';
import {
  type WatchdogInput,
  configureSignal,
  WATCHDOG_WORKFLOWS,
  stopSignal,
} from '../workflows/contract/watchdog.ts';
import { unlessEnded } from './calls.ts';
import { type Caller, endIfStranded } from './stranded.ts';
import { CALL_TIMEOUT_MS, type Temporal } from './connection.ts';

const DETAILS = {
  probe:
    'While the API server is alive inside but cut off outside, its controllers are held at zero.',
  restarter: 'Once the Service is ready, its crash-looping dependants are deleted.',
};

const memoSchema = z.object({
  namespace: z.string(),
  duty: z.string(),
  digest: z.string(),
  cluster: z.string().optional(),
});

export type RunningWatchdog = z.infer<typeof memoSchema> & { workflowId: string };

/** The running probes and restarters of a cluster, by workflow ID. The list may lag a little. */
export async function runningWatchdogs(
  temporal: Temporal,
  cluster: string | undefined,
): Promise<Map<string, RunningWatchdog>> {
  const types = Object.values(WATCHDOG_WORKFLOWS).map((type) => `"${type}"`);
  const query = [
    `WorkflowType IN (${types.join(', ')})`,
    `TaskQueue = ${JSON.stringify(temporal.taskQueue)}`,
    'ExecutionStatus = "Running"',
  ].join(' AND ');
  const running = new Map<string, RunningWatchdog>();
  await temporal.before(Date.now() + CALL_TIMEOUT_MS, async () => {
    for await (const { workflowId, memo } of temporal.client.workflow.list({ query })) {
      const { data } = memoSchema.safeParse(memo);
      const isForeign = cluster !== undefined && (data?.cluster ?? cluster) !== cluster;
      if (data && !isForeign) running.set(workflowId, { ...data, workflowId });
    }
  });
  return running;
}

/** Starts the workflow, or gives the running one its new configuration. */
export async function configureWatchdog(caller: Caller, input: WatchdogInput): Promise<void> {
  const { temporal } = caller;
  const { namespace, cluster, duty, digest } = input;
  const workflowId = watchdogWorkflowId(namespace, duty.name);
  await endIfStranded(caller, { workflowId, cluster });
  const role = duty.kind === 'probe' ? 'Probe' : 'Restarter of';
  await temporal.indexed({ namespace }, (typedSearchAttributes) =>
    temporal.before(Date.now() + CALL_TIMEOUT_MS, () =>
      temporal.client.workflow.signalWithStart(WATCHDOG_WORKFLOWS[duty.kind], {
        workflowId,
        taskQueue: temporal.taskQueue,
        args: [input],
        signal: configureSignal,
        signalArgs: [input],
        staticSummary: summaryText(`${role} ${duty.name} in ${namespace}`),
        staticDetails: `${DETAILS[duty.kind]} Send the signal \`pause\` to stop that, and \`resume\` to go on.`,
        memo: { namespace, cluster, duty: duty.name, digest },
        typedSearchAttributes,
      }),
    ),
  );
}

export async function stopWatchdog(temporal: Temporal, workflowId: string): Promise<void> {
  const handle = temporal.client.workflow.getHandle(workflowId);
  await temporal
    .before(Date.now() + CALL_TIMEOUT_MS, () => handle.signal(stopSignal))
    .catch(unlessEnded);
}
