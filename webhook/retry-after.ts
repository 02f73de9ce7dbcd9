import { MINUTE_MS, SECOND_MS } from '../rules/time.ts';

const RETURNS_PER_SECOND = 8;

/**
 * Gives each caller that is turned away a later time to come back than the last. Turning one away
 * costs the API server and the webhook a whole request, so hundreds that all came back at once
 * would leave no time for the work. It also makes client-go's ten tries outlast the burst.
 */
export class RetryAfter {
  private lastReturnMs = 0;

  nextSeconds(nowMs: number): number {
    const waitMs = this.lastReturnMs + SECOND_MS / RETURNS_PER_SECOND - nowMs;
    this.lastReturnMs = nowMs + Math.min(Math.max(waitMs, SECOND_MS), MINUTE_MS);
    return Math.round((this.lastReturnMs - nowMs) / SECOND_MS);
  }
}
