import { describeExits } from '../../rules/exits.ts';
import type { Memory } from '../../rules/ledger.ts';
import { listOf } from '../../rules/text.ts';
import { UserError } from '../../runtime/errors.ts';
import { acknowledgeSignal } from '../../workflows/contract/messages.ts';
import { currentStatus, queryLedger } from '../group-status.ts';
import { print } from '../output.ts';
import type { Session } from '../session.ts';
import { chooseLiveGroup } from '../signal-groups.ts';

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

export async function run(session: Session, typed: string): Promise<void> {
  // A signal that waited for a worker would also cover later exits, which nobody has seen.
  const { group, label, send } = await chooseLiveGroup(session, typed);
  const before = (await queryLedger(session, group))?.ledger.memory;
  await send(acknowledgeSignal);
  const { problems } = await currentStatus(session, group);
  const after = (await queryLedger(session, group))?.ledger.memory;
  if (!after || after.acknowledgedAtMs === before?.acknowledgedAtMs) {
    const cause = problems.find(({ zone }) => zone === undefined)?.message ?? 'see zonegate status';
    throw new UserError(`Group ${label} has the signal but has not acted on it yet; ${cause}.`);
  }
  const lines = acceptedLines(before, after);
  print(...(lines.length > 0 ? lines : [`Group ${label} had nothing to acknowledge.`]));
}
