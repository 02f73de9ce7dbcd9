import { sleep } from '../../runtime/wait.ts';
import { eventually as poll, type PollOptions } from '../../sandbox/poll.ts';

// This only tells stuck from slow. On a busy machine, three zones take a minute to shrink in turn.
const TIMEOUT_MS = 150_000;

/** For a patch. If the object changes meanwhile, the API server asks a slow webhook all over again. */
export const ADMISSION = { timeoutMs: 60_000 };

export function eventually<T>(attempt: () => T | Promise<T>, options?: PollOptions): Promise<T> {
  return poll(attempt, { timeoutMs: TIMEOUT_MS, ...options });
}

/** For a promise that something does not happen: `check` must pass all the while. */
export async function consistently(check: () => unknown, forMs: number): Promise<void> {
  const endMs = Date.now() + forMs;
  while (Date.now() < endMs) {
    await check();
    await sleep(Math.min(200, endMs - Date.now()));
  }
  await check();
}
