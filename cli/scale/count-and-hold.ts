import type { WorkflowHandle } from '@temporalio/client';
import { autoscalersOf } from '../../kube/autoscale/autoscalers.ts';
import { readHold } from '../../activities/hold/pins.ts';
import type { Subject } from '../scalable.ts';
import { hasStatus } from '../../kube/client.ts';
import { readScale } from '../../kube/scale.ts';
import type { HoldOrder, HoldTarget } from '../../rules/autoscale/hold.ts';
import { labelOf } from '../../rules/autoscale/references.ts';
import { messageOf } from '../../rules/text.ts';
import { formatTime, MINUTE_MS } from '../../rules/time.ts';
import { UserError } from '../../runtime/errors.ts';
import { orderHold, orderRelease } from '../../temporal/holds.ts';
import type { Temporal } from '../../temporal/connection.ts';
import { writeCount } from './count.ts';
import { withDeferredInterrupt } from './interrupts.ts';
import type { Session } from '../subject.ts';

// The API server gives up on a write after 34 s, so a hold with this long to go outlasts one.
const LEAST_LEFT_MS = MINUTE_MS;
// With these the write was surely not stored. After any other failure it may have been.
const REFUSALS = [400, 401, 403, 404, 409, 422];

/** Returns the count from before. `beforeWrite` runs before each try, and ends them by throwing. */
export type SetCount = (beforeWrite?: () => Promise<void> | void) => Promise<number>;

export interface HoldRequest {
  session: Session;
  subject: Subject;
  temporal: Temporal;
  held: HoldTarget;
  replicas: number;
  forMs: number;
  by: string;
  setCount: SetCount;
}

interface Ordered {
  order: HoldOrder;
  handle: WorkflowHandle;
}

/** Sets the count and orders its hold, so that a command which is stopped leaves both or neither. */
export async function setCountAndHold(request: HoldRequest): Promise<Ordered> {
  const { session, subject, replicas } = request;
  const before = (await readScale(session.kube, subject))?.replicas ?? 0;
  const steps = (await mayHoldFirst(request, before)) ? holdFirst : countFirst;
  return withDeferredInterrupt(async (interrupt) => {
    const ordered = await steps(request, before, () => {
      if (interrupt.aborted) throw new UserError('Interrupted before the count was set.');
    });
    if (!interrupt.aborted) return ordered;
    const terms = `held at ${replicas} until ${formatTime(ordered.order.untilMs)}`;
    throw new UserError(`Interrupted too late: ${labelOf(subject.reference)} is ${terms}.`);
  });
}

/** True where a hold whose count is never written does no harm. */
async function mayHoldFirst(request: HoldRequest, before: number): Promise<boolean> {
  const { session, subject, held, replicas } = request;
  const { namespace, reference } = subject;
  try {
    // It would replace the standing hold, whose count nothing would then take back.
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

async function order(request: HoldRequest, before: number, forMs: number): Promise<Ordered> {
  const { temporal, held, replicas, by } = request;
  const terms = { replicas, replicasBefore: before, untilMs: Date.now() + forMs, by };
  const handle = await orderHold(temporal, held, terms).catch((error: unknown) => {
    throw new UserError(`Temporal did not take the hold: ${messageOf(error)}`);
  });
  return { order: terms, handle };
}

function isRefusal(error: unknown): boolean {
  return error instanceof UserError || hasStatus(error, ...REFUSALS);
}

/** Safe even from kill -9: a hold takes back only a count that has the held value. */
async function holdFirst(
  request: HoldRequest,
  before: number,
  stopIfInterrupted: () => void,
): Promise<Ordered> {
  const { temporal, held, forMs, setCount } = request;
  let early = await order(request, before, Math.max(forMs, 2 * LEAST_LEFT_MS));
  try {
    await setCount(async () => {
      stopIfInterrupted();
      if (early.order.untilMs - Date.now() > LEAST_LEFT_MS) return;
      early = await order(request, before, Math.max(forMs, 2 * LEAST_LEFT_MS));
    });
  } catch (error) {
    const end = formatTime(early.order.untilMs);
    const stands = new UserError(`${messageOf(error)}\nThe hold stands until ${end}.`);
    if (!isRefusal(error)) throw stands;
    await orderRelease(temporal, held).catch(() => Promise.reject(stands));
    throw error;
  }
  // The hold's time counts from the write. Without this order, the earlier one still ends it.
  return order(request, before, forMs).catch(() => early);
}

async function countFirst(
  request: HoldRequest,
  before: number,
  stopIfInterrupted: () => void,
): Promise<Ordered> {
  const { session, subject, replicas, forMs, setCount } = request;
  const replaced = await setCount(stopIfInterrupted).catch(async (error: unknown) => {
    if (isRefusal(error)) throw error;
    if ((await readScale(session.kube, subject))?.replicas !== replicas) throw error;
    return before;
  });
  return order(request, replaced, forMs).catch(async (error: unknown) => {
    const outcome = await writeCount(session.kube, subject, replaced).then(
      () => `The count is back at ${replaced}.`,
      (cause: unknown) => `The count stays at ${replicas} with no hold: ${messageOf(cause)}`,
    );
    throw new UserError(`${messageOf(error)}\n${outcome}`);
  });
}
