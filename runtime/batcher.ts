import { sleep } from './wait.ts';

/** `round` counts the calls that have followed each other without a gap, from 1. */
type Call<T, Item> = (items: Item[], round: number) => Promise<T>;

interface Waiting<T, Item> {
  result: Promise<T>;
  items: Item[];
  callers: number;
}

interface Batch<T, Item> {
  running: Promise<unknown>;
  round: number;
  next?: Waiting<T, Item>;
}

// Fewer callers than this may all be one operation, which should not wait for itself.
const FEWEST_TO_PACE = 3;
// A shrink makes about six paced calls in a row, and must still be answered in time.
const LONGEST_PAUSE_MS = 750;

/**
 * Runs one call at a time for each key, and lets the callers that arrive meanwhile share the next.
 * Each gets a call that began after it asked, so sharing never makes an answer stale.
 */
export class Batcher<T, Item = never> {
  private readonly batches = new Map<string, Batch<T, Item>>();

  /** `paced` is for costly calls: one that many shared is followed by a pause, so more share the next. */
  constructor(private readonly pacing?: 'paced') {}

  call(key: string, call: Call<T, Item>, own: readonly Item[] = []): Promise<T> {
    const batch = this.batches.get(key);
    if (!batch) return this.begin(key, call, [...own], 1, 1);
    const next: Waiting<T, Item> = (batch.next ??= {
      items: [],
      callers: 0,
      result: batch.running.then(() =>
        this.begin(key, call, next.items, batch.round + 1, next.callers),
      ),
    });
    next.items.push(...own);
    next.callers++;
    return next.result;
  }

  /** Lets the running call take over items that wait for the next, where staleness does no harm. */
  takeWaiting(key: string, isWanted: (item: Item) => boolean): Item[] {
    const items = this.batches.get(key)?.next?.items ?? [];
    const waiting = items.splice(0);
    items.push(...waiting.filter((item) => !isWanted(item)));
    return waiting.filter(isWanted);
  }

  private begin(
    key: string,
    call: Call<T, Item>,
    items: Item[],
    round: number,
    callers: number,
  ): Promise<T> {
    const startedAtMs = Date.now();
    const result = call(items, round);
    const end = async (): Promise<void> => {
      if (this.pacing && callers >= FEWEST_TO_PACE) {
        await sleep(Math.min(LONGEST_PAUSE_MS, 3 * (Date.now() - startedAtMs)));
      }
      if (!batch.next) this.batches.delete(key);
    };
    const batch: Batch<T, Item> = { running: result.then(end, end), round };
    this.batches.set(key, batch);
    return result;
  }
}
