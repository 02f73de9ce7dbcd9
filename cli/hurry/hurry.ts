import { rotationWorkflowId } from '../../rules/ids.ts';
import { UserError } from '../../runtime/errors.ts';
import { hurrySignal } from '../../workflows/contract/messages.ts';
import { describePaused } from '../group-status.ts';
import { print, warn } from '../output.ts';
import type { Session } from '../session.ts';
import { chooseLiveGroup } from '../signal-groups.ts';

export async function run(
  session: Session,
  typed: string,
  { reason }: { reason?: string },
): Promise<void> {
  const { group, status, label, send } = await chooseLiveGroup(session, typed);
  if (!status.running.includes(rotationWorkflowId(group))) {
    throw new UserError(`Group ${label} has no rotation to hurry. Cooldowns cannot be hurried.`);
  }
  // The group passes it on, and puts it into the audit trail.
  await send(hurrySignal, { reason });
  print(`The rotation of ${label} now skips its pacing. It still takes one zone at a time.`);
  if (status.paused) warn(`The group is ${describePaused(status.paused)}.`);
}
