import { sleep } from '../../runtime/wait.ts';

export { eventually } from '../../sandbox/poll.ts';

/** For a promise that something does not happen: `check` must pass all the while. */
export async function consistently(check: () => unknown, forMs: number): Promise<void> {
  const endMs = Date.now() + forMs;
  while (Date.now() < endMs) {
    await check();
    await sleep(Math.min(200, endMs - Date.now()));
  }
  await check();
}
