import type { Context } from '../context/context.ts';
import { KEYS } from '../rules/keys.ts';
import { describeWorkload, type Workload } from '../rules/workload.ts';
import { metrics } from '../runtime/metrics.ts';
import type { Answer } from './admission-review.ts';

/** The break-glass. `deed` completes "Admitted ...". */
export function admitByBypass(
  { events }: Context,
  workload: Workload,
  deed: string,
  dryRun: boolean,
): Answer {
  const risk = 'pods leave unprepared, and other zones are not checked';
  const orField = workload.settings.zoneGroup ? ', or its ZoneGroup has spec.bypassUntil' : '';
  const message = `Admitted ${deed} because ${describeWorkload(workload)} has ${KEYS.bypassUntil}${orField}: ${risk}.`;
  if (!dryRun) {
    metrics.bypasses.inc({ namespace: workload.namespace });
    void events.warning(workload, 'Bypassed', message);
  }
  return { allowed: true, outcome: 'bypassed', warnings: [message], workload };
}
