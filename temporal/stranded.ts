import { SECOND_MS } from '../rules/time.ts';
import type { Log } from '../runtime/log.ts';
import { describeWorkflow, unlessEnded } from './calls.ts';
import { hasLiveWorker } from './pollers.ts';
import { CALL_TIMEOUT_MS, type Temporal } from './connection.ts';

// Finding that a queue has no worker takes a whole timeout. Its other workflows reuse the result.
const UNSERVED_CACHE_MS = 30 * SECOND_MS;

const unservedUntilMs = new Map<string, number>();

export interface Caller {
  temporal: Temporal;
  log: Log;
}

export interface StrandedCheck {
  workflowId: string;
  /** Our cluster. The workflow of another cluster is left alone. */
  cluster: string | undefined;
  /** Also leaves it alone where only one side knows its cluster. */
  needsSameCluster?: boolean;
  /** Workflows that end with it, beside the children that it waits for. */
  companions?: readonly string[];
}

/**
 * A workflow that does not answer on another task queue was left there by a change of the watched
 * namespaces. Once it is ended, its successor on our queue starts from what the cluster records.
 */
export async function endIfStranded(
  { temporal, log }: Caller,
  check: StrandedCheck,
): Promise<boolean> {
  const { workflowId, cluster, needsSameCluster, companions = [] } = check;
  const { workflow } = temporal.client;
  const run = await describeWorkflow({ temporal }, workflowId);
  if (run?.status.name !== 'RUNNING' || run.taskQueue === temporal.taskQueue) return false;
  const theirs = run.memo?.cluster;
  const areBothKnown = theirs !== undefined && cluster !== undefined;
  if (theirs !== cluster && (areBothKnown || needsSameCluster)) return false;
  // During an upgrade the old workers still serve it, and would take it back.
  if (await isServed(temporal, workflowId, run.taskQueue)) return false;

  const reason = `No worker serves ${run.taskQueue}, so it moves to ${temporal.taskQueue}`;
  log.warn({ workflowId }, reason);
  const children = (run.raw.pendingChildren ?? []).flatMap((child) => child.workflowId ?? []);
  await temporal.before(Date.now() + CALL_TIMEOUT_MS, async () => {
    const others = [...companions, ...children];
    await Promise.allSettled(others.map((id) => workflow.getHandle(id).terminate(reason)));
    // By run, since another worker may have started the successor already.
    await workflow.getHandle(workflowId, run.runId).terminate(reason).catch(unlessEnded);
  });
  return true;
}

async function isServed(
  temporal: Temporal,
  workflowId: string,
  taskQueue: string,
): Promise<boolean> {
  if (Date.now() < (unservedUntilMs.get(taskQueue) ?? 0)) return false;
  if (await hasLiveWorker(temporal, { workflowId, taskQueue })) return true;
  unservedUntilMs.set(taskQueue, Date.now() + UNSERVED_CACHE_MS);
  return false;
}
