import { ApplicationFailure, Context } from '@temporalio/activity';
import pLimit from 'p-limit';
import { subjectOf } from '../kube/workload.ts';
import { zoneToShrink } from '../rules/downscale.ts';
import { KEYS } from '../rules/keys.ts';
import type { DownscaleOrder } from '../rules/ledger.ts';
import { isFenced, unpreparedLeavers } from '../rules/preparation.ts';
import { valid } from '../rules/parsed.ts';
import type { Pod, PreparationNote, Snapshot, Zone } from '../rules/snapshot.ts';
import { listOf } from '../rules/text.ts';
import { dataHolders, isStateful, type Leaver } from '../rules/zone.ts';
import { metrics } from '../runtime/metrics.ts';
import { type DownscaleActivities, OVERTAKEN } from '../workflows/contract/activities.ts';
import type { DownscaleStart } from '../workflows/contract/starts.ts';
import {
  changeNote,
  LOWEST_COST,
  type NoteChange,
  removal,
  withCall,
  withoutCall,
} from './notes.ts';
import {
  byAnswer,
  callPod,
  describeReply,
  isFinalRefusal,
  isSuccess,
  PARALLEL_CALLS,
  type Reply,
} from './pod-http.ts';
import { reportProgress } from './progress.ts';
import type { Tools } from './tools.ts';

type Preparation = NonNullable<DownscaleOrder['preparation']>;

interface Result {
  name: string;
  answer: string;
  outcome: 'prepared' | 'retry' | 'final';
}

/** A follower's downscale also depends on its leader, so only that one needs the whole group. */
async function readForOrder(
  { reader }: Tools,
  { group, order }: DownscaleStart,
): Promise<Snapshot> {
  if (order.byFollower) return reader.group(group);
  const zone = await reader.zone(order.workload);
  return { group, zones: zone ? [zone] : [], budgets: valid([]), drainingNodes: new Map() };
}

class Attempt {
  private readonly cancelled = Context.current().cancellationSignal;

  constructor(
    private readonly tools: Tools,
    private readonly order: DownscaleOrder,
    private readonly preparation: Preparation,
    private readonly zone: Zone,
  ) {}

  async prepare({ name, pod }: Leaver): Promise<Result> {
    const later = (answer: string): Result => ({ name, answer, outcome: 'retry' });
    if (!pod) return later('does not exist yet, and its volume may hold data');
    if (pod.terminating) return later('is restarting');
    if (!pod.hasRun) return later('has not started, and its volume may hold data');
    if (pod.ip === undefined) return later('has no address');

    const { endpoint, attemptMs } = this.preparation;
    const deadlineMs = Date.now() + attemptMs;
    let isFirstCall = true;
    const noted = await changeNote(this.tools.kube, pod, (current) => {
      isFirstCall = current.note === undefined;
      return this.announcement(current, deadlineMs);
    });
    if (!noted) return later('was just replaced, or is still noted by an earlier downscale');

    // A cancellation does not cut the call short: an answer frees the undo from outwaiting it.
    const call = {
      method: 'POST',
      workload: this.zone.workload,
      ...noted,
      endpoint,
      deadlineMs,
    } as const;
    const reply = await callPod(call, this.tools.worker.pods);
    if (reply.kind !== 'unanswered') await this.settle(noted.pod, deadlineMs, reply, isFirstCall);

    const outcome = isSuccess(reply) ? 'prepared' : isFinalRefusal(reply) ? 'final' : 'retry';
    metrics.preparations.inc({
      namespace: pod.namespace,
      outcome: isSuccess(reply) ? 'prepared' : 'failed',
    });
    return { name, answer: describeReply(reply), outcome };
  }

  private announcement(pod: Pod, deadlineMs: number): NoteChange | undefined {
    const { owner, grantedAtMs: sinceMs } = this.order;
    const { endpoint } = this.preparation;
    const fresh: PreparationNote = {
      owner,
      sinceMs,
      endpoint,
      openCallsMs: [],
      costBefore: pod.deletionCost,
    };
    // What an earlier downscale left is taken over, once none of its calls can land any more.
    const isLeftover =
      pod.note &&
      pod.note.sinceMs < sinceMs &&
      pod.note.openCallsMs.every((openMs) => openMs < Date.now());
    const note = isLeftover ? { ...fresh, costBefore: pod.note?.costBefore } : (pod.note ?? fresh);
    if (note.owner !== owner || this.cancelled.aborted) return undefined;
    const steering = isStateful(this.zone) ? undefined : { [KEYS.deletionCost]: LOWEST_COST };
    return { note: withCall(note, deadlineMs), annotations: steering };
  }

  private async settle(
    called: Pod,
    deadlineMs: number,
    reply: Reply,
    isFirstCall: boolean,
  ): Promise<void> {
    const hadNoEffect = reply.kind === 'unsent' || isFinalRefusal(reply);
    await changeNote(this.tools.kube, called, (pod) => {
      if (pod.note?.owner !== this.order.owner) return undefined;
      const isUndisturbed = JSON.stringify(pod.note) === JSON.stringify(called.note);
      // A pod that never got a POST needs no DELETE, which it might never be able to acknowledge.
      if (hadNoEffect && isFirstCall && isUndisturbed) return removal(pod);
      const note = withoutCall(pod.note, deadlineMs);
      return { note: isSuccess(reply) ? { ...note, preparedAs: called.incarnation } : note };
    });
  }
}

function describeResults(results: readonly Result[]): string {
  const lines = Object.entries(byAnswer(results)).map(
    ([answer, names]) => `${listOf(names)} ${answer}`,
  );
  return lines.slice(0, 3).join('; ');
}

export function prepareActivities(tools: Tools): Pick<DownscaleActivities, 'preparePods'> {
  return {
    async preparePods(start) {
      const { order } = start;
      const zone = zoneToShrink(await readForOrder(tools, start), order, tools.now());
      if ('kind' in zone) throw ApplicationFailure.nonRetryable(zone.reason, OVERTAKEN);
      const { preparation } = order;
      if (!preparation || isFenced(zone, order)) {
        throw ApplicationFailure.nonRetryable('it has been withdrawn', OVERTAKEN);
      }

      const attempt = new Attempt(tools, order, preparation, zone);
      const leavers = unpreparedLeavers(zone, order);
      const waiting = new Set(leavers.map(({ name }) => name));
      const results: Result[] = [];
      const failures = (): Result[] => results.filter(({ outcome }) => outcome !== 'prepared');
      reportProgress(() => {
        const silent = [...waiting].map((name): Result => ({
          name,
          answer: 'did not answer yet',
          outcome: 'retry',
        }));
        return describeResults([...failures(), ...silent]);
      });

      const call = `POST ${preparation.endpoint.path} on port ${preparation.endpoint.port}`;
      // Highest first, as the controller removes them. A final refusal does not wait for the others.
      await pLimit(PARALLEL_CALLS).map(leavers.toReversed(), async (leaver) => {
        if (results.some(({ outcome }) => outcome === 'final')) return;
        const result = await attempt.prepare(leaver);
        waiting.delete(leaver.name);
        results.push(result);
        if (result.outcome !== 'final') return;
        throw ApplicationFailure.nonRetryable(
          `${describeResults([result])} to ${call}`,
          'PodRefused',
        );
      });
      if (failures().length > 0) {
        throw ApplicationFailure.retryable(describeResults(failures()), 'PodUnprepared');
      }

      if (results.length > 0) {
        const leaving = listOf(dataHolders(zone, order.to).map(({ name }) => name));
        const message = `Prepared ${leaving} for shutdown (${call}), in workflow ${order.owner}.`;
        void tools.events.record(subjectOf(order.workload), {
          type: 'Normal',
          reason: 'Prepared',
          message,
        });
      }
      return byAnswer(results);
    },
  };
}
