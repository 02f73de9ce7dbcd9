import { standingReason } from './candidates.ts';
import type { Pod, Snapshot, Zone } from './snapshot.ts';
import { isOutdated } from './zone.ts';

function podDigest(snapshot: Snapshot, zone: Zone, pod: Pod): unknown[] {
  const reason = standingReason(snapshot, zone, pod);
  // Where a pod has landed matters only if that can make it one to rotate.
  const node = reason !== undefined || snapshot.drainingNodes.size > 0 ? pod.node : undefined;
  return [pod.terminating, pod.readySinceMs, pod.hasRun, isOutdated(zone, pod), reason, node];
}

/**
 * What a review of the group depends on. A change that leaves this as it was is not worth waking
 * the group for, and most changes are such.
 */
export function digestOf(snapshot: Snapshot): string {
  const zones = snapshot.zones.map((zone) => {
    const { uid, generation, statusIsCurrent, settings } = zone.workload;
    const pods = zone.pods
      .toSorted((one, other) => (one.name < other.name ? -1 : 1))
      .map((pod) => [pod.uid, ...podDigest(snapshot, zone, pod)]);
    return [uid, generation, statusIsCurrent, settings, zone.mirrored, pods];
  });
  return JSON.stringify([zones, snapshot.budgets]);
}
