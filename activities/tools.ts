import type { Context } from '../kube/context.ts';
import type { GroupReader } from '../kube/group-reader.ts';
import type { Ledger, Situation } from '../rules/ledger.ts';
import type { GroupId } from '../rules/snapshot.ts';
import type { WorkloadRef } from '../rules/workload.ts';
import type { WorkerSettings } from '../runtime/worker-settings.ts';

/** What activities work with. */
export interface Tools extends Context {
  worker: WorkerSettings;
  reader: GroupReader;
  /** The clock that stamps and cooldowns go by. */
  now: () => number;
  /** Resolves when the watches next see the workload or one of its pods change, or on abort. */
  nextChange: (workload: WorkloadRef, signal: AbortSignal) => Promise<void>;
}

export async function readSituation(
  tools: Tools,
  group: GroupId,
  ledger: Ledger,
): Promise<Situation> {
  const nowMs = tools.now();
  const snapshot = await tools.reader.group(group);
  return { snapshot, ledger, limits: tools.worker.limits, nowMs, readByMs: tools.now() };
}
