import { observersQueue } from '../../runtime/settings.ts';
import { listWorkflows, onePerQueue, queryByIds } from '../../temporal/calls.ts';
import { hasLiveWorker, pollTimesMs } from '../../temporal/pollers.ts';
import { WORKFLOW_TYPES } from '../../workflows/contract/starts.ts';
import { describeScope } from '../groups.ts';
import type { Session } from '../session.ts';
import { flagOf, type Operator } from './installation.ts';
import type { Report } from './report.ts';

// A worker that is alive polls at least once a minute.
const POLL_MS = 75_000;

/** Returns whether an enforcing worker was found. */
export async function checkWorkers(
  report: Report,
  session: Session,
  operators: Operator[],
): Promise<boolean> {
  const { temporal, timeoutMs, settings } = session;
  const groups = await listWorkflows(session, queryByIds(settings, [WORKFLOW_TYPES.group]));
  const samples = onePerQueue(groups);
  const alive = await Promise.all(samples.map((one) => hasLiveWorker(temporal, one, timeoutMs)));
  const effect = 'guarded shrinks and evictions are refused';
  for (const [index, { taskQueue }] of samples.entries()) {
    if (alive[index]) report.add('ok', `they answer on task queue ${taskQueue}`);
    else report.add('error', `none answers on task queue ${taskQueue}, so ${effect}`);
  }
  if (samples.length > 0) return alive.includes(true);

  // With no workflow to query, only its polls show that a worker is there.
  const named = operators.flatMap((operator) => flagOf(operator, '--task-queue') ?? []);
  for (const enforcing of new Set([...named, settings.taskQueue, 'zonegate'])) {
    for (const queue of [enforcing, observersQueue(enforcing)]) {
      const polls = await pollTimesMs(temporal, queue, timeoutMs);
      if (!polls.some((atMs) => Date.now() - atMs < POLL_MS)) continue;
      const who = queue === enforcing ? 'they poll' : 'an observer polls';
      report.add('ok', `${who} task queue ${queue}`);
      return queue === enforcing;
    }
  }
  report.add('error', `none was found for ${describeScope(session)}`);
  return false;
}
