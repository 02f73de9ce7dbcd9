import { Context } from '@temporalio/activity';
import type { WorkloadRef } from '../rules/workload.ts';
import { sleep } from '../runtime/wait.ts';
import type { WorkerContext } from './context.ts';

const HEARTBEAT_MS = 1000;

const progressOf = new WeakMap<Context, () => string>();

/** Sets the line that the heartbeats carry, which the Temporal UI shows for a pending activity. */
export function reportProgress(describe: () => string): void {
  progressOf.set(Context.current(), describe);
}

/** Heartbeats are how Temporal notices a dead worker, and how a cancellation gets here. */
export async function withHeartbeats<T>(work: () => Promise<T>): Promise<T> {
  const context = Context.current();
  if (!context.info.heartbeatTimeoutMs) return work();
  const timer = setInterval(() => context.heartbeat(progressOf.get(context)?.()), HEARTBEAT_MS);
  try {
    return await work();
  } finally {
    clearInterval(timer);
  }
}

/** Looks again at each change of the workload, and after `retryMs` in case a watch is cut. */
export async function lookUntil<T>(
  context: WorkerContext,
  workload: WorkloadRef,
  retryMs: () => number,
  look: () => Promise<T | undefined>,
): Promise<T> {
  const { cancellationSignal } = Context.current();
  for (;;) {
    cancellationSignal.throwIfAborted();
    const round = new AbortController();
    const endRound = (): void => round.abort();
    cancellationSignal.addEventListener('abort', endRound);
    try {
      // Subscribed before the look, so that no change falls between the two.
      const changed = context.nextChange(workload, round.signal);
      const found = await look();
      if (found !== undefined) return found;
      await Promise.race([changed, sleep(retryMs(), round.signal)]);
    } finally {
      endRound();
      cancellationSignal.removeEventListener('abort', endRound);
    }
  }
}
