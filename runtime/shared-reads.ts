interface Turn<T> {
  running: Promise<unknown>;
  next?: Promise<T>;
}

/**
 * Lets callers that arrive together share one read. Each gets a read that began after it asked, so
 * sharing never makes an answer stale.
 */
export class SharedReads<T> {
  private readonly turns = new Map<string, Turn<T>>();

  read(key: string, fetch: () => Promise<T>): Promise<T> {
    const turn = this.turns.get(key);
    if (!turn) return this.begin(key, fetch);
    return (turn.next ??= turn.running.then(() => this.begin(key, fetch)));
  }

  private begin(key: string, fetch: () => Promise<T>): Promise<T> {
    const result = fetch();
    const end = (): void => {
      if (!turn.next) this.turns.delete(key);
    };
    const turn: Turn<T> = { running: result.then(end, end) };
    this.turns.set(key, turn);
    return result;
  }
}
