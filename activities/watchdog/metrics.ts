import { Gauge } from 'prom-client';
import { counter, registry } from '../../runtime/metrics.ts';

export const moves = counter('zonegate_watchdog_moves_total', 'Actions on watchdog targets.', [
  'namespace',
  'probe',
  'action',
]);

export const restarts = counter(
  'zonegate_watchdog_restarts_total',
  'Crash-looping dependants deleted.',
  ['namespace', 'service'],
);

const probing = new Set<{ namespace: string; probe: string; verdict: string }>();

new Gauge({
  name: 'zonegate_watchdog_verdict',
  help: 'The verdict of each probe that runs in this worker.',
  labelNames: ['namespace', 'probe', 'verdict'],
  registers: [registry],
  collect() {
    this.reset();
    for (const labels of probing) this.set(labels, 1);
  },
});

/** Shows a verdict until the returned function is called. */
export function showVerdict(namespace: string, probe: string, verdict: string): () => void {
  const labels = { namespace, probe, verdict };
  probing.add(labels);
  return () => probing.delete(labels);
}
