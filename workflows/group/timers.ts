import { MINUTE_MS, SECOND_MS } from '../../rules/time.ts';
import type { GroupState } from './state.ts';
import { ResettableTimer } from '../timing.ts';

const LONGEST_RETRY_MS = 30 * SECOND_MS;
// A reference that does not exist may stay so for months, and each look adds to the history.
const LONGEST_PARTIAL_RETRY_MS = 10 * MINUTE_MS;

/** The timers after which a group looks again though nothing in the cluster has changed. */
export class GroupAlarms {
  private readonly cooldown = new ResettableTimer(() => (this.state.isStale = true));
  private readonly recheck = new ResettableTimer(() => (this.state.isStale = true));
  private readonly retry = new ResettableTimer(() => (this.state.isStale = true));
  private readonly pause = new ResettableTimer(() => this.endPause());
  private failingSinceMs?: number;

  constructor(private readonly state: GroupState) {}

  update(): void {
    const { review, unreadable, memory } = this.state;
    const nowMs = Date.now();
    this.pause.set(memory.ledger.pause?.untilMs, nowMs, 'The pause runs out');
    this.retry.set(this.retryAtMs(nowMs), nowMs, 'Try again to read the group');
    if (unreadable !== undefined || !review) return;
    const [next] = review.zones
      .flatMap(({ cooldown }) => cooldown ?? [])
      .sort((one, other) => (one.untilMs ?? 0) - (other.untilMs ?? 0));
    this.cooldown.set(next?.untilMs, review.atMs, `Cooldown: ${next?.reason ?? ''}`);
    this.recheck.set(review.recheckAtMs, review.atMs, 'A permit lapses or a wait ends');
  }

  /** Waits as long as reads have been failing, which doubles the gap whatever else prompts one. */
  private retryAtMs(nowMs: number): number | undefined {
    const { review, unreadable } = this.state;
    const isFailing = unreadable !== undefined || review?.isIncomplete;
    this.failingSinceMs = isFailing ? (this.failingSinceMs ?? nowMs) : undefined;
    if (this.failingSinceMs === undefined) return undefined;
    const longestMs = unreadable === undefined ? LONGEST_PARTIAL_RETRY_MS : LONGEST_RETRY_MS;
    return nowMs + Math.min(longestMs, Math.max(SECOND_MS, nowMs - this.failingSinceMs));
  }

  private endPause(): void {
    // A new pause may have replaced the one that this timer was for.
    const untilMs = this.state.memory.ledger.pause?.untilMs ?? Infinity;
    if (untilMs <= Date.now()) this.state.setPause(undefined);
    else this.state.isStale = true;
  }
}
