import { messageOf } from '../rules/text.ts';
import type { Log } from './log.ts';
import { sleep } from './wait.ts';

interface LoopOptions {
  work: () => Promise<void>;
  /** By the number of failures in a row. */
  pauseMs: (failures: number) => number;
  /** A pause that `wake` does not cut short. */
  leastGapMs?: number;
  /** Comes before an error's own message. */
  failurePrefix?: string;
}

/** Repeats some work until it is stopped. A failure that only repeats is logged once. */
export class Loop {
  /** Why the last round failed, if it did. */
  failure?: string;
  private readonly stopping = new AbortController();
  readonly signal = this.stopping.signal;
  private wakeUp = new AbortController();
  private readonly ended: Promise<void>;

  constructor(log: Log, options: LoopOptions) {
    // The work may use its loop, so it begins only once that exists.
    this.ended = Promise.resolve().then(() => this.run(log, options));
  }

  /** Skips the pause, also where that has not begun yet. */
  wake(): void {
    this.wakeUp.abort();
  }

  /** Resolves once the work in progress has ended. */
  stop(): Promise<void> {
    this.stopping.abort();
    this.wake();
    return this.ended;
  }

  private async run(log: Log, options: LoopOptions): Promise<void> {
    const { work, pauseMs, leastGapMs = 0, failurePrefix = '' } = options;
    const describe = (error: unknown): string | undefined =>
      this.signal.aborted ? undefined : failurePrefix + messageOf(error);
    for (let failures = 0; !this.signal.aborted;) {
      this.wakeUp = new AbortController();
      const failure = await work().then(() => undefined, describe);
      if (failure !== undefined && failure !== this.failure) log.warn(failure);
      this.failure = failure;
      failures = failure === undefined ? 0 : failures + 1;
      await sleep(pauseMs(failures), this.wakeUp.signal);
      await sleep(leastGapMs, this.signal);
    }
  }
}
