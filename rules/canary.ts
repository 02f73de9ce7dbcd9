import { blockedByHealthQuery } from './application.ts';
import { type Candidate, isRolledByUs } from './candidates.ts';
import { disruptionOf, takenNames, waitingFor } from './disruption.ts';
import { ZONE_GROUP_KEYS } from './keys.ts';
import { type Ledger, memoryOf, type ReleaseMemory, type Situation } from './ledger.ts';
import { valueOr } from './parsed.ts';
import { livePodPermits } from './permits.ts';
import { applicationOf } from './pod.ts';
import { isRollingBack, releaseNumberOf } from './release.ts';
import { type Pod, type Zone, zoneGroupOf } from './snapshot.ts';
import { listOf, quoted } from './text.ts';
import { formatDuration, formatTime } from './time.ts';
import { type Refusal, refuse } from './verdict.ts';
import { type Canary, DEFAULT_HEALTH_INTERVAL_MS, inRange } from './workload.ts';
import { isOutdated, isRolloutPaused } from './zone.ts';

// A release first replaces only its canary pods. It goes on once they have been healthy for the
// length of the soak and, where the ZoneGroup asks for that, a person has approved it.

/** A release that has not gone past its canary. */
interface CanaryStage extends Canary {
  release: ReleaseMemory;
  /** The zones that are on that release. */
  zones: Zone[];
}

function canaryStageOf({ snapshot, ledger }: Situation): CanaryStage | undefined {
  const canary = valueOr(snapshot.zones[0]?.workload.settings.canary, undefined);
  const release = ledger.memory?.release;
  if (!canary || !release || release.isPastCanary) return undefined;
  const zones = snapshot.zones.filter(
    (zone) =>
      isRolledByUs(zone) &&
      !isRolloutPaused(zone) &&
      releaseNumberOf(memoryOf(ledger, zone.name)) === release.number,
  );
  return { ...canary, release, zones };
}

/** The outdated pods that nothing is about to replace. Every other ordinal runs the release, or will. */
function untouchedPods(situation: Situation, zone: Zone): Pod[] {
  const permitted = new Set(livePodPermits(situation).map(({ uid }) => uid));
  return zone.pods
    .filter((pod) => isOutdated(zone, pod) && inRange(zone.workload.range, pod.ordinal))
    .filter((pod) => !pod.terminating && !permitted.has(pod.uid));
}

/** How many more of the zone's pods belong to the canary. */
function roomIn(situation: Situation, { pods, release, zones }: CanaryStage, zone: Zone): number {
  if (!zones.includes(zone)) return 0;
  const untouched = (one: Zone): number => untouchedPods(situation, one).length;
  if (pods === undefined) {
    return (release.firstZone ?? zone.name) === zone.name ? untouched(zone) : 0;
  }
  const updated = zones.reduce((sum, one) => sum + one.workload.range.count - untouched(one), 0);
  return Math.max(0, Math.min(pods - updated, untouched(zone)));
}

function canaryPods({ zones }: CanaryStage): { zone: Zone; pod: Pod }[] {
  return zones.flatMap((zone) =>
    zone.pods.flatMap((pod) => (isOutdated(zone, pod) || pod.terminating ? [] : [{ zone, pod }])),
  );
}

/** A canary that has crashed stays failed even if it is up again. */
function blockedByCrash(stage: CanaryStage): Refusal | undefined {
  const crashed = canaryPods(stage)
    .filter(
      ({ zone, pod }) => pod.isFailing === true || applicationOf(zone.workload, pod)?.restarts,
    )
    .map(({ pod }) => pod.name);
  if (crashed.length === 0) return undefined;
  const next = 'apply the last template again, or a fixed one, or delete the pod to try once more';
  return refuse('canary', `the canary ${listOf(crashed)} has crashed or cannot start; ${next}`);
}

export function blockedByCrashedCanary(situation: Situation): Refusal | undefined {
  const stage = canaryStageOf(situation);
  return stage && blockedByCrash(stage);
}

/** Why the canary is not complete, available and healthy. */
function blockedByCanaryHealth(situation: Situation, stage: CanaryStage): Refusal | undefined {
  const pending = stage.zones.flatMap((zone) => {
    const untouched = untouchedPods(situation, zone).map(({ name }) => name);
    const toCome = untouched.slice(0, roomIn(situation, stage, zone));
    return [...takenNames(situation, zone)]
      .filter((name) => !untouched.includes(name))
      .concat(toCome);
  });
  return (
    blockedByCrash(stage) ??
    (pending.length > 0 ? waitingFor(situation, pending) : undefined) ??
    stage.zones.map((zone) => blockedByHealthQuery(situation, zone)).find(Boolean)
  );
}

/** A disrupted zone outside the canary may not be rotated yet, and also blocks the canary's zone. */
function blockedByOwnDisruption(
  situation: Situation,
  stage: CanaryStage,
  zone: Zone,
): Refusal | undefined {
  const disruption = disruptionOf(situation, zone);
  const isIncomplete = stage.zones.some((one) => roomIn(situation, stage, one) > 0);
  if (disruption === undefined || !isIncomplete || blockedByCrash(stage)) return undefined;
  const next = 'mend that, or run "zonegate rotate POD --force" to give it the release';
  return refuse('zone-disrupted', `the canary cannot go on while ${disruption}; ${next}`);
}

function blockedBySoak({ nowMs, isHurried }: Situation, stage: CanaryStage): Refusal | undefined {
  const { release, soakMs } = stage;
  // A pod may have been unready for a moment between two reconciles.
  const readySinceMs = canaryPods(stage).map(({ pod }) => pod.readySinceMs ?? 0);
  const untilMs = Math.max(release.wellSinceMs ?? nowMs, ...readySinceMs) + soakMs;
  if (soakMs === 0 || untilMs <= nowMs || isHurried) return undefined;
  const reason = `the canary's soak (${formatDuration(soakMs)}) ends at ${formatTime(untilMs)}`;
  return refuse('soak', reason, untilMs);
}

function blockedByApproval({ snapshot }: Situation, stage: CanaryStage): Refusal | undefined {
  const { revision, isApproved } = stage.release;
  if (!stage.needsApproval || isApproved) return undefined;
  const other = valueOr(zoneGroupOf(snapshot)?.approvedRelease, undefined);
  const annotate = `annotate its ZoneGroup with ${ZONE_GROUP_KEYS.approve}=${revision}`;
  const stale = other === undefined ? '' : ` in place of ${quoted(other)}`;
  const ways = `run "zonegate approve ${snapshot.group.name}", or ${annotate}${stale}`;
  return refuse('approval', `release ${revision} needs an approval; ${ways}`);
}

/** Whether the zone's pods come next, as part of the canary. */
export function hasCanaryRoom(situation: Situation, zone: Zone): boolean {
  const stage = canaryStageOf(situation);
  return stage !== undefined && roomIn(situation, stage, zone) > 0;
}

export interface CanaryBatch {
  candidates: Candidate[];
  /** Replacing these pods takes the release past its canary. */
  followsCanary?: true;
}

/** The candidates that may be replaced at this stage of the canary. Only outdated pods must wait. */
export function limitToCanary(
  situation: Situation,
  zone: Zone,
  candidates: Candidate[],
): CanaryBatch | Refusal {
  const { canary } = zone.workload.settings;
  if (!canary.ok) return refuse('bad-value', canary.error);
  const stage = canaryStageOf(situation);
  const untouched = untouchedPods(situation, zone);
  const outdated = candidates.filter(({ pod }) => untouched.includes(pod));
  if (!stage || outdated.length === 0 || isRollingBack(situation, zone)) return { candidates };

  const room = blockedByCrash(stage) ? 0 : roomIn(situation, stage, zone);
  const waiting = outdated.slice(room);
  const others = candidates.filter((candidate) => !waiting.includes(candidate));
  if (room > 0) return { candidates: others };
  const refusal =
    blockedByOwnDisruption(situation, stage, zone) ??
    blockedByCanaryHealth(situation, stage) ??
    blockedBySoak(situation, stage) ??
    blockedByApproval(situation, stage);
  if (!refusal) return { candidates, followsCanary: true };
  return others.some(({ pod }) => !isOutdated(zone, pod)) ? { candidates: others } : refusal;
}

function withRelease(ledger: Ledger, change: Partial<ReleaseMemory>): Ledger {
  const { memory } = ledger;
  if (!memory?.release) return ledger;
  return { ...ledger, memory: { ...memory, release: { ...memory.release, ...change } } };
}

/** The soak starts again whenever the canary is found not to be well. */
export function withSoakStart(situation: Situation): Ledger {
  const { ledger, nowMs } = situation;
  const stage = canaryStageOf(situation);
  if (!stage) return ledger;
  const isWell = blockedByCanaryHealth(situation, stage) === undefined;
  return withRelease(ledger, {
    wellSinceMs: isWell ? (stage.release.wellSinceMs ?? nowMs) : undefined,
  });
}

/** Records how far a granted batch takes the release. */
export function withCanaryProgress(situation: Situation, zone: Zone, batch: CanaryBatch): Ledger {
  const { ledger } = situation;
  const stage = canaryStageOf(situation);
  if (!stage || !batch.candidates.some(({ pod }) => isOutdated(zone, pod))) return ledger;
  if (batch.followsCanary) return withRelease(ledger, { isPastCanary: true });
  if (!stage.zones.includes(zone)) return ledger;
  return withRelease(ledger, { firstZone: stage.release.firstZone ?? zone.name });
}

/** No watch tells when the application stops being well, so it is asked throughout the soak. */
export function nextSoakCheckMs(situation: Situation): number | undefined {
  const stage = canaryStageOf(situation);
  if (!situation.snapshot.application || stage?.release.wellSinceMs === undefined) return undefined;
  const pacing = valueOr(stage.zones[0]?.workload.settings.pacing, {});
  const intervalMs = pacing.healthIntervalMs ?? DEFAULT_HEALTH_INTERVAL_MS;
  return blockedBySoak(situation, stage) && situation.nowMs + intervalMs;
}
