import { ApplicationFailure, Context } from '@temporalio/activity';
import pLimit from 'p-limit';
import { zoneToShrink } from '../rules/downscale.ts';
import { KEYS } from '../rules/keys.ts';
import type { DownscaleOrder } from '../rules/ledger.ts';
import { applyMemory } from '../rules/memory.ts';
import { valid } from '../rules/parsed.ts';
import { firstPostOf, hadUnrecordedPost } from '../rules/pod.ts';
import { isFenced, isPrepared } from '../rules/preparation.ts';
import type { FirstPost, Pod, PreparationRecord, Snapshot, Zone } from '../rules/snapshot.ts';
import { listOf } from '../rules/text.ts';
import { dataHolders, isStateful, type LeavingPod, stateOf } from '../rules/zone.ts';
import { metrics } from '../runtime/metrics.ts';
import { type DownscaleActivities, OVERTAKEN } from '../workflows/contract/activities.ts';
import type { DownscaleStart } from '../workflows/contract/starts.ts';
import { FailureCounters, type Obstacle } from './failure-counters.ts';
import {
  changePreparationRecord,
  LOWEST_COST,
  type PreparationChange,
  type FreshPod,
  removal,
  withCall,
  withoutCall,
} from './preparation-records.ts';
import {
  byAnswer,
  callPod,
  describeAnswers,
  describeReply,
  isFinalRefusal,
  isSuccess,
  PARALLEL_CALLS,
  type Reply,
} from './pod-http.ts';
import { reportProgress } from './progress.ts';
import { readForDownscale, type WorkerContext } from './context.ts';

type Preparation = NonNullable<DownscaleOrder['preparation']>;

interface Result {
  name: string;
  answer: string;
  outcome: 'prepared' | Obstacle['outcome'];
}

/** Only a follower's downscale, or one that a ring has a say in, needs the whole group. */
async function readForOrder(context: WorkerContext, start: DownscaleStart): Promise<Snapshot> {
  const { group, order } = start;
  if (order.byFollower || order.hasRing) {
    return applyMemory(await readForDownscale(context, start)).situation.snapshot;
  }
  const zone = await context.reader.zone(order.workload);
  return { group, zones: zone ? [zone] : [], budgets: valid([]), drainingNodes: new Map() };
}

class Attempt {
  private readonly cancelled = Context.current().cancellationSignal;
  private readonly counters: FailureCounters;

  constructor(
    private readonly context: WorkerContext,
    private readonly order: DownscaleOrder,
    private readonly preparation: Preparation,
    private readonly zone: Zone,
    private readonly readAtMs: number,
  ) {
    this.counters = new FailureCounters(context, zone.workload);
  }

  get call(): string {
    const { path, port } = this.preparation.endpoint;
    return `POST ${path} on port ${port}`;
  }

  /** Undefined for a pod that an earlier attempt prepared, and that still counts as prepared. */
  async prepare({ name, pod }: LeavingPod): Promise<Result | undefined> {
    const later = (answer: string): Result => ({ name, answer, outcome: 'retry' });
    if (!pod) return later('does not exist yet, and its volume may hold data');
    if (isPrepared(pod, this.order.owner)) {
      const obstacle = await this.counters.check(pod, this.readAtMs);
      return obstacle && { name, ...obstacle };
    }
    const unfit = this.unfit(pod);
    if (unfit !== undefined) return later(unfit);
    const firstPost = await this.counters.beforePost(pod, this.readAtMs);
    return { name, ...('outcome' in firstPost ? firstPost : await this.post(pod, firstPost)) };
  }

  private unfit(pod: Pod): string | undefined {
    if (pod.terminating) return 'is restarting';
    if (!pod.hasRun) return 'has not started, and its volume may hold data';
    if (pod.ip === undefined) return 'has no address';
    if (pod.unreadableKey !== undefined) return `has a ${pod.unreadableKey} that cannot be read`;
    // A POST may turn a pod unready.
    const hasHadPost = firstPostOf(this.zone.workload, pod) ?? hadUnrecordedPost(pod);
    const state = hasHadPost ? undefined : stateOf(this.zone, pod, this.context.now());
    // It may be replaying its log, and would answer 2xx and flush only a part.
    return state && state !== 'leaving'
      ? `is ${state}, and is called only once it is available`
      : undefined;
  }

  private async post(pod: Pod, firstPost: FirstPost): Promise<Omit<Result, 'name'>> {
    const { endpoint, attemptMs } = this.preparation;
    let deadlineMs = 0;
    let isFirstCall = true;
    const recorded = await changePreparationRecord(this.context.kube, pod, (current) => {
      // Set here, so that the wait for a turn to write does not use up the call's time.
      deadlineMs = Date.now() + attemptMs;
      isFirstCall = current.preparationRecord === undefined;
      const isSameStart = current.incarnation === pod.incarnation;
      return isSameStart ? this.announcement(current, deadlineMs, firstPost) : undefined;
    });
    if (!recorded) {
      return {
        answer: 'has just restarted, or an earlier call to it may still land',
        outcome: 'retry',
      };
    }

    // A cancellation does not cut the call short: an answer frees the undo from outwaiting it.
    const { workload } = this.zone;
    const call = { method: 'POST', workload, ...recorded, endpoint, deadlineMs } as const;
    const reply = await callPod(call, this.context.worker.pods);
    const hadRecord = firstPostOf(workload, pod) !== undefined;
    const settled =
      reply.kind === 'unanswered'
        ? undefined
        : await this.settle(recorded.pod, deadlineMs, reply, { isFirstCall, hadRecord });

    const outcome = isSuccess(reply) ? 'prepared' : 'failed';
    metrics.preparations.inc({ namespace: pod.namespace, outcome });
    const answer = describeReply(reply);
    if (isFinalRefusal(reply)) return { answer: `${answer} to ${this.call}`, outcome: 'final' };
    if (!isSuccess(reply)) return { answer, outcome: 'retry' };
    const obstacle = settled && (await this.counters.check(settled.pod, settled.readAtMs));
    return obstacle ?? { answer, outcome: 'prepared' };
  }

  private announcement(
    pod: Pod,
    deadlineMs: number,
    firstPost: FirstPost,
  ): PreparationChange | undefined {
    const { owner, grantedAtMs: sinceMs } = this.order;
    const { endpoint } = this.preparation;
    const fresh: PreparationRecord = {
      owner,
      sinceMs,
      endpoint,
      openCallsMs: [],
      costBefore: pod.deletionCost,
    };
    // What an earlier downscale left is taken over, once none of its calls can land any more.
    const isLeftover =
      pod.preparationRecord &&
      pod.preparationRecord.sinceMs < sinceMs &&
      pod.preparationRecord.openCallsMs.every((openMs) => openMs < Date.now());
    const kept = isLeftover
      ? { ...fresh, costBefore: pod.preparationRecord?.costBefore }
      : (pod.preparationRecord ?? fresh);
    const isBeingUndone = (pod.undoCallUntilMs ?? 0) > Date.now();
    if (kept.owner !== owner || isBeingUndone || this.cancelled.aborted) return undefined;
    const steering = isStateful(this.zone) ? undefined : { [KEYS.deletionCost]: LOWEST_COST };
    const record = JSON.stringify(firstPostOf(this.zone.workload, pod) ?? firstPost);
    const annotations = { ...steering, [KEYS.firstPost]: record };
    return { record: withCall(kept, deadlineMs), annotations };
  }

  private settle(
    called: Pod,
    deadlineMs: number,
    reply: Reply,
    { isFirstCall, hadRecord }: { isFirstCall: boolean; hadRecord: boolean },
  ): Promise<FreshPod | undefined> {
    const hadNoEffect = reply.kind === 'unsent' || isFinalRefusal(reply);
    return changePreparationRecord(this.context.kube, called, (pod) => {
      if (pod.preparationRecord?.owner !== this.order.owner) return undefined;
      const isUndisturbed =
        JSON.stringify(pod.preparationRecord) === JSON.stringify(called.preparationRecord);
      // A pod that never got a POST needs no DELETE, which it might never be able to acknowledge.
      if (hadNoEffect && isFirstCall && isUndisturbed) {
        return removal(pod, hadRecord ? {} : { [KEYS.firstPost]: null });
      }
      const kept = withoutCall(pod.preparationRecord, deadlineMs);
      return { record: isSuccess(reply) ? { ...kept, preparedAs: called.incarnation } : kept };
    });
  }
}

export function prepareActivities(
  context: WorkerContext,
): Pick<DownscaleActivities, 'preparePods'> {
  return {
    async preparePods(start) {
      const { order } = start;
      const readAtMs = Date.now();
      const zone = zoneToShrink(await readForOrder(context, start), order, context.now());
      if ('kind' in zone) throw ApplicationFailure.nonRetryable(zone.reason, OVERTAKEN);
      const { preparation } = order;
      if (!preparation || isFenced(zone, order)) {
        throw ApplicationFailure.nonRetryable('it has been withdrawn', OVERTAKEN);
      }

      const attempt = new Attempt(context, order, preparation, zone, readAtMs);
      const leavers = dataHolders(zone, order.to);
      const waiting = new Set(leavers.map(({ name }) => name));
      const results: Result[] = [];
      const failures = (): Result[] => results.filter(({ outcome }) => outcome !== 'prepared');
      reportProgress(() => {
        const silent = [...waiting].map((name): Result => ({
          name,
          answer: 'did not answer yet',
          outcome: 'retry',
        }));
        return describeAnswers([...failures(), ...silent]);
      });

      // Highest first, as the controller removes them. A final refusal does not wait for the others.
      await pLimit(PARALLEL_CALLS).map(leavers.toReversed(), async (leaver) => {
        if (results.some(({ outcome }) => outcome === 'final')) return;
        const result = await attempt.prepare(leaver);
        waiting.delete(leaver.name);
        if (result) results.push(result);
        if (result?.outcome !== 'final') return;
        throw ApplicationFailure.nonRetryable(describeAnswers([result]), 'PodRefused');
      });
      if (failures().length > 0) {
        throw ApplicationFailure.retryable(describeAnswers(failures()), 'PodUnprepared');
      }

      if (results.length > 0) {
        const leaving = listOf(leavers.map(({ name }) => name));
        const message = `Prepared ${leaving} for shutdown (${attempt.call}), in workflow ${order.owner}.`;
        void context.events.normal(order.workload, 'Prepared', message);
      }
      return byAnswer(results);
    },
  };
}
