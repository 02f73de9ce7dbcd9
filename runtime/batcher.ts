/** `round` counts the calls that have followed each other without a gap, from 1. */
type Call<T, Item> = (items: Item[], round: number) => Promise<T>;

interface Batch<T, Item> {
  running: Promise<unknown>;
  round: number;
  next?: { result: Promise<T>; items: Item[] };
}

/**
 * Runs one call at a time for each key, and lets the callers that arrive meanwhile share the next.
 * Each gets a call that began after it asked, so sharing never makes an answer stale.
 */
export class Batcher<T, Item = never> {
  private readonly batches = new Map<string, Batch<T, Item>>();

  call(key: string, call: Call<T, Item>, own: readonly Item[] = []): Promise<T> {
    const batch = this.batches.get(key);
    if (!batch) return this.begin(key, call, [...own], 1);
    if (!batch.next) {
      const items: Item[] = [];
      const result = batch.running.then(() => this.begin(key, call, items, batch.round + 1));
      batch.next = { items, result };
    }
    batch.next.items.push(...own);
    return batch.next.result;
  }

  /** Lets the running call take over items that wait for the next, where staleness does no harm. */
  takeWaiting(key: string, isWanted: (item: Item) => boolean): Item[] {
    const items = this.batches.get(key)?.next?.items ?? [];
    const waiting = items.splice(0);
    items.push(...waiting.filter((item) => !isWanted(item)));
    return waiting.filter(isWanted);
  }

  private begin(key: string, call: Call<T, Item>, items: Item[], round: number): Promise<T> {
    const result = call(items, round);
    const end = (): void => {
      if (!batch.next) this.batches.delete(key);
    };
    const batch: Batch<T, Item> = { running: result.then(end, end), round };
    this.batches.set(key, batch);
    return result;
  }
}
