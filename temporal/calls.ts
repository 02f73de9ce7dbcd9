import {
  type WorkflowExecutionDescription,
  type WorkflowExecutionInfo,
  type WorkflowHandle,
  WorkflowNotFoundError,
} from '@temporalio/client';
import type { QueryDefinition } from '@temporalio/common';
import { messageOf } from '../rules/text.ts';
import type { ConnectionSettings } from '../runtime/settings.ts';
import { QUERY_AHEAD_OF_TASK } from '../workflows/contract/messages.ts';
import { CALL_TIMEOUT_MS, type Temporal } from './connection.ts';

export type WorkflowInfo = Omit<WorkflowExecutionInfo, 'raw'>;

/** A client, and how long each of its calls may take. */
export interface TimedClient {
  temporal: Temporal;
  timeoutMs?: number;
}

interface ListOptions {
  keep?: (workflow: WorkflowInfo) => boolean;
  limit?: number;
  pageSize?: number;
}

export const IS_RUNNING = 'ExecutionStatus = "Running"';

function call<T>(client: TimedClient, send: () => Promise<T>): Promise<T> {
  return client.temporal.before(Date.now() + (client.timeoutMs ?? CALL_TIMEOUT_MS), send);
}

/** For a message to a workflow that may have ended by itself. */
export function unlessEnded(error: unknown): undefined {
  if (!(error instanceof WorkflowNotFoundError)) throw error;
}

function callOn<T>(
  client: TimedClient,
  id: string,
  send: (handle: WorkflowHandle) => Promise<T>,
): Promise<T> {
  return call(client, () => send(client.temporal.client.workflow.getHandle(id)));
}

/** False if it is not running. It starts none, because only a worker knows the right task queue. */
export async function signalWorkflow(
  client: TimedClient,
  id: string,
  signal: { name: string },
  ...args: unknown[]
): Promise<boolean> {
  const sending = callOn(client, id, (handle) => handle.signal(signal.name, ...args));
  return (await sending.then(() => true, unlessEnded)) ?? false;
}

export async function terminateWorkflow(
  client: TimedClient,
  id: string,
  reason: string,
): Promise<void> {
  await callOn(client, id, (handle) => handle.terminate(reason)).catch(unlessEnded);
}

export function describeWorkflow(
  client: TimedClient,
  id: string,
): Promise<WorkflowExecutionDescription | undefined> {
  return callOn(client, id, (handle) => handle.describe()).catch(unlessEnded);
}

/** Temporal holds the second query back until the workflow task that the first overtook is done. */
export function queryWorkflow<T>(handle: WorkflowHandle, query: QueryDefinition<T>): Promise<T> {
  return handle.query(query).catch((error: unknown) => {
    if (!messageOf(error).includes(QUERY_AHEAD_OF_TASK)) throw error;
    return handle.query(query);
  });
}

/** Returns undefined if no answer comes, for whatever reason. */
export function tryQuery<T>(
  client: TimedClient,
  id: string,
  query: QueryDefinition<T>,
): Promise<T | undefined> {
  return callOn(client, id, (handle) => queryWorkflow(handle, query)).catch(() => undefined);
}

export function workflowResult(client: TimedClient, id: string): Promise<unknown> {
  return callOn<unknown>(client, id, (handle) => handle.result());
}

/** Lists the newest first. The timeout applies to each page. */
export async function listWorkflows(
  client: TimedClient,
  query: string,
  { keep = (): boolean => true, limit = Infinity, pageSize }: ListOptions = {},
): Promise<WorkflowInfo[]> {
  const listing = client.temporal.client.workflow.list({ query, pageSize })[Symbol.asyncIterator]();
  const found: WorkflowInfo[] = [];
  while (found.length < limit) {
    const next = await call(client, () => listing.next());
    if (next.done) break;
    if (keep(next.value)) found.push(next.value);
  }
  return found;
}

/** Builds a query on workflow IDs, which works even where no search attribute is registered. */
export function queryByIds(
  { namespaces }: ConnectionSettings,
  prefixes: readonly string[],
  condition = IS_RUNNING,
): string {
  const scopes = namespaces === 'all' ? [''] : namespaces.map((namespace) => `${namespace}:`);
  const matches = prefixes.flatMap((prefix) =>
    scopes.map((scope) => `WorkflowId STARTS_WITH "${prefix}:${scope}"`),
  );
  return `(${matches.join(' OR ')}) AND ${condition}`;
}

export function onePerQueue(workflows: readonly WorkflowInfo[]): WorkflowInfo[] {
  return [...new Map(workflows.map((workflow) => [workflow.taskQueue, workflow])).values()];
}
