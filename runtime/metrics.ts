import { Counter, Gauge, Histogram, Registry } from 'prom-client';

export const registry = new Registry();

export function counter<Label extends string>(
  name: string,
  help: string,
  labelNames: readonly Label[],
): Counter<Label> {
  return new Counter({ name, help, labelNames, registers: [registry] });
}

export function gauge<Label extends string>(
  name: string,
  help: string,
  labelNames: readonly Label[] = [],
): Gauge<Label> {
  return new Gauge({ name, help, labelNames, registers: [registry] });
}

export function histogram<Label extends string>(
  name: string,
  help: string,
  labelNames: readonly Label[],
): Histogram<Label> {
  const buckets = [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60];
  return new Histogram({ name, help, labelNames, buckets, registers: [registry] });
}

export const metrics = {
  admissions: counter('zonegate_admissions_total', 'Admission requests answered.', [
    'webhook',
    'outcome',
  ]),
  bypasses: counter('zonegate_bypasses_total', 'Requests admitted by the break-glass.', [
    'namespace',
  ]),
  preparations: counter('zonegate_preparations_total', 'Prepare calls to pods.', [
    'namespace',
    'outcome',
  ]),
  preparationFailures: counter(
    'zonegate_preparation_failures_total',
    'Pods that counted a failure while they were prepared.',
    ['namespace'],
  ),
  undos: counter('zonegate_undos_total', 'Undo calls to prepared pods.', ['namespace', 'outcome']),
  rotatedPods: counter('zonegate_rotated_pods_total', 'Pods deleted by rotations.', ['namespace']),
  stalls: counter('zonegate_rotation_stalls_total', 'Reports of a stalled rotation.', [
    'namespace',
    'group',
  ]),
};

export const certificateExpiry = gauge(
  'zonegate_certificate_expiry_timestamp_seconds',
  'When the certificate in use expires.',
  ['use'],
);

export const failurePolicies = gauge(
  'kube_validating_webhook_failure_policy',
  '1 for the failure policy that a webhook has, 0 for the other.',
  ['type', 'webhook', 'policy'],
);

export const nondeterminismErrors = counter(
  'zonegate_nondeterminism_errors_total',
  'Workflow tasks that failed because a history does not fit this version of the code.',
  [],
);

export const lostWorkflows = counter(
  'zonegate_lost_workflows_total',
  'Group workflows that vanished or were terminated while their group stayed.',
  ['namespace'],
);

/** Prometheus sees an increase only between two samples, so a series must exist before it counts. */
export function startCountersOf(namespace: string): void {
  metrics.bypasses.inc({ namespace }, 0);
  metrics.rotatedPods.inc({ namespace }, 0);
  metrics.preparationFailures.inc({ namespace }, 0);
  lostWorkflows.inc({ namespace }, 0);
  for (const outcome of ['prepared', 'failed']) metrics.preparations.inc({ namespace, outcome }, 0);
  for (const outcome of ['undone', 'failed', 'refused']) {
    metrics.undos.inc({ namespace, outcome }, 0);
  }
}

export const readiness = gauge('zonegate_ready', '1 while this role is ready in this process.', [
  'role',
]);

const refreshers: (() => void | Promise<void>)[] = [];

/** Registers a function that refreshes its metrics before each scrape. */
export function beforeScrape(refresh: () => void | Promise<void>): void {
  refreshers.push(refresh);
}

export async function scrape(): Promise<string> {
  await Promise.all(refreshers.map(async (refresh) => refresh()));
  return registry.metrics();
}
