import { LRUCache } from 'lru-cache';
import { changeRecords } from '../activities/records.ts';
import type { WorkerContext } from '../activities/context.ts';
import { type PodExit, podExitOf, mergedExits, uncleanAmong } from '../rules/exits.ts';
import type { Records } from '../rules/memory.ts';
import { valueOr } from '../rules/parsed.ts';
import type { Pod } from '../rules/snapshot.ts';
import { messageOf } from '../rules/text.ts';
import { DAY_MS, MINUTE_MS, SECOND_MS } from '../rules/time.ts';
import { changedVolumes } from '../rules/volumes.ts';
import type { Workload } from '../rules/workload.ts';
import { Batcher } from '../runtime/batcher.ts';
import { backoffMs, sleep } from '../runtime/wait.ts';

// A downscale asks within seconds, unless Temporal is down or another of its pods is slow to stop.
const MEMORY_MS = DAY_MS;

/** Records how leaving pods exit. Only a watch sees the code before the pod is deleted. */
export class PodExits {
  /** By the downscale that prepared the pods. */
  private readonly byOwner = new LRUCache<string, PodExit[]>({
    ttl: MEMORY_MS,
    ttlAutopurge: true,
  });
  private readonly writes = new Batcher<void, PodExit>();

  constructor(private readonly stopping: AbortSignal) {}

  of(owner: string): PodExit[] {
    return this.byOwner.get(owner) ?? [];
  }

  add(context: WorkerContext, workload: Workload, lastSeen: Pod): void {
    const exit = podExitOf(workload, lastSeen, context.now());
    const owner = lastSeen.preparationRecord?.owner;
    if (owner !== undefined) this.byOwner.set(owner, [...this.of(owner), exit]);
    if (uncleanAmong(workload, [exit]).length === 0) return;
    void this.writes.call(workload.uid, (all) => this.record(context, workload, all), [exit]);
  }

  /** Writes at once and without Temporal, so that the record outlives this worker. */
  private async record(
    context: WorkerContext,
    workload: Workload,
    exits: PodExit[],
  ): Promise<void> {
    const ordinals = exits.flatMap(({ ordinal }) => ordinal ?? []);
    const change = (live: Workload): Records => {
      const known = valueOr(live.settings.uncleanExits, []);
      const volumes = changedVolumes(live, [ordinals, { emptyAtMs: undefined }]);
      return { uncleanExits: mergedExits(known, uncleanAmong(live, exits)), volumes };
    };
    const endMs = Date.now() + MEMORY_MS;
    for (let tries = 1; !this.stopping.aborted && Date.now() < endMs; tries++) {
      try {
        // Read by name, since a deleted workload is often applied again.
        const current = await context.reader.workload(workload);
        if (current) {
          await changeRecords(context, current, change);
          return;
        }
      } catch (error) {
        const { namespace } = workload;
        context.log.debug({ namespace }, `Cannot record an exit: ${messageOf(error)}`);
      }
      await sleep(backoffMs(tries, SECOND_MS / 4, MINUTE_MS), this.stopping);
    }
  }
}
