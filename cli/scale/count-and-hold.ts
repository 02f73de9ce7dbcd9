import { autoscalersOf } from '../../kube/autoscale/autoscalers.ts';
import { readHold } from '../../activities/hold/pins.ts';
import type { Subject } from '../subject.ts';
import { hasStatus } from '../../kube/client.ts';
import { readScale } from '../../kube/scale.ts';
import type { HoldOrder, HoldTarget } from '../../rules/autoscale/hold.ts';
import { labelOf } from '../../rules/autoscale/references.ts';
import { messageOf } from '../../rules/text.ts';
import { formatTime, MINUTE_MS } from '../../rules/time.ts';
import { UserError } from '../../runtime/errors.ts';
import { orderHold, orderRelease } from '../../temporal/holds.ts';
import type { Temporal } from '../../temporal/connection.ts';
import type { ClusterSession } from '../connect.ts';
import { type SetCount, writeCount } from './count.ts';
import { withDeferredInterrupt } from './interrupts.ts';

// The API server gives up on a write after 34 s, so a hold with this long to go outlasts one.
const MIN_REMAINING_MS = MINUTE_MS;
// These statuses prove that a write was not stored. After any other failure it may have been.
const REFUSALS = [400, 401, 403, 404, 409, 422];

export interface HoldRequest {
  session: ClusterSession;
  subject: Subject;
  temporal: Temporal;
  held: HoldTarget;
  replicas: number;
  forMs: number;
  by: string;
  setCount: SetCount;
}

interface Attempt extends HoldRequest {
  /** The count before the command. */
  before: number;
  stopIfInterrupted: () => void;
}

/** Sets the count and orders its hold, so that an interrupted command leaves both or neither. */
export async function setCountAndHold(request: HoldRequest): Promise<HoldOrder> {
  const { session, subject, replicas } = request;
  const before = (await readScale(session.kube, subject))?.replicas ?? 0;
  const steps = (await mayHoldFirst(request, before)) ? holdFirst : countFirst;
  return withDeferredInterrupt(async (interrupt) => {
    const stopIfInterrupted = (): void => {
      if (interrupt.aborted) throw new UserError('Interrupted before the count was set.');
    };
    const order = await steps({ ...request, before, stopIfInterrupted });
    if (!interrupt.aborted) return order;
    const terms = `held at ${replicas} until ${formatTime(order.untilMs)}`;
    throw new UserError(`Interrupted too late: ${labelOf(subject.reference)} is ${terms}.`);
  });
}

/** The hold may come first if it would do no harm should the count never be written. */
async function mayHoldFirst(request: HoldRequest, before: number): Promise<boolean> {
  const { session, subject, held, replicas } = request;
  const { namespace, reference } = subject;
  try {
    // The new hold would replace the existing one, and nothing would then restore that count.
    if (await readHold(session, held)) return false;
    const { hpas, scaledObjects } = await autoscalersOf(session, namespace, reference);
    const pins = scaledObjects.length > 0 || (hpas.length > 0 && replicas > 0);
    // A pinned autoscaler would go on asking for a shrink that the gate has refused.
    if (pins && replicas < before) return false;
    await writeCount(session.kube, subject, replicas, { dryRun: 'All' });
    return true;
  } catch (error) {
    if (hasStatus(error, 429)) return true;
    if (hasStatus(error, ...REFUSALS)) return false;
    throw error;
  }
}

async function sendOrder(attempt: Attempt, forMs = attempt.forMs): Promise<HoldOrder> {
  const { temporal, held, replicas, before, by } = attempt;
  const order = { replicas, replicasBefore: before, untilMs: Date.now() + forMs, by };
  await orderHold(temporal, held, order).catch((error: unknown) => {
    throw new UserError(`Temporal did not take the hold: ${messageOf(error)}`);
  });
  return order;
}

function isRefusal(error: unknown): boolean {
  return error instanceof UserError || hasStatus(error, ...REFUSALS);
}

/** This is safe even from kill -9, as a hold restores only a count that has the held value. */
async function holdFirst(attempt: Attempt): Promise<HoldOrder> {
  const { temporal, held, setCount, stopIfInterrupted } = attempt;
  const provisionalMs = Math.max(attempt.forMs, 2 * MIN_REMAINING_MS);
  let provisional = await sendOrder(attempt, provisionalMs);
  try {
    await setCount(async () => {
      stopIfInterrupted();
      if (provisional.untilMs - Date.now() > MIN_REMAINING_MS) return;
      provisional = await sendOrder(attempt, provisionalMs);
    });
  } catch (error) {
    const end = formatTime(provisional.untilMs);
    const stillHeld = new UserError(`${messageOf(error)}\nThe hold stands until ${end}.`);
    if (!isRefusal(error)) throw stillHeld;
    await orderRelease(temporal, held).catch(() => Promise.reject(stillHeld));
    throw error;
  }
  // The hold's time counts from the write. If this order is lost, the provisional one still expires.
  return sendOrder(attempt).catch(() => provisional);
}

async function countFirst(attempt: Attempt): Promise<HoldOrder> {
  const { session, subject, replicas, before, setCount, stopIfInterrupted } = attempt;
  const replaced = await setCount(stopIfInterrupted).catch(async (error: unknown) => {
    if (isRefusal(error)) throw error;
    if ((await readScale(session.kube, subject))?.replicas !== replicas) throw error;
    return before;
  });
  return sendOrder({ ...attempt, before: replaced }).catch(async (error: unknown) => {
    const outcome = await writeCount(session.kube, subject, replaced).then(
      () => `The count is back at ${replaced}.`,
      (cause: unknown) => `The count stays at ${replicas} with no hold: ${messageOf(cause)}`,
    );
    throw new UserError(`${messageOf(error)}\n${outcome}`);
  });
}
