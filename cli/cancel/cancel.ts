import type { DownscalePermit } from '../../rules/ledger.ts';
import type { GroupStatus } from '../../rules/status.ts';
import { listOf } from '../../rules/text.ts';
import { UserError } from '../../runtime/errors.ts';
import { sleep } from '../../runtime/wait.ts';
import { cancelSignal } from '../../workflows/contract/messages.ts';
import { WORKFLOW_TYPES } from '../../workflows/contract/starts.ts';
import { currentStatus, queryLedger, queryStatus, REFRESH_MS } from '../group-status.ts';
import { print, warn } from '../output.ts';
import type { Session } from '../session.ts';
import { chooseLiveGroup } from '../signal-groups.ts';

interface Shrink {
  zone: string;
  to: number;
  /** Says what would ask for it again. */
  again: string;
}

function shrinksOf({ zones }: GroupStatus, downscales: readonly DownscalePermit[]): Shrink[] {
  return zones.flatMap(({ name: zone, replicas, target = replicas, follows = '' }) => {
    if (target < replicas) {
      const when = 'when its count changes, or after "zonegate resume"';
      return { zone, to: target, again: `It follows ${follows}, which asks again ${when}` };
    }
    const order = downscales.find((permit) => permit.zone === zone)?.order;
    if (!order || order.recovery || order.to.count >= replicas) return [];
    const again = `${order.askedBy} asked for it; an autoscaler or a GitOps sync will ask again`;
    return { zone, to: order.to.count, again };
  });
}

/** The downscales and follows that still run. */
function undoing({ running }: GroupStatus): string[] {
  return running.filter((id) => !id.startsWith(`${WORKFLOW_TYPES.rotation}:`));
}

export async function run(
  session: Session,
  typed: string,
  { reason }: { reason?: string },
): Promise<void> {
  const { group, status, label, send } = await chooseLiveGroup(session, typed);
  const view = await queryLedger(session, group);
  const shrinks = shrinksOf(status, view?.ledger.downscales ?? []);
  if (shrinks.length === 0) {
    const none = `Group ${label} has no shrink to cancel.`;
    throw new UserError(`${none} One that is stored is taken back by scaling up again.`);
  }

  await send(cancelSignal, { reason });
  let after = await currentStatus(session, group);
  const deadlineMs = Date.now() + session.timeoutMs;
  while (undoing(after).length > 0 && Date.now() < deadlineMs) {
    await sleep(REFRESH_MS / 4);
    after = (await queryStatus(session, group)) ?? after;
  }

  const isStored = ({ zone, to }: Shrink): boolean =>
    after.zones.some(({ name, replicas }) => name === zone && replicas <= to);
  for (const { zone, to, again } of shrinks.filter((shrink) => !isStored(shrink))) {
    print(`Cancelled the shrink of ${zone} to ${to}. ${again}.`);
  }
  if (undoing(after).length > 0) {
    warn(`Still under way: ${listOf(undoing(after))}; see zonegate status.`);
  }
  const late = shrinks.filter(isStored).map(({ zone }) => zone);
  if (late.length === 0) return;
  throw new UserError(`The shrink of ${listOf(late)} was stored first. Scale up to take it back.`);
}
