import { changeRecords } from '../activities/records.ts';
import type { Tools } from '../activities/context.ts';
import { type Departure, departureOf, mergedExits, uncleanAmong } from '../rules/exits.ts';
import type { Records } from '../rules/memory.ts';
import { valueOr } from '../rules/parsed.ts';
import type { Pod } from '../rules/snapshot.ts';
import { messageOf } from '../rules/text.ts';
import { DAY_MS, MINUTE_MS, SECOND_MS } from '../rules/time.ts';
import { changedVolumes } from '../rules/volumes.ts';
import type { Workload } from '../rules/workload.ts';
import { SharedCalls } from '../runtime/batcher.ts';
import { backoffMs, rest } from '../runtime/wait.ts';

// A downscale asks within seconds, unless Temporal is down or another of its pods is slow to stop.
const MEMORY_MS = DAY_MS;

/** How leaving pods left. A pod's exit code is gone with its object, so only a watch can see it. */
export class Departures {
  /** By the downscale that noted them, the one that was heard of longest ago first. */
  private readonly byOwner = new Map<string, Departure[]>();
  private readonly writes = new SharedCalls<void, Departure>();

  constructor(private readonly stopping: AbortSignal) {}

  of(owner: string): Departure[] {
    return this.byOwner.get(owner) ?? [];
  }

  add(tools: Tools, workload: Workload, lastSeen: Pod): void {
    const departure = departureOf(workload, lastSeen, tools.now());
    if (lastSeen.note) this.remember(lastSeen.note.owner, departure);
    if (uncleanAmong(workload, [departure]).length === 0) return;
    void this.writes.call(workload.uid, (all) => this.record(tools, workload, all), [departure]);
  }

  private remember(owner: string, departure: Departure): void {
    for (const [other, known] of this.byOwner) {
      if (departure.atMs - (known.at(-1)?.atMs ?? 0) < MEMORY_MS) break;
      this.byOwner.delete(other);
    }
    const earlier = this.of(owner);
    this.byOwner.delete(owner);
    this.byOwner.set(owner, [...earlier, departure]);
  }

  /** At once and without Temporal, so that the record outlives this worker. */
  private async record(tools: Tools, workload: Workload, departures: Departure[]): Promise<void> {
    const ordinals = departures.flatMap(({ ordinal }) => ordinal ?? []);
    const change = (live: Workload): Records => ({
      uncleanExits: mergedExits(
        valueOr(live.settings.uncleanExits, []),
        uncleanAmong(live, departures),
      ),
      volumes: changedVolumes(live, [ordinals, { emptyAtMs: undefined }]),
    });
    const endMs = Date.now() + MEMORY_MS;
    for (let tries = 1; !this.stopping.aborted && Date.now() < endMs; tries++) {
      try {
        // By name: the workload may have been deleted, and is often applied again.
        const current = await tools.reader.workload(workload);
        if (current) {
          await changeRecords(tools, current, change);
          return;
        }
      } catch (error) {
        tools.log.debug(
          { namespace: workload.namespace },
          `Cannot record an exit: ${messageOf(error)}`,
        );
      }
      await rest(backoffMs(tries, SECOND_MS / 4, MINUTE_MS), this.stopping);
    }
  }
}
