import { SECOND_MS } from '../rules/time.ts';
import { beforeScrape, gauge, startCountersOf } from '../runtime/metrics.ts';
import type { ConnectionSettings } from '../runtime/settings.ts';
import type { Temporal } from './connection.ts';

// Well within Prometheus's default scrape timeout of 10 s.
const PROBE_MS = 3 * SECOND_MS;

const temporalReachable = gauge(
  'zonegate_temporal_reachable',
  '1 if Temporal answered this process during the scrape.',
);

function isReachable(temporal: Temporal): Promise<boolean> {
  const { namespace } = temporal.target;
  const { workflowService } = temporal.client;
  return temporal
    .before(Date.now() + PROBE_MS, () => workflowService.describeNamespace({ namespace }))
    .then(() => true)
    .catch(() => false);
}

/** What every serving process reports, whatever its roles. */
export function startProcessMetrics({ namespaces }: ConnectionSettings, temporal: Temporal): void {
  if (namespaces !== 'all') namespaces.forEach(startCountersOf);
  beforeScrape(async () => temporalReachable.set(Number(await isReachable(temporal))));
}
