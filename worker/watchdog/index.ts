import { isDeepStrictEqual } from 'node:util';
import { guarded } from '../../activities/index.ts';
import { watchdogWaits } from '../../activities/watchdog/waits.ts';
import type { Context } from '../../context/context.ts';
import { type ConfigFile, parseConfig, readConfigFile } from '../../kube/watchdog/config.ts';
import { SECOND_MS } from '../../rules/time.ts';
import { UserError } from '../../runtime/errors.ts';
import type { Service } from '../../runtime/health-server.ts';
import { Loop } from '../../runtime/loop.ts';
import { counter } from '../../runtime/metrics.ts';
import { sleep } from '../../runtime/wait.ts';
import { waitsQueueOf } from '../../workflows/contract/watchdog.ts';
import { TemporalWorker } from '../temporal-worker.ts';
import { WatchdogReconciler } from './reconciler.ts';
import { WaitTakeover } from './takeover.ts';

// The files are polled: a mounted ConfigMap changes by a swap of links that file watches miss.
const POLL_MS = SECOND_MS;
const SETTLE_MS = 200;
// In each namespace, a probe or a restarter runs up to two waiting activities.
const WAIT_SLOTS = 20_000;

const REFUSED = 'The watchdog configuration is refused';

const reloads = counter('zonegate_watchdog_reloads_total', 'Changes of the watchdog files.', [
  'outcome',
]);

/** Without files it still runs, to stop the watchdogs of an earlier configuration. */
export async function startWatchdog(
  context: Context,
  paths: readonly string[],
): Promise<Pick<Service, 'stop'>> {
  const { log } = context;
  const read = (): Promise<ConfigFile[]> => Promise.all([...new Set(paths)].map(readConfigFile));
  let files = await read();
  const first = parseConfig(files);
  for (const warning of first.warnings) log.warn(warning);
  // At the start there is no good configuration to fall back on.
  if (first.errors.length > 0) throw new UserError([`${REFUSED}.`, ...first.errors].join('\n  '));
  const reconciler = new WatchdogReconciler(context, first.specs);

  async function reloadIfChanged(): Promise<void> {
    const changed = await read();
    if (isDeepStrictEqual(changed, files)) return;
    // A file that is only half written may still be valid.
    await sleep(SETTLE_MS);
    if (!isDeepStrictEqual(changed, await read())) return;
    files = changed;
    const { specs, errors, warnings } = parseConfig(files);
    for (const warning of warnings) log.warn(warning);
    reloads.inc({ outcome: errors.length > 0 ? 'refused' : 'accepted' });
    if (errors.length > 0) {
      log.error(`${REFUSED}, and the last good one stays: ${errors.join('; ')}`);
    } else {
      log.info('Reloaded the watchdog configuration');
      reconciler.reconfigure(specs);
    }
  }

  const reloading = new Loop(log, { work: reloadIfChanged, pauseMs: () => POLL_MS });
  const waits = paths.length > 0 ? serveWaits(context) : undefined;
  return {
    async stop() {
      reconciler.stop();
      await Promise.all([reloading.stop(), waits?.stop()]);
    },
  };
}

function serveWaits(context: Context): Pick<Service, 'stop'> {
  const takeover = new WaitTakeover(context);
  const worker = new TemporalWorker(context, {
    taskQueue: waitsQueueOf(context.temporal.taskQueue),
    identity: takeover.identity,
    activities: guarded(context, { ...watchdogWaits(context) }, (wait) =>
      takeover.maySkipHeartbeat(wait),
    ),
    maxConcurrentActivityTaskExecutions: WAIT_SLOTS,
    // Half of the silence after which another worker takes a wait over.
    maxHeartbeatThrottleInterval: '4s',
  });
  return { stop: () => worker.stop().finally(() => takeover.stop()) };
}
