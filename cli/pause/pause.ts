import { groupWorkflowId, rotationWorkflowId } from '../../rules/ids.ts';
import type { GroupId } from '../../rules/snapshot.ts';
import type { GroupStatus } from '../../rules/status.ts';
import { UserError } from '../../runtime/errors.ts';
import { hurrySignal, pauseSignal, resumeSignal } from '../../workflows/contract/messages.ts';
import { note, say } from '../output.ts';
import { chooseGroup, chooseGroups, labelOf } from '../groups.ts';
import { describeScope, reachTemporal, type Session } from '../session.ts';
import { describePaused } from '../status/view.ts';
import { askStatus, NoWorkerError, notWatched, signalRunning } from '../workflows.ts';

export interface Selection {
  /** The group as it was typed. */
  typed?: string;
  all?: boolean;
}

export interface PauseOptions {
  reason?: string;
  /** In milliseconds. */
  for?: number;
}

/** A signal waits in Temporal, so one that no worker confirms is late but not lost. */
async function confirmed(session: Session, group: GroupId): Promise<GroupStatus | undefined> {
  try {
    return await askStatus(session, group);
  } catch (error) {
    if (error instanceof NoWorkerError) return undefined;
    throw error;
  }
}

async function signalGroups(
  session: Session,
  { typed, all }: Selection,
  signal: { name: string },
  ...input: unknown[]
): Promise<void> {
  if ((typed === undefined) === !all) throw new UserError('Name one group, or give --all.');
  const [groups] = await Promise.all([chooseGroups(session, typed), reachTemporal(session)]);
  if (groups.length === 0) throw new UserError(`There are no groups in ${describeScope(session)}.`);

  const results = await Promise.all(
    groups.map(async (group) => {
      const isSent = await signalRunning(session, groupWorkflowId(group), signal, ...input);
      return { group, isSent, status: isSent ? await confirmed(session, group) : undefined };
    }),
  );
  for (const { group, isSent, status } of results) {
    const label = `Group ${labelOf(session, group)}`;
    const state = status?.paused ? describePaused(status.paused) : 'not paused';
    if (status) say(`${label} is ${state}.`);
    else if (isSent) say(`${label} will ${signal.name} as soon as a worker runs.`);
  }
  if (results.some(({ isSent, status }) => isSent && !status)) {
    note('warning: No worker answered. Nothing is granted without one.');
  }
  const missed = results.filter(({ isSent }) => !isSent).map(({ group }) => notWatched(group));
  if (missed.length > 0) throw new UserError(missed.join('\n'));
}

export function pause(session: Session, which: Selection, options: PauseOptions): Promise<void> {
  const length = options.for === undefined ? undefined : `${options.for}ms`;
  return signalGroups(session, which, pauseSignal, { reason: options.reason, for: length });
}

export function resume(session: Session, which: Selection): Promise<void> {
  return signalGroups(session, which, resumeSignal);
}

export async function hurry(session: Session, typed: string, reason?: string): Promise<void> {
  const [group] = await Promise.all([chooseGroup(session, typed), reachTemporal(session)]);
  const label = labelOf(session, group);
  const status = await askStatus(session, group);
  if (!status) throw new UserError(notWatched(group));
  if (!(await signalRunning(session, rotationWorkflowId(group), hurrySignal, { reason }))) {
    throw new UserError(`Group ${label} has no rotation to hurry. Cooldowns cannot be hurried.`);
  }
  say(`The rotation of ${label} now skips its pacing. It still takes one zone at a time.`);
  if (status.paused) note(`warning: The group is ${describePaused(status.paused)}.`);
}
