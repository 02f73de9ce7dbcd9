import type { WorkflowHandle, WorkflowStartOptions } from '@temporalio/client';
import type { HoldOrder, HoldTarget } from '../rules/autoscale/hold.ts';
import { holdWorkflowId } from '../rules/ids.ts';
import { labelOf } from '../rules/autoscale/references.ts';
import { HOLD_WORKFLOW, holdSignal, releaseSignal } from '../workflows/contract/hold.ts';
import { type Caller, endIfStranded } from './stranded.ts';
import type { Temporal } from './connection.ts';
import { startWorkflow } from './start.ts';

const DETAILS =
  'Keeps a count that was set by hand until its time is up, then puts back what it changed. ' +
  'Send the signal `release` to end it sooner.';

function start(
  temporal: Temporal,
  held: HoldTarget,
  send: (options: WorkflowStartOptions) => Promise<WorkflowHandle>,
): Promise<WorkflowHandle> {
  const { namespace, target, cluster } = held;
  const attributes = { namespace, workload: target.name };
  const options = {
    workflowId: holdWorkflowId(held),
    workflowIdConflictPolicy: 'USE_EXISTING' as const,
    args: [held],
    summary: `Hold on ${labelOf(target)} in ${namespace}`,
    staticDetails: DETAILS,
    memo: { ...attributes, cluster },
  };
  return startWorkflow(temporal, { ...options, attributes }, send);
}

/** Comes before an order, which would otherwise go to a workflow that nobody runs. */
export async function endStrandedHold(caller: Caller, held: HoldTarget): Promise<void> {
  await endIfStranded(caller, { workflowId: holdWorkflowId(held), cluster: held.cluster });
}

/** Gives a hold that is recorded in the cluster a workflow, unless it has one that a worker serves. */
export async function ensureHoldWorkflow(
  caller: Caller,
  held: HoldTarget,
): Promise<WorkflowHandle> {
  await endStrandedHold(caller, held);
  const { temporal } = caller;
  const { workflow } = temporal.client;
  return start(temporal, held, (options) => workflow.start(HOLD_WORKFLOW, options));
}

export function orderHold(
  temporal: Temporal,
  held: HoldTarget,
  order: HoldOrder,
): Promise<WorkflowHandle> {
  const signal = { signal: holdSignal, signalArgs: [order] as [HoldOrder] };
  return start(temporal, held, (options) =>
    temporal.client.workflow.signalWithStart(HOLD_WORKFLOW, { ...options, ...signal }),
  );
}

export function orderRelease(temporal: Temporal, held: HoldTarget): Promise<WorkflowHandle> {
  return start(temporal, held, (options) =>
    temporal.client.workflow.signalWithStart(HOLD_WORKFLOW, { ...options, signal: releaseSignal }),
  );
}
