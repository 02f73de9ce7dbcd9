import { Counter, Histogram, Registry } from 'prom-client';

export const registry = new Registry();

export function counter<Label extends string>(
  name: string,
  help: string,
  labelNames: readonly Label[],
): Counter<Label> {
  return new Counter({ name, help, labelNames, registers: [registry] });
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
