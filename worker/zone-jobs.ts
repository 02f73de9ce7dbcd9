import type { GroupId } from '../rules/snapshot.ts';
import { messageOf } from '../rules/text.ts';
import { MINUTE_MS, SECOND_MS } from '../rules/time.ts';
import type { Log } from '../runtime/log.ts';
import { backoffMs, sleep } from '../runtime/wait.ts';
import type { Watcher } from './watcher.ts';

// Gives a job's own writes time to show in the watch before the zone is checked again.
const SETTLE_MS = 250;

/** Runs one job at a time for each key, and backs off while it does not finish. */
export class ZoneJobs {
  private readonly running = new Set<string>();
  private readonly failures = new Map<string, number>();

  constructor(
    private readonly watcher: Watcher,
    private readonly log: Log,
  ) {}

  /** `job` says whether it has finished. With no job, the key's back-off ends. */
  offer(group: GroupId, key: string, job: (() => Promise<boolean>) | undefined): void {
    if (this.running.has(key)) return;
    if (job) void this.run(group, key, job);
    else this.failures.delete(key);
  }

  private async run(group: GroupId, key: string, job: () => Promise<boolean>): Promise<void> {
    this.running.add(key);
    const isDone = await job().catch((error: unknown) => {
      this.log.warn(group, `Cannot look after a zone's pods and volumes: ${messageOf(error)}`);
      return false;
    });
    const failures = isDone ? 0 : (this.failures.get(key) ?? 0) + 1;
    if (isDone) this.failures.delete(key);
    else this.failures.set(key, failures);
    const delayMs = isDone ? SETTLE_MS : backoffMs(failures, SECOND_MS, MINUTE_MS / 2);
    await sleep(delayMs, this.watcher.stopping.signal);
    this.running.delete(key);
    this.watcher.lookAfter(group, 0);
  }
}
