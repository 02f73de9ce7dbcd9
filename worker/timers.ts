/** Keeps one timer for each key: the earliest. */
export class Timers {
  private readonly pending = new Map<string, { timer: NodeJS.Timeout; atMs: number }>();

  constructor(private readonly stopping: AbortSignal) {
    stopping.addEventListener('abort', () => {
      for (const { timer } of this.pending.values()) clearTimeout(timer);
    });
  }

  set(key: string, afterMs: number, action: () => void): void {
    const atMs = Date.now() + afterMs;
    const earlier = this.pending.get(key);
    if (this.stopping.aborted || (earlier && earlier.atMs <= atMs)) return;
    clearTimeout(earlier?.timer);
    const timer = setTimeout(() => {
      this.pending.delete(key);
      action();
    }, afterMs);
    this.pending.set(key, { timer, atMs });
  }
}
