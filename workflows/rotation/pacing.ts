import { proxyActivities } from '@temporalio/workflow';
import type { BatchStep } from '../../rules/next-step.ts';
import { formatDuration, formatTime } from '../../rules/time.ts';
import { DEFAULT_HEALTH_INTERVAL_MS, type Pacing } from '../../rules/workload.ts';
import { type Requeue, requeueFor } from '../group-link.ts';
import type { RotationActivities } from '../contract/activities.ts';
import type { GroupRef, RotationProgress } from '../contract/starts.ts';
import { summary } from '../timing.ts';

const { checkHealth, findWindow } = proxyActivities<RotationActivities>({
  startToCloseTimeout: '30s',
  heartbeatTimeout: '8s',
});

/** The pacing that a batch must still wait for, although the group would grant it. */
export async function paceBefore(
  group: GroupRef,
  { workload, pacing, mending: needsNoPermit, batches, lastZone, followsCanary }: BatchStep,
  progress: RotationProgress,
): Promise<Requeue | undefined> {
  // Pods that need no permit are down already, or forced, so there is nothing to pace.
  if (needsNoPermit || progress.hurry !== undefined) return undefined;
  if (progress.due?.afterBatches !== batches) {
    progress.due = { afterBatches: batches, sinceMs: Date.now() };
  }
  const { sinceMs } = progress.due;
  if (lastZone === undefined && !followsCanary) return outsideWindow(group, pacing);
  if (lastZone === undefined || lastZone.name === workload.name) {
    const batchWait = timed('batch-wait', 'the wait between batches', sinceMs, pacing.batchWaitMs);
    if (!followsCanary) return batchWait ?? outsideWindow(group, pacing);
    return (
      batchWait ?? (await outsideWindow(group, pacing)) ?? unhealthy(group, pacing, workload.name)
    );
  }
  return (
    timed('soak', `the soak after ${lastZone.name}`, sinceMs, pacing.zoneSoakMs) ??
    (await outsideWindow(group, pacing)) ??
    (await unhealthy(group, pacing, workload.name))
  );
}

function timed(
  cause: 'batch-wait' | 'soak',
  name: string,
  sinceMs: number,
  lengthMs = 0,
): Requeue | undefined {
  const untilMs = sinceMs + lengthMs;
  if (untilMs <= Date.now()) return undefined;
  const reason = `${name} (${formatDuration(lengthMs)}) ends at ${formatTime(untilMs)}`;
  return requeueFor({ cause, reason, untilMs }, untilMs - Date.now());
}

async function outsideWindow(group: GroupRef, { window }: Pacing): Promise<Requeue | undefined> {
  if (!window) return undefined;
  const purpose = summary('Check the maintenance window');
  const untilMs = await findWindow.executeWithOptions(purpose, [{ group, window }]);
  if (untilMs === null) return undefined;
  const reason = `the next maintenance window opens at ${formatTime(untilMs)}`;
  return requeueFor({ cause: 'window', reason, untilMs }, untilMs - Date.now());
}

async function unhealthy(
  group: GroupRef,
  pacing: Pacing,
  zone: string,
): Promise<Requeue | undefined> {
  const { healthQuery: query, healthIntervalMs = DEFAULT_HEALTH_INTERVAL_MS } = pacing;
  if (query === undefined) return undefined;
  const purpose = summary(`Check the health gate before ${zone}`);
  const health = await checkHealth.executeWithOptions(purpose, [{ group, query }]);
  if (health.kind === 'passed') return undefined;
  const verdict = health.kind === 'failed' ? 'failed' : 'could not be measured';
  const reason = `the health gate before ${zone} ${verdict}: ${health.reason}`;
  return requeueFor({ cause: `health-${health.kind}`, reason }, healthIntervalMs);
}
