import { changeRecords } from '../activities/records.ts';
import type { Tools } from '../activities/tools.ts';
import { type Departure, departureOf, mergedExits, uncleanAmong } from '../rules/exits.ts';
import { valueOr } from '../rules/parsed.ts';
import type { Pod } from '../rules/snapshot.ts';
import { DAY_MS, MINUTE_MS, SECOND_MS } from '../rules/time.ts';
import { changedVolumes } from '../rules/volumes.ts';
import type { Workload } from '../rules/workload.ts';
import { SharedCalls } from '../runtime/shared-calls.ts';
import { backoffMs, rest } from '../runtime/wait.ts';

// A downscale asks within seconds, unless Temporal is down or another of its pods is slow to stop.
const MEMORY_MS = DAY_MS;

/** How noted pods left. A pod's exit code is gone with its object, so only a watch can see it. */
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
    for (const [owner, known] of this.byOwner) {
      if (departure.atMs - (known.at(-1)?.atMs ?? 0) < MEMORY_MS) break;
      this.byOwner.delete(owner);
    }
    const owner = lastSeen.note?.owner ?? '';
    const earlier = this.of(owner);
    this.byOwner.delete(owner);
    this.byOwner.set(owner, [...earlier, departure]);
    if (uncleanAmong(workload, [departure]).length === 0) return;
    void this.writes.call(workload.uid, (all) => this.record(tools, workload, all), [departure]);
  }

  /** At once and without Temporal, so that the record outlives this worker. */
  private async record(tools: Tools, workload: Workload, departures: Departure[]): Promise<void> {
    const ordinals = departures.flatMap(({ ordinal }) => ordinal ?? []);
    for (let failures = 1; !this.stopping.aborted; failures++) {
      try {
        await changeRecords(tools, workload, (live) => ({
          uncleanExits: mergedExits(
            valueOr(live.settings.uncleanExits, []),
            uncleanAmong(live, departures),
          ),
          volumes: changedVolumes(live, [ordinals, { emptyAtMs: undefined }]),
        }));
        return;
      } catch {
        await rest(backoffMs(failures, SECOND_MS, MINUTE_MS), this.stopping);
      }
    }
  }
}
