import { entryOf, filtered, type RotationMemory, type Situation } from './ledger.ts';
import { valueOr } from './parsed.ts';
import { firstPostOf, isDead } from './pod.ts';
import type { Pod, Snapshot, Zone } from './snapshot.ts';
import { formatDuration } from './time.ts';
import { inRange } from './workload.ts';
import { hasExitedForGood, isOutdated, isRolloutPaused, isStateful } from './zone.ts';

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

/** A reason to rotate that the replacement may have too, unlike an old revision. */
export function markOrDrainReason(snapshot: Snapshot, zone: Zone, pod: Pod): string | undefined {
  const mark = pod.marks.find((key) => !zone.workload.templateMarks.includes(key));
  if (mark !== undefined) return `marked with ${mark}`;
  const draining = snapshot.drainingNodes.get(pod.node ?? '');
  return draining === undefined ? undefined : `on a node that is ${draining}`;
}

function isUp({ ring }: Zone, pod: Pod): boolean {
  return pod.readySinceMs !== undefined && !ring?.inactive[pod.uid];
}

/** When the pod reaches `maxPodAge`. */
export function tooOldAtMs(zone: Zone, { createdAtMs }: Pod): number | undefined {
  const maxAgeMs = valueOr(zone.workload.settings.maxPodAgeMs, undefined);
  return maxAgeMs !== undefined && isStateful(zone) ? createdAtMs + maxAgeMs : undefined;
}

function ageReason(zone: Zone, pod: Pod, nowMs: number): string | undefined {
  const atMs = tooOldAtMs(zone, pod) ?? Infinity;
  return atMs <= nowMs ? `older than ${formatDuration(atMs - pod.createdAtMs)}` : undefined;
}

type Seen = Pick<Situation, 'snapshot' | 'ledger' | 'nowMs'>;

function candidateFor(
  { snapshot, ledger, nowMs }: Seen,
  zone: Zone,
  pod: Pod,
): Candidate | undefined {
  const { workload } = zone;
  const memory = ledger.rotation;
  if (pod.replaceFor === 'force') {
    return { pod, why: 'forced', needsNoPermit: true, isForced: true };
  }
  if (pod.replaceFor === 'undo') {
    // An application that has restarted since its POST may be serving again.
    const isOutOfService = !isUp(zone, pod) && firstPostOf(workload, pod) !== undefined;
    const why = 'prepared for a shutdown that was called off';
    return { pod, why, needsNoPermit: isDead(workload, pod) || isOutOfService };
  }
  if (isRolloutPaused(zone)) return undefined;
  const isNewReplacement = (entryOf(memory.replacing, pod.name) ?? pod.uid) !== pod.uid;
  const isExempt = !isStateful(zone) || isNewReplacement || memory.exempt.includes(pod.uid);
  const markOrDrain = isExempt ? undefined : markOrDrainReason(snapshot, zone, pod);
  const why =
    isRolledByUs(zone) && isOutdated(zone, pod)
      ? 'outdated'
      : (markOrDrain ?? ageReason(zone, pod, nowMs));
  return why === undefined ? undefined : { pod, why, needsNoPermit: isDead(workload, pod) };
}

/** The zone's pods to rotate: first those that are down, then by ordinal. */
export function candidatesOf(seen: Seen, zone: Zone): Candidate[] {
  const rank = (pod: Pod): number => Number(isUp(zone, pod));
  return zone.pods
    .filter((pod) => !pod.terminating && !hasExitedForGood(zone, pod))
    .filter((pod) => !isStateful(zone) || inRange(zone.workload.range, pod.ordinal))
    .sort((one, other) => rank(one) - rank(other) || (one.ordinal ?? 0) - (other.ordinal ?? 0))
    .flatMap((pod) => candidateFor(seen, zone, pod) ?? []);
}

/** Exempts a replacement that is marked or on a draining node again, which would loop. */
export function exemptReplacements({ snapshot, ledger: { rotation } }: Situation): RotationMemory {
  const pods = snapshot.zones.flatMap((zone) => zone.pods.map((pod) => ({ zone, pod })));
  const scheduled = pods.filter(({ pod }) => {
    const deletedUid = entryOf(rotation.replacing, pod.name) ?? pod.uid;
    return deletedUid !== pod.uid && pod.node !== undefined;
  });
  const exempt = [...pods.filter(({ pod }) => rotation.exempt.includes(pod.uid)), ...scheduled]
    .filter(({ zone, pod }) => markOrDrainReason(snapshot, zone, pod) !== undefined)
    .map(({ pod }) => pod.uid);
  const scheduledNames = new Set(scheduled.map(({ pod }) => pod.name));
  const replacing = filtered(rotation.replacing, (name) => !scheduledNames.has(name));
  return { ...rotation, replacing, exempt };
}

/** For an OnDelete StatefulSet, whoever rolls it must update `status.currentRevision`. */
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
