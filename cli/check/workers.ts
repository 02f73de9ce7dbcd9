import { observersQueue } from '../../runtime/settings.ts';
import { WORKFLOW_TYPES } from '../../workflows/contract/starts.ts';
import { describeScope, type Session } from '../session.ts';
import { hasLiveWorker, listWorkflows, onePerQueue, pollTimesMs } from '../workflows.ts';
import { about, type Finding } from './finding.ts';
import { flagOf, type Operator } from './installation.ts';

// A worker that is alive polls at least once a minute.
const POLL_MS = 75_000;

const { ok, error } = about('Workers');

export async function checkWorkers(
  session: Session,
  operators: readonly Operator[],
): Promise<{ findings: Finding[]; areEnforcing: boolean }> {
  const running = await listWorkflows(
    session,
    [WORKFLOW_TYPES.group],
    'ExecutionStatus = "Running"',
  );
  if (running.length > 0) {
    const findings = await Promise.all(
      onePerQueue(running).map(async (workflow) =>
        (await hasLiveWorker(session, workflow))
          ? ok(`they answer on task queue ${workflow.taskQueue}`)
          : error(
              `none answers on task queue ${workflow.taskQueue}, so guarded shrinks and evictions are refused`,
            ),
      ),
    );
    return { findings, areEnforcing: findings.some(({ level }) => level === 'ok') };
  }

  // With no workflow to ask, only their polls show them.
  const isPolled = async (queue: string): Promise<boolean> =>
    (await pollTimesMs(session, queue)).some((atMs) => Date.now() - atMs < POLL_MS);
  const named = operators.flatMap((operator) => flagOf(operator, '--task-queue') ?? []);
  for (const queue of new Set([...named, session.settings.taskQueue, 'zonegate'])) {
    if (await isPolled(queue)) {
      return { findings: [ok(`they poll task queue ${queue}`)], areEnforcing: true };
    }
    if (await isPolled(observersQueue(queue))) {
      return {
        findings: [ok(`an observer polls task queue ${observersQueue(queue)}`)],
        areEnforcing: false,
      };
    }
  }
  return { findings: [error(`none was found for ${describeScope(session)}`)], areEnforcing: false };
}
