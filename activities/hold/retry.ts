import { SECOND_MS } from '../../rules/time.ts';
import { sleep } from '../../runtime/wait.ts';
import { hasStatus } from '../../kube/client.ts';

/** client-go, and so kubectl, sends a request again this often when it is told to retry. */
export const KUBECTL_RESENDS = 10;

/**
 * Asks again for as long as the webhook answers 429, which means that pods are being prepared, and
 * `shouldRetry` agrees. A preparation that nobody asks about any more is undone.
 */
export async function retryWhilePreparing<T>(
  ask: () => Promise<T>,
  shouldRetry: (answer: string, resends: number) => boolean,
): Promise<T> {
  for (let resends = 0; ; resends++) {
    try {
      return await ask();
    } catch (error) {
      if (!hasStatus(error, 429) || !shouldRetry(error.message, resends)) throw error;
      await sleep(SECOND_MS);
    }
  }
}
