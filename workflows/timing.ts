import { CancellationScope, condition, sleep, workflowInfo } from '@temporalio/workflow';
import { summaryText } from '../rules/text.ts';

// Far below Temporal's limit, because a worker that takes a workflow over must replay all of it.
const LONGEST_HISTORY = 1000;

export function isHistoryLong(): boolean {
  const { continueAsNewSuggested, historyLength } = workflowInfo();
  return continueAsNewSuggested || historyLength > LONGEST_HISTORY;
}

export function summary(text: string): { summary: string } {
  return { summary: summaryText(text) };
}

/** Runs the work, and cancels it as soon as `isInterrupted` holds. */
export async function unless<T>(
  isInterrupted: () => boolean,
  work: () => Promise<T>,
): Promise<T | undefined> {
  return firstOf(() => [work(), condition(isInterrupted).then(() => undefined)]);
}

/** The first result wins, and whatever the others are waiting for is cancelled. */
export async function firstOf<T>(contenders: () => Promise<T>[]): Promise<T> {
  const scope = new CancellationScope();
  try {
    return await scope.run(() => Promise.race(contenders()));
  } finally {
    scope.cancel();
  }
}

/** A timer that is restarted only when its time changes, so setting it again adds no events. */
export class ResettableTimer {
  private armed?: { atMs: number; scope: CancellationScope };

  constructor(private readonly onFire: () => void) {}

  /** `nowMs` must come from the same clock as `atMs`. */
  set(atMs: number | undefined, nowMs: number, purpose: string): void {
    if (atMs === this.armed?.atMs) return;
    this.clear();
    if (atMs === undefined) return;
    const armed = { atMs, scope: new CancellationScope() };
    this.armed = armed;
    armed.scope
      .run(() => sleep(Math.max(1, atMs - nowMs), summary(purpose)))
      .then(
        () => {
          if (this.armed === armed) this.armed = undefined;
          this.onFire();
        },
        () => undefined,
      );
  }

  clear(): void {
    this.armed?.scope.cancel();
    this.armed = undefined;
  }
}
