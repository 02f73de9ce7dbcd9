import { NativeConnection, Worker } from '@temporalio/worker';
import { guarded } from '../../activities/index.ts';
import { watchdogWaits } from '../../activities/watchdog/waits.ts';
import type { Context } from '../../context/context.ts';
import { messageOf } from '../../rules/text.ts';
import { SECOND_MS } from '../../rules/time.ts';
import type { Service } from '../../runtime/health-server.ts';
import { counter } from '../../runtime/metrics.ts';
import { sleep } from '../../runtime/wait.ts';
import { waitsQueueOf } from '../../workflows/contract/watchdog.ts';
import { ConfigFiles } from './config-files.ts';
import { Roster } from './reconciler.ts';

// A probe takes two and a restarter at most two, in each namespace.
const WAIT_SLOTS = 20_000;

const reloads = counter('zonegate_watchdog_reloads_total', 'Changes of the watchdog files.', [
  'outcome',
]);

/** Without files it still runs, to retire the watchdogs of an earlier configuration. */
export async function startWatchdog(
  context: Context,
  paths: readonly string[],
): Promise<Pick<Service, 'stop'>> {
  const config = await ConfigFiles.load(paths, context.log);
  const roster = new Roster(context, config);
  const stopping = new AbortController();
  const { signal } = stopping;
  void roster.run(signal);
  void config.follow(signal, (accepted) => {
    reloads.inc({ outcome: accepted ? 'accepted' : 'refused' });
    if (accepted) roster.reconfigure();
  });
  const waiting = paths.length > 0 ? keepServingWaits(context, signal) : undefined;
  return {
    async stop() {
      stopping.abort();
      await waiting;
    },
  };
}

async function keepServingWaits(context: Context, signal: AbortSignal): Promise<void> {
  let trouble: string | undefined;
  while (!signal.aborted) {
    await serveWaits(context, signal).catch((error: unknown) => {
      const message = `The watchdog cannot probe: ${messageOf(error)}`;
      if (message !== trouble) context.log.warn(message);
      trouble = message;
    });
    await sleep(SECOND_MS, signal);
  }
}

async function serveWaits(context: Context, signal: AbortSignal): Promise<void> {
  const { target, taskQueue } = context.temporal;
  const { namespace, ...address } = target;
  const connection = await NativeConnection.connect(address);
  try {
    const worker = await Worker.create({
      connection,
      namespace,
      taskQueue: waitsQueueOf(taskQueue),
      activities: guarded(context, { ...watchdogWaits(context) }),
      maxConcurrentActivityTaskExecutions: WAIT_SLOTS,
      // Every wait sends heartbeats for as long as it lives, so they are most of Temporal's load.
      maxHeartbeatThrottleInterval: '4s',
    });
    await worker.runUntil(async () => {
      while (!signal.aborted) await sleep(60 * SECOND_MS, signal);
    });
  } finally {
    await connection.close();
  }
}
