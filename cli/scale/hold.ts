import type { WorkflowHandle } from '@temporalio/client';
import { z } from 'zod';
import { readHold } from '../../activities/hold/pins.ts';
import type { Subject } from '../scalable.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { readClusterId } from '../../kube/cluster-id.ts';
import { readScale } from '../../kube/scale.ts';
import type { HoldTarget, HoldTerms } from '../../rules/autoscale/hold.ts';
import { labelOf } from '../../rules/autoscale/references.ts';
import { messageOf } from '../../rules/text.ts';
import { formatTime, SECOND_MS } from '../../rules/time.ts';
import { UserError } from '../../runtime/errors.ts';
import { orderRelease } from '../../temporal/holds.ts';
import type { Temporal } from '../../temporal/connection.ts';
import { sleep } from '../../runtime/wait.ts';
import { type HoldStatus, holdStatusQuery } from '../../workflows/contract/hold.ts';
import { note, say } from '../output.ts';
import { type SetCount, setCountAndHold } from './count-and-hold.ts';
import type { Session } from '../subject.ts';
import { connectToWorker } from './worker-queue.ts';

const PATIENCE_MS = 20 * SECOND_MS;
const CALL_TIMEOUT_MS = 5 * SECOND_MS;
// Time for an autoscaler that read its bounds just before the pin to make its write.
const SETTLE_MS = SECOND_MS;
const MOST_CORRECTIONS = 3;

const reviewSchema = z.object({
  status: z.object({ userInfo: z.object({ username: z.string() }) }),
});

export async function hold(
  session: Session,
  subject: Subject,
  { replicas, forMs }: { replicas: number; forMs: number },
  setCount: SetCount,
): Promise<void> {
  await withWorker(session, subject, async (temporal, held) => {
    const by = await userName(session.kube);
    const request = { session, subject, temporal, held, replicas, forMs, by, setCount };
    const { order, handle } = await setCountAndHold(request);
    const { untilMs } = order;
    const pinned = (status: HoldStatus): boolean => status.terms?.untilMs === untilMs;
    const { changes } = await follow(temporal, handle, pinned, PATIENCE_MS);
    await settle(session, subject, held, order, setCount);
    const terms = `held at ${replicas} until ${formatTime(untilMs)}`;
    say(`${labelOf(subject.reference)} is ${terms}: ${changes.join('; ')}.`);
  });
}

/**
 * An autoscaler may have moved the count between our write and the pin, and would mend that only at
 * its next sync. "Held" is not said before the count stands.
 */
async function settle(
  session: Session,
  subject: Subject,
  held: HoldTarget,
  { replicas, untilMs }: HoldTerms,
  setCount: SetCount,
): Promise<void> {
  // Only under our own pin: a write after the hold's end or replacement would never be taken back.
  const isPinned = async (): Promise<boolean> => {
    const found = await readHold(session, held).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
    });
    return found?.untilMs === untilMs && found.kind !== 'count';
  };
  for (let corrections = 0; await isPinned(); corrections++) {
    await sleep(SETTLE_MS);
    const count = (await readScale(session.kube, subject))?.replicas ?? replicas;
    if (count === replicas || !(await isPinned())) return;
    const astray = `The hold stands, but ${labelOf(subject.reference)} is at ${count}`;
    if (corrections === MOST_CORRECTIONS) {
      throw new UserError(`${astray}: another writer keeps moving it.`);
    }
    note(`The autoscaler moved the count to ${count} before it saw the pin.`);
    await setCount().catch((error: unknown) => {
      throw new UserError(`${astray}: ${messageOf(error)}`);
    });
  }
}

export async function release(session: Session, subject: Subject, wait: boolean): Promise<void> {
  await withWorker(session, subject, async (temporal, held) => {
    const handle = await orderRelease(temporal, held);
    const ended = (status: HoldStatus): boolean => status.phase === 'ended';
    const { terms, changes } = await follow(temporal, handle, ended, wait ? Infinity : PATIENCE_MS);
    const label = labelOf(subject.reference);
    if (!terms) say(`${label} is not held.`);
    else say(`${label} is released: ${changes.join('; ') || 'nothing was left to put back'}.`);
  });
}

/** A hold on a queue that no worker reads would never expire, so a worker is found first. */
async function withWorker(
  { kube, settings }: Session,
  { namespace, reference }: Subject,
  work: (temporal: Temporal, held: HoldTarget) => Promise<void>,
): Promise<void> {
  const held = { namespace, target: reference, cluster: await readClusterId(kube) };
  const temporal = await connectToWorker(settings, held);
  try {
    await work(temporal, held);
  } finally {
    await temporal.close();
  }
}

async function follow(
  temporal: Temporal,
  handle: WorkflowHandle,
  isDone: (status: HoldStatus) => boolean,
  patienceMs: number,
): Promise<HoldStatus> {
  const endMs = Date.now() + patienceMs;
  let shown: string | undefined;
  for (let pauseMs = 100; Date.now() < endMs; pauseMs = Math.min(SECOND_MS, pauseMs * 2)) {
    await sleep(pauseMs);
    const status = await temporal
      .before(Date.now() + CALL_TIMEOUT_MS, () => handle.query(holdStatusQuery))
      .catch(() => undefined);
    if (status && isDone(status)) return status;
    const obstacle = status ? status.obstacle : 'no worker answers';
    if (obstacle !== undefined && obstacle !== shown) note(`Waiting: ${obstacle}`);
    shown = obstacle;
  }
  throw new UserError(`Workflow ${handle.workflowId} is not done yet, and goes on trying.`);
}

/** Who the API server takes the user for. It only labels the hold. */
async function userName(kube: KubeClient): Promise<string> {
  const review = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
  const answer = await kube
    .create('/apis/authentication.k8s.io/v1/selfsubjectreviews', review)
    .catch(() => undefined);
  return reviewSchema.safeParse(answer).data?.status.userInfo.username ?? 'an unknown user';
}
