import { unsettledReasons } from '../../rules/settled.ts';
import type { GroupId } from '../../rules/snapshot.ts';
import type { GroupStatus } from '../../rules/status.ts';
import { messageOf } from '../../rules/text.ts';
import { formatDuration, SECOND_MS } from '../../rules/time.ts';
import { UserError } from '../../runtime/errors.ts';
import { sleep } from '../../runtime/wait.ts';
import { reachTemporal } from '../../temporal/reach.ts';
import { currentStatus, queryStatus, REFRESH_MS } from '../group-status.ts';
import { chooseGroup, groupLabel } from '../groups.ts';
import { liveView, print } from '../output.ts';
import type { Session } from '../session.ts';
import { statusLines } from '../status/view.ts';

// These end only when a person fixes something. A pause or an approval is meant to be waited for.
const STALLS = ['canary', 'cancelled', 'stalled'];
// The status still shows a stall for a moment after it has been fixed.
const STALL_GRACE_MS = 5 * SECOND_MS;

interface Progress {
  view: string[];
  /** Why the group has not settled. */
  reason?: string;
  stall?: string;
}

/** A query adds nothing to the history, so the group reads the cluster only to confirm the end. */
async function statusOf(session: Session, group: GroupId): Promise<GroupStatus> {
  const status = await queryStatus(session, group);
  return status && unsettledReasons(status).length > 0 ? status : currentStatus(session, group);
}

async function readProgress(session: Session, group: GroupId): Promise<Progress> {
  try {
    const status = await statusOf(session, group);
    const stall = status.waits.find(({ cause }) => STALLS.includes(cause));
    const unclean = status.problems.find(({ reason }) => reason === 'UncleanExit');
    return {
      view: statusLines([{ ...status, running: [] }], { bars: true }),
      reason: unsettledReasons(status)[0],
      stall: (stall && `${stall.zone}: ${stall.reason}`) ?? unclean?.message,
    };
  } catch (error) {
    // The workflows resume after an outage, so the command keeps waiting.
    const reason = messageOf(error).replace(/\.$/, '');
    return { view: [`${reason}.`], reason };
  }
}

export async function run(
  session: Session,
  typed: string,
  { timeout = Infinity }: { timeout?: number },
): Promise<void> {
  const deadlineMs = Date.now() + timeout;
  const [group] = await Promise.all([chooseGroup(session, typed), reachTemporal(session)]);
  const label = `Group ${groupLabel(session, group)}`;
  const show = await liveView(process.stderr);
  let movingAtMs = Date.now();
  for (;;) {
    const { view, reason, stall } = await readProgress(session, group);
    show(view);
    if (reason === undefined) break;
    if (stall === undefined) movingAtMs = Date.now();
    else if (Date.now() - movingAtMs >= STALL_GRACE_MS) {
      throw new UserError(`${label} has stalled at ${stall}.`);
    }
    if (Date.now() >= deadlineMs) {
      throw new UserError(`${label} has not settled after ${formatDuration(timeout)}: ${reason}.`);
    }
    await sleep(Math.min(REFRESH_MS, deadlineMs - Date.now()));
  }
  print(`${label} has settled.`);
}
