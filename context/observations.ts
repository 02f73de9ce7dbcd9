import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Observation } from '../rules/observation.ts';
import { gistOf, messageOf } from '../rules/text.ts';
import { MINUTE_MS } from '../rules/time.ts';
import { counter } from '../runtime/metrics.ts';
import { startObservation } from '../temporal/observations.ts';
import type { Context } from './context.ts';
import type { EventSubject } from '../kube/events.ts';

// Within this, a retried request, a second webhook and a second replica all make one record.
const PERIOD_MS = 5 * MINUTE_MS;

const observed = counter(
  'zonegate_observations_total',
  'Decisions that --observe-only recorded and did not carry out.',
  ['namespace', 'operation', 'outcome'],
);

/** Puts observations into the log, a metric, an Event and Temporal. Nobody waits for any of that. */
export class Observations {
  private readonly recorded = new LRUCache<string, true>({ ttl: PERIOD_MS, ttlAutopurge: true });

  constructor(private readonly context: Context) {}

  record(subject: EventSubject, group: string | undefined, observation: Observation): void {
    const { namespace, name } = subject;
    const { operation, outcome, summary, reason } = observation;
    const message = `${summary}: ${reason}.`;
    const workflowId = this.newId(subject, gistOf(message));
    if (workflowId === undefined) return;

    const { events, temporal, log } = this.context;
    observed.inc({ namespace, operation, outcome });
    const type = outcome === 'would-refuse' || outcome === 'problem' ? 'Warning' : 'Normal';
    void events.record(subject, { type, reason: 'Observed', message, topic: gistOf(message) });
    const place = { namespace, group, workload: name };
    startObservation(temporal, workflowId, place, observation).catch((error: unknown) =>
      log.warn({ workflowId }, `Cannot record an observation in Temporal: ${messageOf(error)}`),
    );
  }

  /** Undefined for a repeat. */
  private newId({ namespace, name, uid }: EventSubject, topic: string): string | undefined {
    const period = Math.floor(Date.now() / PERIOD_MS);
    const digest = createHash('sha256').update(`${period} ${uid} ${topic}`).digest('hex');
    const workflowId = `observation:${namespace}:${name}:${digest.slice(0, 12)}`;
    if (this.recorded.has(workflowId)) return undefined;
    this.recorded.set(workflowId, true);
    return workflowId;
  }
}
