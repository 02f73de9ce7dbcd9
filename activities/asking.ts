import { Context } from '@temporalio/activity';
import type { GroupId } from '../rules/snapshot.ts';
import { SECOND_MS } from '../rules/time.ts';
import type { DownscaleRequest, RotationRequest, Verdict } from '../rules/verdict.ts';
import type { WorkerContext } from './context.ts';

const ASK_MS = 20 * SECOND_MS;

type Own<Request> = Omit<Request, 'askedBy' | 'deadlineMs'>;

/** A child workflow passes the same gate as every other caller. */
export async function askGroup(
  context: WorkerContext,
  group: GroupId,
  request: Own<DownscaleRequest> | Own<RotationRequest>,
): Promise<Verdict> {
  const askedBy = Context.current().info.workflowExecution?.workflowId ?? 'zonegate';
  const [verdict] = await context.groups.ask(group, [
    { ...request, askedBy, deadlineMs: context.now() + ASK_MS },
  ]);
  if (!verdict) throw new Error('the group gave no verdict');
  return verdict;
}
