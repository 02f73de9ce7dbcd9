import { readHold } from '../../activities/hold/pins.ts';
import type { Subject } from '../subject.ts';
import { ignoring } from '../../kube/client.ts';
import { readClusterId } from '../../kube/cluster-id.ts';
import { readScale } from '../../kube/scale.ts';
import { holdWorkflowId } from '../../rules/ids.ts';
import type { HoldTarget } from '../../rules/autoscale/hold.ts';
import { labelOf } from '../../rules/autoscale/references.ts';
import { messageOf } from '../../rules/text.ts';
import { formatTime, SECOND_MS } from '../../rules/time.ts';
import { UserError } from '../../runtime/errors.ts';
import { tryQuery } from '../../temporal/calls.ts';
import { connectToWorker } from '../../temporal/find-worker.ts';
import { orderRelease } from '../../temporal/holds.ts';
import type { Temporal } from '../../temporal/connection.ts';
import { sleep } from '../../runtime/wait.ts';
import { type HoldStatus, holdStatusQuery } from '../../workflows/contract/hold.ts';
import type { ClusterSession } from '../connect.ts';
import { print, printStderr } from '../output.ts';
import { userName } from '../user.ts';
import { type HoldRequest, setCountAndHold } from './count-and-hold.ts';
import type { SetCount } from './count.ts';

const WAIT_MS = 20 * SECOND_MS;
const QUERY_TIMEOUT_MS = 5 * SECOND_MS;
// An autoscaler that read its bounds just before the pin needs this long to make its write.
const SETTLE_MS = SECOND_MS;
const MAX_CORRECTIONS = 3;

export async function hold(
  session: ClusterSession,
  subject: Subject,
  { replicas, forMs }: { replicas: number; forMs: number },
  setCount: SetCount,
): Promise<void> {
  await withWorker(session, subject, async (temporal, held) => {
    const by = await userName(session.kube);
    const request = { session, subject, temporal, held, replicas, forMs, by, setCount };
    const { untilMs } = await setCountAndHold(request);
    const pinned = (status: HoldStatus): boolean => status.terms?.untilMs === untilMs;
    const { changes } = await waitForHold(temporal, held, pinned);
    await correctCount(request, untilMs);
    const terms = `held at ${replicas} until ${formatTime(untilMs)}`;
    print(`${labelOf(subject.reference)} is ${terms}: ${changes.join('; ')}.`);
  });
}

/** Sets the count again if an autoscaler moved it between our write and the pin. */
async function correctCount(request: HoldRequest, untilMs: number): Promise<void> {
  const { session, subject, held, replicas, setCount } = request;
  // Write only under our own pin. Once the hold has ended or been replaced, nothing would undo it.
  const isPinned = async (): Promise<boolean> => {
    const found = await readHold(session, held).catch(ignoring(403));
    return found?.untilMs === untilMs && found.kind !== 'count';
  };
  for (let corrections = 0; await isPinned(); corrections++) {
    await sleep(SETTLE_MS);
    const count = (await readScale(session.kube, subject))?.replicas ?? replicas;
    if (count === replicas || !(await isPinned())) return;
    const mismatch = `The hold stands, but ${labelOf(subject.reference)} is at ${count}`;
    if (corrections === MAX_CORRECTIONS) {
      throw new UserError(`${mismatch}: another writer keeps moving it.`);
    }
    printStderr(`The autoscaler moved the count to ${count} before it saw the pin.`);
    await setCount().catch((error: unknown) => {
      throw new UserError(`${mismatch}: ${messageOf(error)}`);
    });
  }
}

export async function release(
  session: ClusterSession,
  subject: Subject,
  wait: boolean,
): Promise<void> {
  await withWorker(session, subject, async (temporal, held) => {
    await orderRelease(temporal, held);
    const ended = (status: HoldStatus): boolean => status.phase === 'ended';
    const { terms, changes } = await waitForHold(temporal, held, ended, wait);
    const label = labelOf(subject.reference);
    if (!terms) print(`${label} is not held.`);
    else print(`${label} is released: ${changes.join('; ') || 'nothing was left to put back'}.`);
  });
}

/** A hold on a queue that no worker reads would never expire, so a worker is found first. */
async function withWorker(
  { kube, settings }: ClusterSession,
  { namespace, reference }: Subject,
  work: (temporal: Temporal, held: HoldTarget) => Promise<void>,
): Promise<void> {
  const held = { namespace, target: reference, cluster: await readClusterId(kube) };
  const temporal = await connectToWorker(settings, held);
  await work(temporal, held).finally(() => temporal.close());
}

async function waitForHold(
  temporal: Temporal,
  held: HoldTarget,
  isDone: (status: HoldStatus) => boolean,
  waitsForever = false,
): Promise<HoldStatus> {
  const id = holdWorkflowId(held);
  const endMs = waitsForever ? Infinity : Date.now() + WAIT_MS;
  let shown: string | undefined;
  for (let pauseMs = 100; Date.now() < endMs; pauseMs = Math.min(SECOND_MS, pauseMs * 2)) {
    await sleep(pauseMs);
    const status = await tryQuery({ temporal, timeoutMs: QUERY_TIMEOUT_MS }, id, holdStatusQuery);
    if (status && isDone(status)) return status;
    const obstacle = status ? status.obstacle : 'no worker answers';
    if (obstacle !== undefined && obstacle !== shown) printStderr(`Waiting: ${obstacle}`);
    shown = obstacle;
  }
  throw new UserError(`Workflow ${id} is not done yet, and goes on trying.`);
}
