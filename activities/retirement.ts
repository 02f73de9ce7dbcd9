import pLimit from 'p-limit';
import { z } from 'zod';
import { parseJson } from '../kube/decode.ts';
import { findZone, type GroupId, groupOf, type Snapshot, type Zone } from '../rules/snapshot.ts';
import { isRetiring } from '../rules/target.ts';
import { quoted } from '../rules/text.ts';
import { formatDuration, formatTime, SECOND_MS } from '../rules/time.ts';
import { type Delay, inRange, type WorkloadRef, zoneName } from '../rules/workload.ts';
import { dataHolders, type LeavingPod } from '../rules/zone.ts';
import type { Reactivation, Retirement } from '../workflows/contract/activities.ts';
import type { Retired } from '../workflows/contract/starts.ts';
import {
  byAnswer,
  callInTurn,
  describeAnswers,
  describeReply,
  isFinalRefusal,
  isSuccess,
  PARALLEL_CALLS,
  type PodAnswer,
  type Reply,
} from './pod-http.ts';
import type { WorkerContext } from './context.ts';

// A delayed downscale needs no preparation records, since each pod keeps its own timestamp.

// Seconds. The upper bound catches a timestamp in milliseconds, which would never come due.
const timestampSchema = z.object({ timestamp: z.number().positive().max(1e11) });

interface RetireAnswer extends PodAnswer {
  ordinal: number;
  sinceMs?: number;
}

function sinceMsOf(reply: Reply): number | undefined {
  if (reply.kind !== 'answered' || !isSuccess(reply)) return undefined;
  const seconds = parseJson(timestampSchema, reply.body)?.timestamp;
  return seconds && seconds * SECOND_MS;
}

/** Tells the leaving pods to retire, and reads from their answers how many may go. */
export async function retire(
  context: WorkerContext,
  zone: Zone,
  readAtMs: number,
  { delay, count }: { delay: Delay; count: number },
): Promise<Retirement> {
  const { workload } = zone;
  const { range } = workload;
  const call = { method: 'POST', workload, readAtMs, endpoint: delay.endpoint } as const;
  const ask = async ({ name, ordinal = 0, pod }: LeavingPod): Promise<RetireAnswer> => {
    if (!pod) return { name, ordinal, answer: 'does not exist yet' };
    const reply = await callInTurn(context.kube, { ...call, pod }, context.worker.pods);
    const sinceMs = sinceMsOf(reply);
    if (sinceMs !== undefined) {
      return { name, ordinal, sinceMs, answer: `retiring since ${formatTime(sinceMs)}` };
    }
    const isAccepted = reply.kind === 'answered' && isSuccess(reply);
    const body = isAccepted ? ` but no timestamp: ${quoted(reply.body)}` : '';
    return { name, ordinal, answer: describeReply(reply) + body };
  };
  const highestFirst = dataHolders(zone, { ...range, count }).toReversed();
  const asked = await pLimit(PARALLEL_CALLS).map(highestFirst, ask);

  const answers = byAnswer(asked);
  const nowMs = context.now();
  // A StatefulSet shrinks from the top, so the first pod that must wait blocks those below it.
  const blocking = asked.find(({ sinceMs = Infinity }) => sinceMs + delay.lengthMs > nowMs);
  if (!blocking) return { answers, elapsedCount: count, elapsedPods: asked.length };
  const elapsedCount = blocking.ordinal + 1 - range.first;
  const elapsed = { answers, elapsedCount, elapsedPods: asked.indexOf(blocking) };
  // A pod without a timestamp has not begun its delay, so it is asked again soon.
  const silent = asked.find(({ sinceMs }) => sinceMs === undefined);
  if (silent) {
    const reason = `${silent.name} ${silent.answer}, when asked to retire`;
    return { ...elapsed, next: { cause: 'unanswered', reason } };
  }
  const untilMs = (blocking.sinceMs ?? 0) + delay.lengthMs;
  const reason = `the ${formatDuration(delay.lengthMs)} delay of ${blocking.name} ends at ${formatTime(untilMs)}`;
  return { ...elapsed, next: { cause: 'delay', reason, untilMs, waitMs: untilMs - nowMs } };
}

/** The workload may have left the group since its pods were told to retire. */
async function readCurrentGroup(
  { reader }: WorkerContext,
  group: GroupId,
  workload: WorkloadRef,
): Promise<Snapshot> {
  const snapshot = await reader.group(group);
  const zone = findZone(snapshot, zoneName(workload)) ? undefined : await reader.zone(workload);
  if (!zone) return snapshot;
  const home = groupOf(zone.workload, []);
  return home ? reader.group(home) : { ...snapshot, zones: [zone] };
}

/** Sends DELETE to the zone's pods among `ordinals`, except those that any zone is retiring. */
export async function reactivate(
  context: WorkerContext,
  group: GroupId,
  workload: WorkloadRef,
  { endpoint, ordinals }: Retired,
): Promise<Reactivation> {
  const readAtMs = Date.now();
  const snapshot = await readCurrentGroup(context, group, workload);
  const zone = findZone(snapshot, zoneName(workload));
  if (!zone) return { answers: {}, pending: [] };

  const call = { method: 'DELETE', workload: zone.workload, readAtMs, endpoint } as const;
  const staying = zone.pods.filter(
    ({ ordinal = -1 }) =>
      inRange(ordinals, ordinal) &&
      inRange(zone.workload.range, ordinal) &&
      !isRetiring(snapshot, ordinal, context.now()),
  );
  const results = await pLimit(PARALLEL_CALLS).map(staying, async (pod) => {
    // A downscale that is under way may still remove it, and it must not take writes until then.
    if (pod.preparationRecord) {
      return { name: pod.name, answer: 'is still prepared for shutdown', isDone: false };
    }
    const reply = await callInTurn(context.kube, { ...call, pod }, context.worker.pods);
    const isDone = isSuccess(reply) || isFinalRefusal(reply);
    return { name: pod.name, answer: describeReply(reply), isDone };
  });
  const pending = results.filter(({ isDone }) => !isDone);
  return {
    answers: byAnswer(results),
    pending: pending.map(({ name }) => name),
    obstacle: describeAnswers(pending) || undefined,
  };
}
