import {
  type ActivityInterceptorsFactory,
  type BufferedMetricUpdate,
  MetricsBuffer,
} from '@temporalio/worker';
import { SECOND_MS } from '../rules/time.ts';
import { reconcileLabels, reconciles } from '../runtime/metrics-inherited.ts';
import {
  beforeScrape,
  counter,
  gauge,
  histogram,
  nondeterminismErrors,
} from '../runtime/metrics.ts';
import type { GroupActivities, ReconcileInput } from '../workflows/contract/activities.ts';

type Labels = Record<string, string>;
type Recorder = (labels: Labels, value: number) => void;

// prom-client wants a metric's labels beforehand, and Temporal's differ from one update to the next.
const LABELS = [
  'namespace',
  'task_queue',
  'workflow_type',
  'activity_type',
  'operation',
  'status_code',
  'failure_reason',
  'poller_type',
  'worker_type',
];

const RECONCILE: keyof GroupActivities = 'reviewGroup';

/** Named as Temporal's own exporter does with its suffixes on. */
function recorderFor({ name, kind, unit, description }: BufferedMetricUpdate['metric']): Recorder {
  const help = description || name;
  if (kind === 'histogram') {
    const metric = histogram(unit === 's' ? `${name}_seconds` : name, help, LABELS);
    return (labels, value) => metric.observe(labels, value);
  }
  if (kind === 'counter') {
    const metric = counter(`${name}_total`, help, LABELS);
    return (labels, value) => metric.inc(labels, value);
  }
  const metric = gauge(name, help, LABELS);
  return (labels, value) => metric[kind === 'gauge' ? 'set' : 'inc'](labels, value);
}

/** Brings what Temporal's runtime measures into our registry, so that one port serves both. */
export function bufferIntoRegistry(): MetricsBuffer {
  const buffer = new MetricsBuffer({ maxBufferSize: 50_000, useSecondsForDurations: true });
  const recorders = new Map<string, Recorder>();
  const drain = (): void => {
    for (const { metric, value, attributes } of buffer.retrieveUpdates()) {
      const record = recorders.get(metric.name) ?? recorderFor(metric);
      recorders.set(metric.name, record);
      const known = LABELS.filter((label) => label in attributes);
      record(Object.fromEntries(known.map((label) => [label, String(attributes[label])])), value);
      if (attributes.failure_reason === 'NonDeterminismError') nondeterminismErrors.inc(value);
    }
  };
  beforeScrape(drain);
  setInterval(drain, SECOND_MS).unref();
  return buffer;
}

export const measureReconciles: ActivityInterceptorsFactory = ({ info }) => {
  if (info.activityType !== RECONCILE) return {};
  return {
    inbound: {
      async execute(input, next) {
        const labels = reconcileLabels((input.args[0] as ReconcileInput).group);
        const stop = reconciles.duration.startTimer(labels);
        reconciles.total.inc(labels);
        try {
          return await next(input);
        } catch (error) {
          reconciles.failed.inc(labels);
          throw error;
        } finally {
          stop();
        }
      },
    },
  };
};
