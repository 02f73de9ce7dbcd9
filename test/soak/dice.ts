import { createHash } from 'node:crypto';

/** Seeded choices. Each lane has dice of its own, so that one's timing does not shift another's. */
export class Dice {
  private throws = 0;

  constructor(private readonly seed: string) {}

  /** A whole number from `least` to `most`. */
  between(least: number, most: number): number {
    const hash = createHash('sha256').update(`${this.seed} ${this.throws++}`).digest();
    return least + (hash.readUInt32BE() % (most - least + 1));
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)];
  }

  /** Deals for ever, and every card once before any comes again. */
  *deal<T>(cards: readonly T[]): Generator<T> {
    for (;;) {
      const deck = [...cards];
      while (deck.length > 0) yield deck.splice(this.between(0, deck.length - 1), 1)[0];
    }
  }
}
