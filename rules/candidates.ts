import { entryOf, filtered, type RotationMemory, type Situation } from './ledger.ts';
import { valueOr } from './parsed.ts';
import type { Pod, Snapshot, Zone } from './snapshot.ts';
import { inRange } from './workload.ts';
import { isOutdated, isStateful } from './zone.ts';

/** A pod that a rotation must replace. */
export interface Candidate {
  pod: Pod;
  why: string;
  /** Outdated and already down, so that replacing it disrupts nothing. */
  mends: boolean;
}

export function isRolledByUs({ workload }: Zone): boolean {
  return workload.selfUpdatingFrom === undefined && workload.rolloutGroup !== undefined;
}

/** A reason that, unlike an old revision, a replacement could be born with. */
export function standingReason(snapshot: Snapshot, zone: Zone, pod: Pod): string | undefined {
  const mark = pod.marks.find((key) => !zone.workload.templateMarks.includes(key));
  if (mark !== undefined) return `marked with ${mark}`;
  const draining = snapshot.drainingNodes.get(pod.node ?? '');
  return draining === undefined ? undefined : `on a node that is ${draining}`;
}

/** Those that are down come first, then by ordinal. */
export function candidatesOf(snapshot: Snapshot, zone: Zone, memory: RotationMemory): Candidate[] {
  if (!isStateful(zone) || valueOr(zone.workload.settings.rolloutPaused, false)) return [];
  const isUp = (pod: Pod): number => Number(pod.readySinceMs !== undefined);
  return zone.pods
    .filter((pod) => !pod.terminating && inRange(zone.workload.range, pod.ordinal))
    .sort((one, other) => isUp(one) - isUp(other) || (one.ordinal ?? 0) - (other.ordinal ?? 0))
    .flatMap((pod) => {
      if (isRolledByUs(zone) && isOutdated(zone, pod)) {
        return [{ pod, why: 'outdated', mends: !isUp(pod) }];
      }
      const isUnjudged = (entryOf(memory.replacing, pod.name) ?? pod.uid) !== pod.uid;
      if (isUnjudged || memory.exempt.includes(pod.uid)) return [];
      const why = standingReason(snapshot, zone, pod);
      return why === undefined ? [] : [{ pod, why, mends: false }];
    });
}

/** Exempts each replacement that lands with a reason to rotate, so nothing restarts for ever. */
export function judgeReplacements({ snapshot, ledger: { rotation } }: Situation): RotationMemory {
  const pods = snapshot.zones.flatMap((zone) => zone.pods.map((pod) => ({ zone, pod })));
  const landed = pods.filter(({ pod }) => {
    const deletedUid = entryOf(rotation.replacing, pod.name) ?? pod.uid;
    return deletedUid !== pod.uid && pod.node !== undefined;
  });
  const exempt = [...pods.filter(({ pod }) => rotation.exempt.includes(pod.uid)), ...landed]
    .filter(({ zone, pod }) => standingReason(snapshot, zone, pod) !== undefined)
    .map(({ pod }) => pod.uid);
  const judged = new Set(landed.map(({ pod }) => pod.name));
  const replacing = filtered(rotation.replacing, (name) => !judged.has(name));
  return { ...rotation, replacing, exempt };
}

/** The controller leaves `status.currentRevision` of an OnDelete StatefulSet to whoever rolls it. */
export function hasRolledOut(zone: Zone): boolean {
  const { updateRevision, currentRevision, statusIsCurrent, settings, range } = zone.workload;
  const isDone = (pod: Pod): boolean => !isOutdated(zone, pod) && pod.readySinceMs !== undefined;
  return (
    isRolledByUs(zone) &&
    statusIsCurrent &&
    updateRevision !== undefined &&
    updateRevision !== currentRevision &&
    !valueOr(settings.rolloutPaused, true) &&
    zone.pods.length === range.count &&
    zone.pods.every(isDone)
  );
}
