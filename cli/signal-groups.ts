import { groupWorkflowId } from '../rules/ids.ts';
import { UserError } from '../runtime/errors.ts';
import { signalWorkflow } from '../temporal/calls.ts';
import { reachTemporal } from '../temporal/reach.ts';
import { describePaused, notWatched, queryStatus } from './group-status.ts';
import { chooseGroups, describeScope, groupLabel } from './groups.ts';
import { print, warn } from './output.ts';
import type { Session } from './session.ts';

/** Sends `pause` or `resume`, and prints whether each group is then paused. */
export async function signalGroups(
  session: Session,
  { typed, all }: { typed?: string; all?: boolean },
  signal: { name: string },
  ...args: unknown[]
): Promise<void> {
  if ((typed === undefined) === !all) throw new UserError('Name one group, or give --all.');
  const [groups] = await Promise.all([chooseGroups(session, typed), reachTemporal(session)]);
  if (groups.length === 0) throw new UserError(`There are no groups in ${describeScope(session)}.`);

  const results = await Promise.all(
    groups.map(async (group) => {
      const isSent = await signalWorkflow(session, groupWorkflowId(group), signal, ...args);
      // A signal waits in Temporal, so one that no worker confirms is late but not lost.
      const status = isSent ? await queryStatus(session, group).catch(() => undefined) : undefined;
      return { group, isSent, status };
    }),
  );
  for (const { group, isSent, status } of results) {
    const label = `Group ${groupLabel(session, group)}`;
    const state = status?.paused ? describePaused(status.paused) : 'not paused';
    if (status) print(`${label} is ${state}.`);
    else if (isSent) print(`${label} will ${signal.name} as soon as a worker runs.`);
  }
  if (results.some(({ isSent, status }) => isSent && !status)) {
    warn('No worker answered. Nothing is granted without one.');
  }
  const missed = results.filter(({ isSent }) => !isSent).map(({ group }) => notWatched(group));
  if (missed.length > 0) throw new UserError(missed.join('\n'));
}
