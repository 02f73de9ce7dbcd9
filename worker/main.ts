import { createActivities } from '../activities/index.ts';
import type { Tools } from '../activities/tools.ts';
import type { Context } from '../kube/context.ts';
import { GroupReader } from '../kube/group-reader.ts';
import type { Service } from '../runtime/health-server.ts';
import type { WorkerSettings } from '../runtime/worker-settings.ts';
import { lookAfterHolds } from './autoscale.ts';
import { GroupMetrics } from './group-metrics.ts';
import { sweep } from './sweep.ts';
import { installRuntime, TemporalWorker } from './temporal-worker.ts';
import { startWatchdog } from './watchdog/index.ts';
import { Watcher } from './watcher.ts';
import { pollZoneTracker } from './zone-tracker.ts';

export function createTools(context: Context, worker: WorkerSettings, watcher: Watcher): Tools {
  return {
    ...context,
    worker,
    reader: new GroupReader({
      ...context,
      markers: worker.markers,
      drainingNodes: () => watcher.drainingNodes(),
    }),
    now: Date.now,
    nextChange: (workload, signal) => watcher.nextChange(workload, signal),
  };
}

/** The watcher runs whether or not Temporal can be reached, since growth depends on it. */
export async function startWorker(
  context: Context,
  settings: WorkerSettings,
  watchdogFiles: readonly string[] = [],
): Promise<Service> {
  installRuntime(context.log);
  const watchdog = await startWatchdog(context, watchdogFiles);
  const holds = lookAfterHolds(context);
  const watcher = new Watcher(context, settings);
  new GroupMetrics(context, watcher).start(settings.resyncMs);
  const tools = createTools(context, settings, watcher);
  const worker = new TemporalWorker(context, createActivities(tools));
  void watcher.repeat(settings.sweepMs, async (group) => {
    const snapshot = watcher.snapshot(group);
    if (snapshot) await sweep(tools, snapshot);
  });
  void pollZoneTracker(context, watcher, settings.resyncMs);
  return {
    unready: () => (watcher.isSynced() ? worker.unready() : 'listing workloads and pods'),
    async stop() {
      holds.stop();
      await Promise.all([watchdog.stop(), worker.stop()]);
      watcher.stop();
    },
  };
}
