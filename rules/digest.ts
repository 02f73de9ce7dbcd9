import { candidatesOf, markOrDrainReason } from './candidates.ts';
import { emptyLedger } from './ledger.ts';
import { isDead } from './pod.ts';
import { type Pod, type Snapshot, type Zone, zoneGroupOf } from './snapshot.ts';
import { shrinkTargetOf } from './target.ts';
import { downPods, isOutdated, rangeThatRan } from './zone.ts';

function podDigest(snapshot: Snapshot, zone: Zone, pod: Pod): unknown[] {
  const reason = markOrDrainReason(snapshot, zone, pod);
  // Where a pod has landed matters only if that can make it one to rotate.
  const node = reason !== undefined || snapshot.drainingNodes.size > 0 ? pod.node : undefined;
  const state = [pod.terminating, pod.readySinceMs, pod.hasRun, isDead(zone.workload, pod)];
  const troubles = [pod.isFailing, pod.firstPost?.failure, pod.undoPending, pod.unreadableKey];
  return [...state, ...troubles, isOutdated(zone, pod), reason, pod.replaceFor, node];
}

/**
 * What a reconcile of the group depends on. A change that leaves this as it was is not worth waking
 * the group for, and most changes are such.
 */
export function digestOf(snapshot: Snapshot): string {
  const zones = snapshot.zones.map((zone) => {
    const { uid, generation, statusIsCurrent, isRollingOut, settings } = zone.workload;
    const pods = zone.pods
      .toSorted((one, other) => (one.name < other.name ? -1 : 1))
      .map((pod) => [pod.uid, ...podDigest(snapshot, zone, pod)]);
    return [uid, generation, statusIsCurrent, isRollingOut, settings, zone.mirrored, pods];
  });
  return JSON.stringify([zones, snapshot.budgets]);
}

/** Counts by which an urgent change is told from one that only updates a status. */
export interface WorkSummary {
  /** How many ordinals may hold data. */
  ran: number;
  down: number;
  toRotate: number;
  /** The followers that must shrink, and to what. */
  due: string;
  zoneGroup?: string;
}

export function workSummaryOf(snapshot: Snapshot, nowMs: number): WorkSummary {
  const sum = (count: (zone: Zone) => number): number =>
    snapshot.zones.reduce((total, zone) => total + count(zone), 0);
  const seen = { snapshot, ledger: emptyLedger(), nowMs };
  const due = snapshot.zones.flatMap((zone) => {
    const target = shrinkTargetOf(snapshot, zone, nowMs);
    return target ? [[zone.name, zone.workload.range.count, target.count]] : [];
  });
  return {
    ran: sum((zone) => rangeThatRan(zone).count),
    down: sum((zone) => downPods(zone, nowMs).length + Number(!zone.workload.statusIsCurrent)),
    toRotate: sum((zone) => candidatesOf(seen, zone).length),
    due: due.join(' '),
    zoneGroup: JSON.stringify(zoneGroupOf(snapshot)),
  };
}

/** A group must know at once that a pod has run, or it would take its removal for harmless. */
export function isUrgent(before: WorkSummary, after: WorkSummary): boolean {
  if (after.ran > before.ran || after.toRotate > before.toRotate) return true;
  if (after.zoneGroup !== before.zoneGroup) return true;
  const hasWork = after.toRotate > 0 || after.due !== '';
  return after.due !== before.due || (hasWork && after.down < before.down);
}
