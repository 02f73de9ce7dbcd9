interface Turn<T, Item> {
  running: Promise<unknown>;
  next?: { result: Promise<T>; wishes: Item[] };
}

/**
 * Lets callers that arrive together share one call. Each gets a call that began after it asked, so
 * sharing never makes an answer stale. The call gets the wishes of all who share it.
 */
export class Batcher<T, Wish = never> {
  private readonly turns = new Map<string, Turn<T, Wish>>();

  call(key: string, fetch: (wishes: Wish[]) => Promise<T>, own: readonly Wish[] = []): Promise<T> {
    const turn = this.turns.get(key);
    if (!turn) return this.begin(key, fetch([...own]));
    if (!turn.next) {
      const wishes: Wish[] = [];
      turn.next = { wishes, result: turn.running.then(() => this.begin(key, fetch(wishes))) };
    }
    turn.next.wishes.push(...own);
    return turn.next.result;
  }

  private begin(key: string, result: Promise<T>): Promise<T> {
    const end = (): void => {
      if (!turn.next) this.turns.delete(key);
    };
    const turn: Turn<T, Wish> = { running: result.then(end, end) };
    this.turns.set(key, turn);
    return result;
  }
}
