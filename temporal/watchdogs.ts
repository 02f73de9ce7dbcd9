import { ApplicationFailure } from '@temporalio/common';
import proto from '@temporalio/proto';
import { z } from 'zod';
import { watchdogWorkflowId } from '../rules/ids.ts';
import {
  type WatchdogInput,
  configureSignal,
  WATCHDOG_WORKFLOWS,
  stopSignal,
  type WatchdogWaits,
} from '../workflows/contract/watchdog.ts';
import { describeWorkflow, IS_RUNNING, listWorkflows, signalWorkflow } from './calls.ts';
import { type Caller, endIfStranded } from './stranded.ts';
import type { Temporal } from './connection.ts';
import { startWorkflow } from './start.ts';

const DETAILS = {
  probe:
    'While the API server is alive inside but cut off outside, its controllers are held at zero.',
  restarter: 'Once the Service is ready, its crash-looping dependants are deleted.',
};

const { PENDING_ACTIVITY_STATE_STARTED } = proto.temporal.api.enums.v1.PendingActivityState;
const WAITS: readonly string[] = [
  'awaitVerdict',
  'awaitPlan',
  'awaitService',
  'awaitCrashLoop',
] satisfies (keyof WatchdogWaits)[];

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
  const queue = `TaskQueue = ${JSON.stringify(temporal.taskQueue)}`;
  const query = `WorkflowType IN (${types.join(', ')}) AND ${queue} AND ${IS_RUNNING}`;
  const running = new Map<string, RunningWatchdog>();
  for (const { workflowId, memo } of await listWorkflows({ temporal }, query)) {
    const { data } = memoSchema.safeParse(memo);
    const isForeign = cluster !== undefined && (data?.cluster ?? cluster) !== cluster;
    if (data && !isForeign) running.set(workflowId, { ...data, workflowId });
  }
  return running;
}

/** Starts the workflow, or gives the running one its new configuration. */
export async function configureWatchdog(caller: Caller, input: WatchdogInput): Promise<void> {
  const { temporal } = caller;
  const { namespace, cluster, duty, digest } = input;
  const workflowId = watchdogWorkflowId(namespace, duty.name);
  await endIfStranded(caller, { workflowId, cluster });
  const role = duty.kind === 'probe' ? 'Probe' : 'Restarter of';
  const start = {
    type: WATCHDOG_WORKFLOWS[duty.kind],
    workflowId,
    args: [input],
    summary: `${role} ${duty.name} in ${namespace}`,
    staticDetails: `${DETAILS[duty.kind]} Send the signal \`pause\` to stop that, and \`resume\` to go on.`,
    attributes: { namespace },
    memo: { namespace, cluster, duty: duty.name, digest },
  };
  await startWorkflow(temporal, start, configureSignal, input);
}

export async function stopWatchdog(temporal: Temporal, workflowId: string): Promise<void> {
  await signalWorkflow({ temporal }, workflowId, stopSignal);
}

/** A long-running activity that a worker has started, and that its workflow has not cancelled. */
interface StartedWait {
  workflowId: string;
  runId: string;
  activityId: string;
  attempt: number;
  worker: string;
  /** Its last heartbeat, or its start. */
  heardAtMs: number;
}

function msOf(time?: proto.google.protobuf.ITimestamp | null): number {
  return Number(time?.seconds ?? 0) * 1e3 + (time?.nanos ?? 0) / 1e6;
}

export async function startedWaits(temporal: Temporal, workflowId: string): Promise<StartedWait[]> {
  const run = await describeWorkflow({ temporal }, workflowId);
  if (run?.status.name !== 'RUNNING') return [];
  return (run.raw.pendingActivities ?? [])
    .filter(({ state }) => state === PENDING_ACTIVITY_STATE_STARTED)
    .filter(({ activityType }) => WAITS.includes(activityType?.name ?? ''))
    .map(({ activityId, attempt, lastWorkerIdentity, lastStartedTime, lastHeartbeatTime }) => ({
      workflowId,
      runId: run.runId,
      activityId: activityId ?? '',
      attempt: attempt ?? 1,
      worker: lastWorkerIdentity ?? '',
      heardAtMs: Math.max(msOf(lastStartedTime), msOf(lastHeartbeatTime)),
    }));
}

/** Temporal then gives the wait to another worker. */
export async function failWait(temporal: Temporal, wait: StartedWait, why: string): Promise<void> {
  const { workflowId, runId, activityId } = wait;
  await temporal.before(undefined, () =>
    temporal.client.activity.fail(
      { workflowId, runId, activityId },
      ApplicationFailure.retryable(why),
    ),
  );
}
