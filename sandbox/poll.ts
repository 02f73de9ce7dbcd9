import { sleep } from '../runtime/wait.ts';

export interface PollOptions {
  timeoutMs?: number;
  /** The longest pause between tries. The first pauses are shorter. */
  intervalMs?: number;
  signal?: AbortSignal;
}

/** Repeats `attempt` until it no longer throws. When time runs out, its last error is thrown. */
export async function eventually<T>(
  attempt: () => T | Promise<T>,
  { timeoutMs = 60_000, intervalMs = 500, signal }: PollOptions = {},
): Promise<T> {
  const deadlineMs = Date.now() + timeoutMs;
  for (let pauseMs = 25; ; pauseMs *= 1.5) {
    signal?.throwIfAborted();
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() >= deadlineMs) throw error;
    }
    await sleep(Math.min(pauseMs, intervalMs), signal);
  }
}
