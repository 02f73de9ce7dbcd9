import PQueue from 'p-queue';
import { within } from '../runtime/wait.ts';

// More share their reads better, but on two cores they would all run out of time together.
const GROUPS_AT_ONCE = 16;

interface Claim {
  /** After this the turn is of no use. */
  latestMs: number;
  /** Its downscale may be running, and would be wasted if it timed out. */
  hasBegun: boolean;
  /** The turn lasts until this settles. */
  done: Promise<unknown>;
}

/** Bounds the groups that a webhook works for at once. */
export class Turns {
  private readonly queue = new PQueue({ concurrency: GROUPS_AT_ONCE });

  /** False if no turn came in time. */
  async take({ latestMs, hasBegun, done }: Claim): Promise<boolean> {
    // Whoever has the most time left is the likeliest to finish.
    const priority = hasBegun ? Infinity : latestMs;
    const givenUp = new AbortController();
    const turn = new Promise<true>((begin) => {
      const work = (): Promise<unknown> => {
        begin(true);
        return done;
      };
      this.queue.add(work, { priority, signal: givenUp.signal }).catch(() => undefined);
    });
    if (await within(latestMs, turn)) return true;
    givenUp.abort();
    return false;
  }
}
