import { type WorkflowExecutionInfo, WorkflowNotFoundError } from '@temporalio/client';
import { groupWorkflowId } from '../rules/ids.ts';
import type { GroupId } from '../rules/snapshot.ts';
import type { GroupStatus } from '../rules/status.ts';
import { formatDuration } from '../rules/time.ts';
import { UserError } from '../runtime/errors.ts';
import * as pollers from '../temporal/pollers.ts';
import { inTime, type Session } from './session.ts';

export type Running = Pick<WorkflowExecutionInfo, 'workflowId' | 'type' | 'taskQueue'>;

export class NoWorkerError extends UserError {
  constructor({ timeoutMs }: Session, workflowId: string) {
    const silence = `No worker answered for ${workflowId} within ${formatDuration(timeoutMs)}.`;
    super(`${silence} Check that Zonegate's workers are running.`);
  }
}

export function notWatched({ namespace, name }: GroupId): string {
  const cause = `no enforcing worker of this Temporal namespace watches namespace ${namespace}`;
  return `Group ${name} has no workflow: ${cause}.`;
}

/** Newest first. It goes by workflow ID, so it works without search attributes. */
export async function listWorkflows(
  session: Session,
  prefixes: readonly string[],
  condition: string,
  { most = Infinity, keep = (): boolean => true }: Listing = {},
): Promise<WorkflowExecutionInfo[]> {
  const { namespaces } = session.settings;
  const places = namespaces === 'all' ? [''] : namespaces.map((namespace) => `${namespace}:`);
  const starts = prefixes.flatMap((prefix) =>
    places.map((place) => `WorkflowId STARTS_WITH "${prefix}:${place}"`),
  );
  const query = `(${starts.join(' OR ')}) AND ${condition}`;
  const pages = session.temporal.client.workflow.list({ query })[Symbol.asyncIterator]();
  const found: WorkflowExecutionInfo[] = [];
  while (found.length < most) {
    const next = await inTime(session, () => pages.next());
    if (next.done) break;
    if (keep(next.value)) found.push(next.value);
  }
  return found;
}

interface Listing {
  most?: number;
  keep?: (workflow: WorkflowExecutionInfo) => boolean;
}

/** False where it is not running. It never starts one: only a worker knows the right task queue. */
export async function signalRunning(
  session: Session,
  workflowId: string,
  signal: { name: string },
  ...input: unknown[]
): Promise<boolean> {
  const handle = session.temporal.client.workflow.getHandle(workflowId);
  try {
    await inTime(session, () => handle.signal(signal.name, ...input));
    return true;
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return false;
    throw error;
  }
}

export function pollTimesMs(
  { temporal, timeoutMs }: Session,
  taskQueue: string,
): Promise<number[]> {
  return pollers.pollTimesMs(temporal, taskQueue, timeoutMs);
}

export function hasLiveWorker(
  { temporal, timeoutMs }: Session,
  workflow: Running,
): Promise<boolean> {
  return pollers.hasLiveWorker(temporal, workflow, timeoutMs);
}

/** Undefined where the group's workflow is not running. */
export async function askStatus(session: Session, id: GroupId): Promise<GroupStatus | undefined> {
  try {
    return await session.groups.status(id, Date.now() + session.timeoutMs);
  } catch {
    throw new NoWorkerError(session, groupWorkflowId(id));
  }
}

export function onePerQueue(workflows: readonly Running[]): Running[] {
  return [...new Map(workflows.map((workflow) => [workflow.taskQueue, workflow])).values()];
}
