/** Runs a job one at a time. Requests that arrive during a run share the next one. */
export class Serial {
  private last: Promise<void> = Promise.resolve();
  private queued = false;
  private timer?: NodeJS.Timeout;

  /** The job may return a delay in milliseconds, after which it runs again. It must not reject. */
  constructor(private readonly job: () => Promise<number | undefined>) {}

  /** Settles after a run that began after this call. */
  request(): Promise<void> {
    if (this.queued) return this.last;
    this.queued = true;
    this.last = this.last.then(async () => {
      this.queued = false;
      clearTimeout(this.timer);
      const delayMs = await this.job();
      if (delayMs === undefined) return;
      this.timer = setTimeout(() => void this.request(), delayMs).unref();
    });
    return this.last;
  }
}
