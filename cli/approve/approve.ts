import { quoted } from '../../rules/text.ts';
import { UserError } from '../../runtime/errors.ts';
import { approveSignal } from '../../workflows/contract/messages.ts';
import { currentStatus } from '../group-status.ts';
import { print, warn } from '../output.ts';
import type { Session } from '../session.ts';
import { chooseLiveGroup } from '../signal-groups.ts';

export async function run(
  session: Session,
  typed: string,
  { revision, reason }: { revision?: string; reason?: string },
): Promise<void> {
  const { group, status, label, send } = await chooseLiveGroup(session, typed);
  const release = status.release?.revision;
  if (release === undefined) throw new UserError(`Group ${label} has no release to approve.`);
  if (revision !== undefined && revision.trim() !== release) {
    const other = `Group ${label} is on release ${release}, not ${quoted(revision)}.`;
    throw new UserError(`${other} Nothing was approved.`);
  }

  await send(approveSignal, { release, reason });
  const after = await currentStatus(session, group);
  if (after.release && after.release.revision !== release) {
    const newer = `Release ${after.release.revision} has just replaced ${release}`;
    throw new UserError(`${newer} in group ${label}, and is not approved.`);
  }
  print(`Approved release ${release} of ${label}.`);
  const blockers = ['canary', 'health-failed', 'health-unknown', 'pause', 'soak'];
  for (const { operation, cause, reason: why } of after.waits) {
    if (operation === 'rotation' && blockers.includes(cause)) warn(`It still waits: ${why}.`);
  }
}
