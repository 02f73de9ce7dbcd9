import { backoffMs, sleep } from '../runtime/wait.ts';
import { hasStatus } from './client.ts';

const ATTEMPTS = 10;

/** Repeats a read and its conditional write while other writers get in between. */
export async function untilNoConflict<T>(readAndWrite: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await readAndWrite();
    } catch (error) {
      if (!hasStatus(error, 409) || attempt === ATTEMPTS) throw error;
      await sleep(backoffMs(attempt, 20, 500));
    }
  }
}
