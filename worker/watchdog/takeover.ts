import type { Info } from '@temporalio/activity';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { Context } from '../../context/context.ts';
import { MINUTE_MS, SECOND_MS } from '../../rules/time.ts';
import { Loop } from '../../runtime/loop.ts';
import { failWait, runningWatchdogs, startedWaits } from '../../temporal/watchdogs.ts';
import { WorkerLeases } from './leases.ts';

const TICK_MS = 2 * SECOND_MS;
// A worker whose Lease is this old sends heartbeats, well before the others take it for dead.
const STALE_LEASE_MS = 5 * SECOND_MS;
const SILENCE_MS = 8 * SECOND_MS;
const SCAN_MS = 8 * SECOND_MS;
// How long a worker sends heartbeats after another has shown that it cannot see its Lease.
const DISTRUST_LEASE_MS = 60 * MINUTE_MS;
const DESCRIBES_AT_ONCE = 8;

const keyOf = (runId: string | undefined, activityId: string, attempt: number): string =>
  `${runId ?? ''} ${activityId} ${attempt}`;

/**
 * Moves a dead worker's waits (the watchdogs' long-running activities) to another worker. Frequent
 * heartbeats would do that too, but Temporal Cloud bills them. So each worker renews a Lease, and
 * fails the waits of any worker that has lately neither renewed its own nor sent a heartbeat.
 */
export class WaitTakeover {
  readonly identity: string;
  private readonly leases: WorkerLeases;
  private readonly loops: Loop[];
  /** The waits that run in this process. Each asks `maySkipHeartbeat` once a second. */
  private readonly running = new LRUCache<string, true>({
    ttl: STALE_LEASE_MS,
    ttlAutopurge: true,
  });
  /** The waits that the last scan found to be this worker's. */
  private wanted = new Set<string>();
  private workflowIds: string[] = [];
  /** The other workers that had a wait in the last scan. */
  private others = new Set<string>();
  private scannedAtMs = 0;
  private trustsLeaseFromMs = 0;

  constructor(private readonly context: Context) {
    this.identity = context.temporal.client.options.identity;
    this.leases = new WorkerLeases(context.kube, this.identity);
    const loop = (work: () => Promise<void>, failurePrefix: string): Loop =>
      new Loop(context.log, { work, pauseMs: () => TICK_MS, failurePrefix });
    this.loops = [
      loop(() => this.leases.renew(), 'Watchdogs send heartbeats, for want of a Lease: '),
      loop(() => this.scanIfDue(), "Cannot look for dead workers' watchdogs: "),
    ];
  }

  /** In any doubt the wait sends heartbeats, which also tell it that it was cancelled. */
  maySkipHeartbeat({ workflowExecution, activityId, attempt }: Info): boolean {
    const key = keyOf(workflowExecution?.runId, activityId, attempt);
    this.running.set(key, true);
    const nowMs = Date.now();
    const hasLease =
      nowMs >= this.trustsLeaseFromMs && nowMs - this.leases.renewedAtMs < STALE_LEASE_MS;
    return hasLease && this.wanted.has(key) && nowMs - this.scannedAtMs < 3 * SCAN_MS;
  }

  /** Does not wait for a scan, which may hang on a server that is away. */
  async stop(): Promise<void> {
    const [renewing] = this.loops.map((loop) => loop.stop());
    await renewing;
    await this.leases.remove();
  }

  private async scanIfDue(): Promise<void> {
    const { temporal, log } = this.context;
    // Taken first, so that a slow read cannot make a worker look silent.
    const nowMs = Date.now();
    const isRecent = (atMs = 0): boolean => nowMs - atMs < SILENCE_MS;
    const renewals = await this.leases.renewals();
    const areAllAlive = [...this.others].every((worker) => isRecent(renewals.get(worker)));
    if (areAllAlive && nowMs - this.scannedAtMs < SCAN_MS) return;

    // Listing needs Temporal's visibility store, which a takeover must not depend on.
    const listed = await runningWatchdogs(temporal, await this.context.clusterId()).catch(
      () => undefined,
    );
    if (listed) this.workflowIds = [...listed.keys()];
    const found = await pLimit(DESCRIBES_AT_ONCE).map(this.workflowIds, (id) =>
      startedWaits(temporal, id),
    );
    const [wanted, others] = [new Set<string>(), new Set<string>()];
    for (const wait of found.flat()) {
      const { workflowId, runId, activityId, attempt, worker, heardAtMs } = wait;
      const key = keyOf(runId, activityId, attempt);
      // A worker that cannot see our Lease has failed our wait, and would do so again and again.
      const wasTaken = this.wanted.has(keyOf(runId, activityId, attempt - 1));
      if (wasTaken) this.trustsLeaseFromMs = nowMs + DISTRUST_LEASE_MS;
      // A restarted container has the identity of the process that died in it.
      const isOurs = worker === this.identity;
      const isAlive = isOurs ? this.running.has(key) : isRecent(renewals.get(worker));
      if (!isOurs) others.add(worker);
      else if (isAlive) wanted.add(key);
      if (isAlive || isRecent(heardAtMs)) continue;
      const why = `Worker ${worker} has gone silent, so its wait moves to another`;
      // Another worker may have failed it first. Otherwise the next scan tries again.
      await failWait(temporal, wait, why).then(
        () => log.warn({ workflowId }, why),
        () => undefined,
      );
    }
    Object.assign(this, { wanted, others, scannedAtMs: nowMs });
  }
}
