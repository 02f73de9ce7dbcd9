import { SECOND_MS } from '../rules/time.ts';
import { beforeScrape, gauge, startCountersOf } from '../runtime/metrics.ts';
import type { ConnectionSettings } from '../runtime/settings.ts';
import type { RemoteCodec } from './codec.ts';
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

/** Registered only here, since a gauge without labels would report 0 where there is no codec. */
function startCodecMetric(codec: RemoteCodec): void {
  const help = '1 if the codec server encoded and decoded a payload during the scrape.';
  const reachable = gauge('zonegate_codec_reachable', help);
  beforeScrape(() =>
    codec.probe().then(
      () => reachable.set(1),
      () => reachable.set(0),
    ),
  );
}

/** What every serving process reports, whatever its roles. */
export function startProcessMetrics({ namespaces }: ConnectionSettings, temporal: Temporal): void {
  if (namespaces !== 'all') namespaces.forEach(startCountersOf);
  beforeScrape(async () => temporalReachable.set(Number(await isReachable(temporal))));
  if (temporal.codec) startCodecMetric(temporal.codec);
}
