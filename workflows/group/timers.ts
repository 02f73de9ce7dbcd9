import { MINUTE_MS, SECOND_MS } from '../../rules/time.ts';
import type { GroupState } from './state.ts';
import { ResettableTimer } from '../timing.ts';

const LONGEST_RETRY_MS = 30 * SECOND_MS;
// A missing reference may stay missing for months, and each reconcile adds to the history.
const LONGEST_PARTIAL_RETRY_MS = 10 * MINUTE_MS;

/** The timers that requeue a reconcile although nothing in the cluster has changed. */
export class GroupTimers {
  private readonly cooldown = new ResettableTimer(() => (this.state.isStale = true));
  private readonly recheck = new ResettableTimer(() => (this.state.isStale = true));
  private readonly retry = new ResettableTimer(() => (this.state.isStale = true));
  private readonly pause = new ResettableTimer(() => this.endPause());
  private failingSinceMs?: number;

  constructor(private readonly state: GroupState) {}

  update(): void {
    const { lastResult, unreadable, memory } = this.state;
    const nowMs = Date.now();
    this.pause.set(memory.ledger.pause?.untilMs, nowMs, 'The pause runs out');
    this.retry.set(this.retryAtMs(nowMs), nowMs, 'Try again to read the group');
    if (unreadable !== undefined || !lastResult) return;
    const [next] = lastResult.zones
      .flatMap(({ cooldown }) => cooldown ?? [])
      .sort((one, other) => (one.untilMs ?? 0) - (other.untilMs ?? 0));
    this.cooldown.set(next?.untilMs, lastResult.atMs, `Cooldown: ${next?.reason ?? ''}`);
    this.recheck.set(lastResult.recheckAtMs, lastResult.atMs, 'A permit lapses or a wait ends');
  }

  /** Waiting as long as reads have been failing doubles the gap, however often others reconcile. */
  private retryAtMs(nowMs: number): number | undefined {
    const { lastResult, unreadable } = this.state;
    const isFailing = unreadable !== undefined || lastResult?.isIncomplete;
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
