import { Context, type Info } from '@temporalio/activity';
import type { Zone } from '../rules/snapshot.ts';
import { SECOND_MS } from '../rules/time.ts';
import { sleep } from '../runtime/wait.ts';
import type { DownscaleStart } from '../workflows/contract/starts.ts';
import type { WorkerContext } from './context.ts';

const HEARTBEAT_MS = 1000;

const progressOf = new WeakMap<Context, () => string>();

/** Sets the line that the heartbeats carry, which the Temporal UI shows for a pending activity. */
export function reportProgress(describe: () => string): void {
  progressOf.set(Context.current(), describe);
}

/** Whether an activity can do with few heartbeats, and so learn late of its cancellation. */
export type IsUnhurried = (activity: Info) => boolean;

/** Heartbeats are how Temporal notices a dead worker, and how a cancellation gets here. */
export async function withHeartbeats<T>(
  work: () => Promise<T>,
  isUnhurried?: IsUnhurried,
): Promise<T> {
  const context = Context.current();
  const { heartbeatTimeoutMs } = context.info;
  if (!heartbeatTimeoutMs) return work();
  let dueAtMs = 0;
  const timer = setInterval(() => {
    if (isUnhurried?.(context.info) && Date.now() < dueAtMs) return;
    dueAtMs = Date.now() + heartbeatTimeoutMs / 3;
    context.heartbeat(progressOf.get(context)?.());
  }, HEARTBEAT_MS);
  try {
    return await work();
  } finally {
    clearInterval(timer);
  }
}

interface Looking<T> {
  /** Reads the API server. Undefined means that the wait goes on. */
  look: () => Promise<T | undefined>;
  /** The longest wait for a change, in case a watch is cut. */
  retryMs?: () => number;
  /** Whether the watches show that `look` would find nothing. It is then skipped for `trustMs`. */
  watch?: { showsNothing: (zone: Zone) => boolean; trustMs: number };
}

/** Looks again at each change of the downscale's workload or of its pods. */
export async function lookUntil<T>(
  context: WorkerContext,
  { group, order: { workload } }: DownscaleStart,
  { look, retryMs = () => SECOND_MS, watch }: Looking<T>,
): Promise<T> {
  let lookedAtMs = Date.now();
  const maySkip = (): boolean => {
    if (!watch || Date.now() - lookedAtMs >= watch.trustMs) return false;
    const zone = context.watchedZones(group)?.find((one) => one.workload.uid === workload.uid);
    return zone !== undefined && watch.showsNothing(zone);
  };
  const { cancellationSignal } = Context.current();
  for (;;) {
    cancellationSignal.throwIfAborted();
    const round = new AbortController();
    try {
      // Subscribed before the look, so that no change falls between the two.
      const changed = context.nextChange(workload, round.signal);
      if (!maySkip()) {
        lookedAtMs = Date.now();
        const found = await look();
        if (found !== undefined) return found;
      }
      const over = AbortSignal.any([round.signal, cancellationSignal]);
      await Promise.race([changed, sleep(retryMs(), over)]);
    } finally {
      round.abort();
    }
  }
}
