import pLimit from 'p-limit';
import { ignoring, type KubeClient } from '../kube/client.ts';
import { parsePod } from '../kube/pod.ts';
import { pathOf, PODS } from '../kube/resources.ts';
import { KEYS } from '../rules/keys.ts';
import type { Pod, PreparationRecord } from '../rules/snapshot.ts';

export interface PreparationChange {
  /** Null removes the record. */
  record: PreparationRecord | null;
  annotations?: Record<string, string | null>;
}

export interface FreshPod {
  pod: Pod;
  readAtMs: number;
}

const writes = pLimit(32);

/**
 * Changes a pod's record by compare-and-swap, so that two attempts never lose each other's calls.
 * Undefined where the pod is gone, or where `change` declines.
 */
export function changePreparationRecord(
  kube: KubeClient,
  seen: Pod,
  change: (pod: Pod) => PreparationChange | undefined,
): Promise<FreshPod | undefined> {
  const path = pathOf(PODS, seen.namespace, seen.name);
  return writes(async () => {
    for (let pod = seen; pod.uid === seen.uid;) {
      const changed = change(pod);
      if (!changed) break;
      const annotations = {
        ...changed.annotations,
        [KEYS.preparation]: changed.record && JSON.stringify(changed.record),
      };
      const metadata = { resourceVersion: pod.resourceVersion, annotations };
      const readAtMs = Date.now();
      const patched = await kube.patch(path, { metadata }).catch(ignoring(404, 409));
      if (patched) return { pod: parsePod(patched), readAtMs };
      const current = await kube.find(path);
      if (current === undefined) break;
      pod = parsePod(current);
    }
    return undefined;
  });
}

/** Calls are told apart by their deadlines, so two that share one must stay two. */
export function withoutCall(record: PreparationRecord, deadlineMs: number): PreparationRecord {
  const index = record.openCallsMs.indexOf(deadlineMs);
  return { ...record, openCallsMs: record.openCallsMs.filter((_, at) => at !== index) };
}

/** Announces a call, and forgets those whose deadline has passed. */
export function withCall(record: PreparationRecord, deadlineMs: number): PreparationRecord {
  const open = record.openCallsMs.filter((openMs) => openMs > Date.now());
  return { ...record, preparedAs: undefined, openCallsMs: [...open, deadlineMs] };
}

// The ReplicaSet controller removes the cheapest pod first.
export const LOWEST_COST = String(-(2 ** 31) + 1);

export function removal(
  pod: Pod,
  annotations?: PreparationChange['annotations'],
): PreparationChange {
  const wasSteered = pod.deletionCost === LOWEST_COST;
  const cost = wasSteered
    ? { [KEYS.deletionCost]: pod.preparationRecord?.costBefore ?? null }
    : undefined;
  return { record: null, annotations: { ...annotations, ...cost } };
}
