import pLimit from 'p-limit';
import { groupWorkflowId } from '../rules/ids.ts';
import type { GroupId } from '../rules/snapshot.ts';
import type { GroupStatus } from '../rules/status.ts';
import { quoted } from '../rules/text.ts';
import { formatDuration, formatTime, SECOND_MS } from '../rules/time.ts';
import { UserError } from '../runtime/errors.ts';
import { tryQuery } from '../temporal/calls.ts';
import {
  type ChildStatus,
  childStatusQuery,
  type LedgerView,
} from '../workflows/contract/messages.ts';
import type { Session } from './session.ts';

export interface FullStatus extends Omit<GroupStatus, 'running'> {
  running: (Partial<ChildStatus> & { workflowId: string })[];
}

export interface Statuses {
  statuses: FullStatus[];
  /** A line for each group that has no workflow. */
  unwatched: string[];
}

export const REFRESH_MS = SECOND_MS;
const PARALLEL_QUERIES = 16;

export function notWatched({ namespace, name }: GroupId): string {
  const cause = `no enforcing worker of this Temporal namespace watches namespace ${namespace}`;
  return `Group ${name} has no workflow: ${cause}.`;
}

export function describePaused({ reason, until, by }: NonNullable<GroupStatus['paused']>): string {
  const lifted = by ? 'spec.paused is removed' : 'it is resumed';
  const end = until === undefined ? lifted : formatTime(Date.parse(until));
  const why = reason === undefined ? '' : `, because ${quoted(reason)}`;
  return `paused ${by ? 'by its ZoneGroup ' : ''}until ${end}${why}`;
}

function orNoWorker<T>(session: Session, id: GroupId, answer: Promise<T>): Promise<T> {
  return answer.catch((error: unknown) => {
    if (error instanceof UserError) throw error;
    const timeout = formatDuration(session.timeoutMs);
    const silence = `No worker answered for ${groupWorkflowId(id)} within ${timeout}.`;
    throw new UserError(`${silence} Check that Zonegate's workers are running.`);
  });
}

/** Returns undefined if the group's workflow is not running, and fails if no worker answers. */
export function queryStatus(session: Session, id: GroupId): Promise<GroupStatus | undefined> {
  return orNoWorker(session, id, session.groups.status(id, Date.now() + session.timeoutMs));
}

/** A status that shows every change made before this call, since the group reads the cluster first. */
export async function currentStatus(session: Session, id: GroupId): Promise<GroupStatus> {
  await orNoWorker(session, id, session.groups.reconcile(id, Date.now() + session.timeoutMs));
  const status = await queryStatus(session, id);
  if (!status) throw new UserError(notWatched(id));
  return status;
}

/** Returns undefined if the group's workflow is not running. */
export function queryLedger(session: Session, id: GroupId): Promise<LedgerView | undefined> {
  return session.groups.ledger(id, Date.now() + session.timeoutMs);
}

async function fullStatus(session: Session, group: GroupId): Promise<FullStatus | string> {
  const status = await queryStatus(session, group);
  if (!status) return notWatched(group);
  // A child workflow that is just starting may not answer yet.
  const running = status.running.map(async (workflowId) => ({
    workflowId,
    ...(await tryQuery(session, workflowId, childStatusQuery)),
  }));
  return { ...status, running: await Promise.all(running) };
}

export async function readStatuses(session: Session, groups: GroupId[]): Promise<Statuses> {
  const limit = pLimit(PARALLEL_QUERIES);
  const found = await limit
    .map(groups, (group) => fullStatus(session, group))
    .finally(() => limit.clearQueue());
  return {
    statuses: found.filter((status) => typeof status !== 'string'),
    unwatched: found.filter((status) => typeof status === 'string'),
  };
}
