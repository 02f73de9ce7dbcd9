import { entryOf, filtered, type RotationMemory, type Situation } from './ledger.ts';
import { valueOr } from './parsed.ts';
import { firstPostOf, isDead } from './pod.ts';
import type { Pod, Snapshot, Zone } from './snapshot.ts';
import { inRange } from './workload.ts';
import { hasExitedForGood, isOutdated, isStateful } from './zone.ts';

/** A pod that a rotation must replace. */
export interface Candidate {
  pod: Pod;
  why: string;
  /** It needs no permit: it is dead, its preparation has left it unready, or a person forces it. */
  needsNoPermit: boolean;
  isForced?: boolean;
}

export function isRolledByUs({ workload }: Zone): boolean {
  return workload.selfUpdatingFrom === undefined && workload.rolloutGroup !== undefined;
}

/** A reason that, unlike an old revision, a replacement could be born with. */
export function markOrDrainReason(snapshot: Snapshot, zone: Zone, pod: Pod): string | undefined {
  const mark = pod.marks.find((key) => !zone.workload.templateMarks.includes(key));
  if (mark !== undefined) return `marked with ${mark}`;
  const draining = snapshot.drainingNodes.get(pod.node ?? '');
  return draining === undefined ? undefined : `on a node that is ${draining}`;
}

function isUp({ ring }: Zone, pod: Pod): boolean {
  return pod.readySinceMs !== undefined && !ring?.inactive[pod.uid];
}

function candidateFor(
  snapshot: Snapshot,
  zone: Zone,
  pod: Pod,
  memory: RotationMemory,
): Candidate | undefined {
  const { workload } = zone;
  const mends = isDead(workload, pod);
  if (pod.replaceFor === 'force')
    return { pod, why: 'forced', needsNoPermit: true, isForced: true };
  if (pod.replaceFor === 'undo') {
    // An application that has restarted since its POST may be serving again.
    const isOut = !isUp(zone, pod) && firstPostOf(workload, pod) !== undefined;
    return {
      pod,
      why: 'prepared for a shutdown that was called off',
      needsNoPermit: mends || isOut,
    };
  }
  if (valueOr(workload.settings.rolloutPaused, false)) return undefined;
  const isUnjudged = (entryOf(memory.replacing, pod.name) ?? pod.uid) !== pod.uid;
  const isExempt = !isStateful(zone) || isUnjudged || memory.exempt.includes(pod.uid);
  const standing = isExempt ? undefined : markOrDrainReason(snapshot, zone, pod);
  const why = isRolledByUs(zone) && isOutdated(zone, pod) ? 'outdated' : standing;
  return why === undefined ? undefined : { pod, why, needsNoPermit: mends };
}

/** Those that are down come first, then by ordinal. */
export function candidatesOf(snapshot: Snapshot, zone: Zone, memory: RotationMemory): Candidate[] {
  const rank = (pod: Pod): number => Number(isUp(zone, pod));
  return zone.pods
    .filter((pod) => !pod.terminating && !hasExitedForGood(zone, pod))
    .filter((pod) => !isStateful(zone) || inRange(zone.workload.range, pod.ordinal))
    .sort((one, other) => rank(one) - rank(other) || (one.ordinal ?? 0) - (other.ordinal ?? 0))
    .flatMap((pod) => candidateFor(snapshot, zone, pod, memory) ?? []);
}

/** Exempts each replacement that lands with a reason to rotate, so nothing restarts for ever. */
export function exemptReplacements({ snapshot, ledger: { rotation } }: Situation): RotationMemory {
  const pods = snapshot.zones.flatMap((zone) => zone.pods.map((pod) => ({ zone, pod })));
  const landed = pods.filter(({ pod }) => {
    const deletedUid = entryOf(rotation.replacing, pod.name) ?? pod.uid;
    return deletedUid !== pod.uid && pod.node !== undefined;
  });
  const exempt = [...pods.filter(({ pod }) => rotation.exempt.includes(pod.uid)), ...landed]
    .filter(({ zone, pod }) => markOrDrainReason(snapshot, zone, pod) !== undefined)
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
