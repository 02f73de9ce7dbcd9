import type { HoldOrder, HoldTarget } from '../rules/autoscale/hold.ts';
import { holdWorkflowId } from '../rules/ids.ts';
import { labelOf } from '../rules/autoscale/references.ts';
import { HOLD_WORKFLOW, holdSignal, releaseSignal } from '../workflows/contract/hold.ts';
import { type Caller, endIfStranded } from './stranded.ts';
import type { Temporal } from './connection.ts';
import { type Start, startWorkflow } from './start.ts';

const DETAILS =
  'Keeps a count that was set by hand until its time is up, then puts back what it changed. ' +
  'Send the signal `release` to end it sooner.';

function startOf(held: HoldTarget): Start {
  const { namespace, target, cluster } = held;
  const attributes = { namespace, workload: target.name };
  return {
    type: HOLD_WORKFLOW,
    attributes,
    workflowId: holdWorkflowId(held),
    workflowIdConflictPolicy: 'USE_EXISTING',
    args: [held],
    summary: `Hold on ${labelOf(target)} in ${namespace}`,
    staticDetails: DETAILS,
    memo: { ...attributes, cluster },
  };
}

/** Comes before an order, which would otherwise go to a workflow that nobody runs. */
export async function endStrandedHold(caller: Caller, held: HoldTarget): Promise<void> {
  await endIfStranded(caller, { workflowId: holdWorkflowId(held), cluster: held.cluster });
}

/** Gives a hold that is recorded in the cluster a workflow, unless it has one that a worker serves. */
export async function ensureHoldWorkflow(caller: Caller, held: HoldTarget): Promise<string> {
  await endStrandedHold(caller, held);
  return (await startWorkflow(caller.temporal, startOf(held))).workflowId;
}

export async function orderHold(
  temporal: Temporal,
  held: HoldTarget,
  order: HoldOrder,
): Promise<void> {
  await startWorkflow(temporal, startOf(held), holdSignal, order);
}

export async function orderRelease(temporal: Temporal, held: HoldTarget): Promise<void> {
  await startWorkflow(temporal, startOf(held), releaseSignal);
}
