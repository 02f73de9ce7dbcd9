import { groupWorkflowId } from '../rules/ids.ts';
import type { GroupId } from '../rules/snapshot.ts';
import type { GroupStatus } from '../rules/status.ts';
import { messageOf } from '../rules/text.ts';
import { UserError } from '../runtime/errors.ts';
import { signalWorkflow } from '../temporal/calls.ts';
import { reachTemporal } from '../temporal/reach.ts';
import { currentStatus, notWatched, queryStatus } from './group-status.ts';
import { chooseGroup, chooseGroups, describeScope, groupLabel } from './groups.ts';
import { print, warn } from './output.ts';
import type { Session } from './session.ts';
import { userName } from './user.ts';

interface LiveGroup {
  group: GroupId;
  status: GroupStatus;
  /** Its name, with its namespace where that is needed. */
  label: string;
  /** Signals the group's workflow, and adds the user's name to the input. */
  send: (signal: { name: string }, input?: object) => Promise<unknown>;
}

export interface Signalled {
  group: GroupId;
  /** "Group ingester", with its namespace where that is needed. */
  label: string;
  before?: GroupStatus;
  after: GroupStatus;
}

interface GroupSignal {
  signal: { name: string };
  input?: object;
  /** Reads the status before the signal too, which delays it. */
  needsBefore?: boolean;
  /** A line for stdout, or an error if the signal did not have its effect. */
  describe: (signalled: Signalled) => string | UserError;
}

/** For a signal that must not wait in Temporal: this fails unless a worker answers for the group. */
export async function chooseLiveGroup(session: Session, typed: string): Promise<LiveGroup> {
  const asking = userName(session.kube);
  const [group] = await Promise.all([chooseGroup(session, typed), reachTemporal(session)]);
  const [status, by] = await Promise.all([currentStatus(session, group), asking]);
  const send: LiveGroup['send'] = (signal, input) =>
    signalWorkflow(session, groupWorkflowId(group), signal, { ...input, by });
  return { group, status, label: groupLabel(session, group), send };
}

/** Sends `pause` or `resume`, and prints what has become of each group. */
export async function signalGroups(
  session: Session,
  { typed, all }: { typed?: string; all?: boolean },
  { signal, input, needsBefore = false, describe }: GroupSignal,
): Promise<void> {
  if ((typed === undefined) === !all) throw new UserError('Name one group, or give --all.');
  const [groups, by] = await Promise.all([
    chooseGroups(session, typed),
    userName(session.kube),
    reachTemporal(session),
  ]);
  if (groups.length === 0) throw new UserError(`There are no groups in ${describeScope(session)}.`);

  // A signal waits in Temporal, so one that no worker confirms is late but not lost.
  const statusOf = (group: GroupId): Promise<GroupStatus | undefined> =>
    queryStatus(session, group).catch(() => undefined);
  const unanswered: GroupId[] = [];
  const sendTo = async (group: GroupId, label: string): Promise<string | UserError> => {
    const before = needsBefore ? await statusOf(group) : undefined;
    const isSent = await signalWorkflow(session, groupWorkflowId(group), signal, { ...input, by });
    if (!isSent) return new UserError(notWatched(group));
    const after = before || !needsBefore ? await statusOf(group) : undefined;
    if (after) return describe({ group, label, before, after });
    unanswered.push(group);
    return `${label} will ${signal.name} as soon as a worker runs.`;
  };
  const lines = await Promise.all(
    groups.map((group) => {
      const label = `Group ${groupLabel(session, group)}`;
      return sendTo(group, label).catch(
        (error: unknown) =>
          new UserError(`${label} may not have got the ${signal.name} signal: ${messageOf(error)}`),
      );
    }),
  );
  print(...lines.filter((line) => typeof line === 'string'));
  if (unanswered.length > 0) warn('No worker answered. Nothing is granted without one.');
  const failures = lines.filter((line) => typeof line !== 'string');
  if (failures.length > 0) throw new UserError(failures.map(({ message }) => message).join('\n'));
}
