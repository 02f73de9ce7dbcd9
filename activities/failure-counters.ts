import pLimit from 'p-limit';
import { KEYS } from '../rules/keys.ts';
import {
  applicationOf,
  describeFailedPreparation,
  firstPostOf,
  hadUnrecordedPost,
} from '../rules/pod.ts';
import type { FirstPost, Pod } from '../rules/snapshot.ts';
import { SECOND_MS } from '../rules/time.ts';
import { preparationOf, type Workload } from '../rules/workload.ts';
import { metrics } from '../runtime/metrics.ts';
import { changePreparationRecord } from './preparation-records.ts';
import { callInTurn, describeReply, isFinalRefusal, isSuccess } from './pod-http.ts';
import type { WorkerContext } from './context.ts';

// An application that flushes during the POST may answer 2xx even if the flush failed. Only its
// failure counters show that.

const TIMEOUT_MS = 5 * SECOND_MS;
const LARGEST_PAGE_MIB = 16;
// Bounds the memory that the pages of one downscale take.
const PARALLEL_PAGES = 16;

type Counters = FirstPost['counters'];

/** Why a pod does not count as prepared. */
export interface Obstacle {
  /** Completes "<pod> ...". */
  answer: string;
  outcome: 'retry' | 'final';
}

/** The sum of a metric's series in a page of Prometheus's text format. NaN for a bad value. */
export function sumOf(page: string, name: string): number | undefined {
  let sum: number | undefined;
  for (const [line] of page.matchAll(new RegExp(`^${name}[{ \\t].*`, 'gm'))) {
    // A label's value may hold any character, and nothing after the labels holds a brace.
    const afterLabels = line.slice(Math.max(name.length, line.lastIndexOf('}') + 1));
    sum = (sum ?? 0) + Number.parseFloat(afterLabels);
  }
  return sum;
}

/** Reads the failure counters of a workload's pods. With none named, it calls no pod. */
export class FailureCounters {
  private readonly pages = pLimit(PARALLEL_PAGES);

  constructor(
    private readonly context: WorkerContext,
    private readonly workload: Workload,
  ) {}

  /** What to record before a POST. An earlier POST to this container start keeps its record. */
  async beforePost(pod: Pod, readAtMs: number): Promise<FirstPost | Obstacle> {
    const known = firstPostOf(this.workload, pod);
    if (known) return known.failure === undefined ? known : failed(known.failure);
    const read = await this.read(pod, readAtMs);
    if ('outcome' in read) return read;
    // Version 1 kept no counters, so any failure so far may be that of its POST.
    const counters = hadUnrecordedPost(pod) ? {} : read.counters;
    return { start: applicationOf(this.workload, pod)?.start ?? '', counters };
  }

  /** A counter that has risen is marked on the pod, since a later POST would hide it. */
  async check(pod: Pod, readAtMs: number): Promise<Obstacle | undefined> {
    // With no record, any failure since the application started may be the preparation's.
    const start = applicationOf(this.workload, pod)?.start ?? '';
    const first = firstPostOf(this.workload, pod) ?? { start, counters: {} };
    if (first.failure !== undefined) return failed(first.failure);
    const read = await this.read(pod, readAtMs);
    if ('outcome' in read) return read;
    const before = new Map(Object.entries(first.counters));
    const risen = Object.entries(read.counters).find(
      ([name, count]) => count > (before.get(name) ?? 0),
    );
    if (!risen) return undefined;

    const [name, count] = risen;
    const failure = `${name} rose from ${before.get(name) ?? 0} to ${count}`;
    await this.mark(pod, { ...first, failure });
    return failed(failure);
  }

  private async mark(pod: Pod, firstPost: FirstPost): Promise<void> {
    const annotations = { [KEYS.firstPost]: JSON.stringify(firstPost) };
    await changePreparationRecord(this.context.kube, pod, (live) => ({
      record: live.preparationRecord ?? null,
      annotations,
    }));
    metrics.preparationFailures.inc({ namespace: pod.namespace });
    const message = describeFailedPreparation(this.workload, { ...pod, firstPost }) ?? '';
    await this.context.events.warning(this.workload, 'PreparationFailed', message);
  }

  private async read(pod: Pod, readAtMs: number): Promise<{ counters: Counters } | Obstacle> {
    const { workload, context } = this;
    const preparation = preparationOf(workload);
    if (!preparation?.failureMetrics) return { counters: {} };
    const { failureMetrics } = preparation;
    const endpoint = { ...preparation.endpoint, path: '/metrics' };
    const largestBytes = LARGEST_PAGE_MIB * 1024 * 1024;
    const call = { method: 'GET', workload, pod, readAtMs, endpoint, largestBytes } as const;

    return this.pages(async () => {
      const reply = await callInTurn(context.kube, call, context.worker.pods, TIMEOUT_MS);
      if (reply.kind !== 'answered' || !isSuccess(reply)) {
        const outcome = isFinalRefusal(reply) ? 'final' : 'retry';
        return { answer: `${describeReply(reply)} to GET /metrics`, outcome };
      }
      if (reply.isCut) {
        const answer = `has a /metrics page that is cut short or over ${LARGEST_PAGE_MIB} MiB`;
        return { answer, outcome: 'retry' };
      }
      const sums = failureMetrics.map((name) => [name, sumOf(reply.body, name) ?? NaN] as const);
      const lacking = sums.find(([, sum]) => !Number.isFinite(sum));
      if (!lacking) return { counters: Object.fromEntries(sums) };
      const answer = `has no counter ${lacking[0]} on /metrics, which ${KEYS.failureMetrics} names`;
      return { answer, outcome: 'final' };
    });
  }
}

function failed(failure: string): Obstacle {
  return { answer: `counted a failure while it was prepared (${failure})`, outcome: 'final' };
}
