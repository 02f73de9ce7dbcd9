import { backoffMs, sleep } from '../runtime/wait.ts';
import { hasStatus } from './client.ts';

const ATTEMPTS = 10;

/** Retries a read and its conditional write for as long as the write conflicts, up to a limit. */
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
