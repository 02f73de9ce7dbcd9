import { memoryOf, type ReleaseMemory, type Situation, type ZoneMemory } from './ledger.ts';
import { valueOr } from './parsed.ts';
import { allZones, type Pod, type Zone, zoneGroupOf } from './snapshot.ts';
import { listOf } from './text.ts';
import { type Refusal, refuse } from './verdict.ts';
import { downPods, hasOutdatedPods } from './zone.ts';

// A release is one round of new pod templates. Revisions are per StatefulSet and zones are updated
// seconds apart, so each zone's first change joins the release under way, and a second begins a new one.

type Place = Pick<ZoneMemory, 'revision' | 'release' | 'ranWhole'>;

function isHealthyAndUpToDate({ snapshot, nowMs }: Situation): boolean {
  const answers = Object.values(snapshot.application?.queries ?? {});
  const isSettled = (zone: Zone): boolean =>
    zone.workload.statusIsCurrent && downPods(zone, nowMs).length === 0 && !hasOutdatedPods(zone);
  if (snapshot.orphaned?.length) return false;
  return answers.every(({ kind }) => kind === 'passed') && snapshot.zones.every(isSettled);
}

/** By zone: which release it is on, after the template changes since the last reconcile. */
export function placesInReleases(situation: Situation): Map<string, Place> {
  const { snapshot, ledger } = situation;
  const known = (zone: Zone): Place => {
    const { currentRevision } = zone.workload;
    const first = { revision: currentRevision, ranWhole: currentRevision, release: 0 };
    return memoryOf(ledger, zone.name) ?? first;
  };
  const hasChanged = (zone: Zone): boolean =>
    (zone.workload.updateRevision ?? known(zone).revision) !== known(zone).revision;
  const underWay = Math.max(1, ...snapshot.zones.map((zone) => known(zone).release));
  // A change that comes after an approval or a canary has had neither.
  const { isApproved, isPastCanary } = ledger.memory?.release ?? {};
  const beginsNewRelease = snapshot.zones.some(
    (zone) => hasChanged(zone) && (isApproved ?? isPastCanary ?? known(zone).release === underWay),
  );
  const isSettledGroup = isHealthyAndUpToDate(situation);

  const placeOf = (zone: Zone): Place => {
    const { release, ranWhole } = known(zone);
    const revision = zone.workload.updateRevision ?? known(zone).revision;
    if (isSettledGroup) return { revision, release: 0, ranWhole: revision };
    if (!hasChanged(zone)) return { revision, release, ranWhole };
    return { revision, release: underWay + Number(beginsNewRelease), ranWhole };
  };
  return new Map(snapshot.zones.map((zone) => [zone.name, placeOf(zone)]));
}

/** The hash in the name of a StatefulSet's revision. */
export function revisionOf({ workload }: Zone): string | undefined {
  return workload.updateRevision?.split('-').at(-1);
}

/** The number of the release that a zone is on, or 0 if it is on its last known good revision. */
export function releaseNumberOf(place: Place | undefined): number {
  return place && place.revision !== place.ranWhole ? place.release : 0;
}

/** The newest release that is no rollback. An approval counts only while it is under way. */
export function releaseUnderWay(
  { snapshot, ledger, approvedRelease }: Situation,
  places: ReadonlyMap<string, Place>,
): ReleaseMemory | undefined {
  const numberOf = (zone: Zone): number => releaseNumberOf(places.get(zone.name));
  const number = Math.max(0, ...snapshot.zones.map(numberOf));
  const first = snapshot.zones.find((zone) => numberOf(zone) === number);
  if (!first || number === 0) return undefined;
  const known = ledger.memory?.release;
  // The generation tells two releases of the same template apart.
  const revision = `${revisionOf(first) ?? ''}-${first.workload.generation}`;
  const release = known?.number === number ? known : { number, revision };
  const annotated = valueOr(zoneGroupOf(snapshot)?.approvedRelease, undefined);
  const approvals = [approvedRelease, annotated];
  return approvals.includes(release.revision) ? { ...release, isApproved: true } : release;
}

/** Whether the zone is returning to its revision from when the group was last healthy. */
export function isRollingBack({ ledger }: Situation, zone: Zone): boolean {
  const isReturn = memoryOf(ledger, zone.name)?.ranWhole === zone.workload.updateRevision;
  return isReturn && hasOutdatedPods(zone);
}

/** While a pod fails on a release, no pod of another zone is rotated onto it or an earlier one. */
export function blockedByRelease(situation: Situation, zone: Zone): Refusal | undefined {
  const { snapshot, ledger } = situation;
  if (isRollingBack(situation, zone)) return undefined;
  const wanted = memoryOf(ledger, zone.name)?.release ?? 0;
  const failsOnIt = (other: Zone, pod: Pod): boolean => {
    const place = memoryOf(ledger, other.name);
    if (!place || !pod.isFailing || pod.terminating || pod.revision === place.ranWhole) {
      return false;
    }
    return place.release - Number(pod.revision !== place.revision) >= wanted;
  };
  const failing = allZones(snapshot)
    .filter((other) => other !== zone)
    .flatMap((other) => other.pods.filter((pod) => failsOnIt(other, pod)));
  if (failing.length === 0) return undefined;
  const names = listOf(failing.map(({ name }) => name));
  const next = 'fix it, roll it back, or run "zonegate rotate POD --force"';
  return refuse('release', `the release crashes or cannot be pulled on ${names}; ${next}`);
}
