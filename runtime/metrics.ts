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
  labelNames: readonly Label[],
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
