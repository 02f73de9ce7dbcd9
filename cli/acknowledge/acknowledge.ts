import { describeExits } from '../../rules/exits.ts';
import { groupWorkflowId } from '../../rules/ids.ts';
import type { Memory } from '../../rules/ledger.ts';
import { listOf } from '../../rules/text.ts';
import { UserError } from '../../runtime/errors.ts';
import { sleep } from '../../runtime/wait.ts';
import { acknowledgeSignal } from '../../workflows/contract/messages.ts';
import { say } from '../output.ts';
import { chooseGroup, labelOf } from '../groups.ts';
import { reachTemporal, type Session } from '../session.ts';
import { askStatus, notWatched, signalRunning } from '../workflows.ts';

const POLL_MS = 100;

function acceptedLines(before: Memory | undefined, after: Memory): string[] {
  const exits = before?.zones.flatMap(({ uncleanExits = [] }) => uncleanExits) ?? [];
  const members = after.acknowledgedMembers.filter(
    (id) => !before?.acknowledgedMembers.includes(id),
  );
  return [
    ...(exits.length > 0 ? [`Acknowledged that ${describeExits(exits)}.`] : []),
    ...(members.length > 0 ? [`Acknowledged that the ring still has ${listOf(members)}.`] : []),
  ];
}

export async function acknowledge(session: Session, typed: string): Promise<void> {
  const [group] = await Promise.all([chooseGroup(session, typed), reachTemporal(session)]);
  const label = labelOf(session, group);
  // Fails without a worker. A signal that waited would cover what nobody has seen yet.
  if (!(await askStatus(session, group))) throw new UserError(notWatched(group));
  const readMemory = async (): Promise<Memory | undefined> =>
    (await session.groups.ledger(group, Date.now() + session.timeoutMs))?.ledger.memory;

  const before = await readMemory();
  await signalRunning(session, groupWorkflowId(group), acknowledgeSignal);
  for (const endMs = Date.now() + session.timeoutMs; Date.now() < endMs;) {
    await sleep(POLL_MS);
    const after = await readMemory();
    if (!after || after.acknowledgedAtMs === before?.acknowledgedAtMs) continue;
    const lines = acceptedLines(before, after);
    say(...(lines.length > 0 ? lines : [`Group ${label} had nothing to acknowledge.`]));
    return;
  }
  throw new UserError(
    `Group ${label} has the signal but has not acted on it yet; see zonegate status.`,
  );
}
