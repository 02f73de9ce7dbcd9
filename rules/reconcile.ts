import {
  type FollowStep,
  nextFollowStep,
  nextRotationStep,
  requestFor,
  type RotationStep,
} from './next-step.ts';
import { describeApplicationProblems } from './application.ts';
import { nextSoakCheckMs, withSoakStart } from './canary.ts';
import { candidatesOf, exemptReplacements, tooOldAtMs } from './candidates.ts';
import { blockedByCooldown } from './cooldown.ts';
import { overdueAtMs, zoneGroupPauseOf } from './disruption.ts';
import { decideDownscale } from './downscale.ts';
import { decideEviction } from './eviction.ts';
import {
  entryOf,
  type Decision,
  filtered,
  type Ledger,
  FAILURE_MEMORY_MS,
  type Situation,
} from './ledger.ts';
import { applyMemory, type Records, withMarksOfDownscales } from './memory.ts';
import { valueOr } from './parsed.ts';
import { livePodPermits, unspentPodPermits } from './permits.ts';
import { withRecoveries } from './preparation.ts';
import { type Problem, problemsOf } from './problems.ts';
import { revisionOf } from './release.ts';
import { decideRotation, planRotation } from './rotation.ts';
import { rotationWorkflowId } from './ids.ts';
import { pendingIn } from './pending.ts';
import { type ApplicationHealth, findZone, type Zone, zoneGroupOf } from './snapshot.ts';
import { askedTargetOf, type Target, targetOf } from './target.ts';
import { SECOND_MS } from './time.ts';
import { type Refusal, refuse, type Request, type Verdict } from './verdict.ts';
import { refOf, type WorkloadRef } from './workload.ts';
import { availableAtMs, availableCount, isRolloutPaused } from './zone.ts';

const LONGEST_POLL_MS = 30 * SECOND_MS;

/** The part of a zone's report that the `status` query passes on as it is. */
export interface ZoneSummary {
  name: string;
  replicas: number;
  available: number;
  toRotate: number;
  rolloutPaused: boolean;
  revision?: string;
  /** Why it is not settled. */
  pending?: string;
}

export interface ZoneReport extends ZoneSummary {
  workload: WorkloadRef;
  target?: Target;
  cooldown?: Refusal;
  follow: FollowStep;
  problems: Problem[];
}

/** A summary, small enough for a workflow's history. */
export interface Reconciliation {
  /** One for each request, in order. */
  verdicts: Verdict[];
  ledger: Ledger;
  zones: ZoneReport[];
  rotation: RotationStep;
  /** The ZoneGroup whose settings it used. */
  zoneGroup?: { uid: string; generation: number };
  /** Zones that shrank outside any downscale. */
  unrecorded: string[];
  /** By zone: what must be written on its workload before the ledger's memory of it counts. */
  repairs: Record<string, Records>;
  application?: ApplicationHealth;
  /** A read or a write failed, and no watch event will tell when it can succeed. */
  isIncomplete: boolean;
  atMs: number;
  /** When time alone next changes something, cooldowns aside. */
  recheckAtMs?: number;
}

/** No watch tells when the application is well again, or when an orphaned pod changes. */
function pollingOf(situation: Situation): Ledger['polling'] {
  const { snapshot, ledger, nowMs } = situation;
  const orphaned = snapshot.orphaned?.map(({ name }) => name) ?? [];
  const trouble = [describeApplicationProblems(situation), ...orphaned].join(' ');
  if (trouble === '') return undefined;
  return ledger.polling?.trouble === trouble ? ledger.polling : { trouble, sinceMs: nowMs };
}

/** Each reconcile adds to the history, so the gaps grow the longer the trouble lasts. */
function nextPollMs({ ledger: { polling }, nowMs }: Situation): number | undefined {
  if (!polling) return undefined;
  return nowMs + Math.min(LONGEST_POLL_MS, SECOND_MS + Math.round((nowMs - polling.sinceMs) / 4));
}

/** False once a follower's source asks for more, since growth then implies no competing writer. */
function isStillAsked({ snapshot, ledger, nowMs }: Situation, name: string): boolean {
  const zone = findZone(snapshot, name);
  const asked = zone && askedTargetOf(snapshot, zone, nowMs);
  return asked?.ok === true && asked.value.count <= (entryOf(ledger.followed, name)?.count ?? 0);
}

/** Brings the ledger up to date with what the cluster now shows. */
function currentLedger(situation: Situation): Ledger {
  const { ledger, nowMs } = situation;
  return {
    ...withSoakStart(situation),
    zoneGroupPause: zoneGroupPauseOf(situation),
    downscales: withRecoveries(situation),
    pods: unspentPodPermits(situation),
    setbacks: filtered(ledger.setbacks, (_, { lastAtMs }) => nowMs - lastAtMs < FAILURE_MEMORY_MS),
    followed: filtered(ledger.followed, (name) => isStillAsked(situation, name)),
    polling: pollingOf(situation),
    rotation: exemptReplacements(situation),
  };
}

function decide(situation: Situation, request: Request): Decision {
  if (request.deadlineMs <= situation.nowMs) {
    const late = refuse('overloaded', 'Temporal delivered the request after its deadline');
    return { verdict: late, ledger: situation.ledger };
  }
  switch (request.kind) {
    case 'downscale':
      return decideDownscale(situation, request);
    case 'eviction':
      return decideEviction(situation, request);
    case 'rotation':
      return decideRotation(situation, request);
  }
}

function decideAll(start: Situation, requests: readonly Request[]): [Verdict[], Ledger] {
  let { ledger } = start;
  // A follower's shrink and a rotation would each make this snapshot stale for the other.
  const scales = requests.some((request) => request.kind === 'downscale' && request.byFollower);
  const verdicts = requests.map((request) => {
    if (scales && request.kind === 'rotation') return refuse('busy', 'a follower scales first');
    const decision = decide({ ...start, ledger }, request);
    ledger = decision.ledger;
    return decision.verdict;
  });
  return [verdicts, ledger];
}

function reportOn(situation: Situation, zone: Zone): ZoneReport {
  const { snapshot, nowMs } = situation;
  const target = targetOf(snapshot, zone, nowMs);
  const cooldown = blockedByCooldown(situation, zone);
  return {
    name: zone.name,
    workload: refOf(zone.workload),
    replicas: zone.workload.range.count,
    available: availableCount(zone, nowMs),
    toRotate: candidatesOf(situation, zone).length,
    revision: revisionOf(zone),
    pending: pendingIn(situation, zone),
    rolloutPaused: isRolloutPaused(zone),
    target: valueOr(target, undefined),
    cooldown: cooldown?.cause === 'cooldown' ? cooldown : undefined,
    follow: nextFollowStep(situation, zone),
    problems: problemsOf(situation, zone),
  };
}

function nextChangeMs(situation: Situation, blockers: (Refusal | undefined)[]): number | undefined {
  const { snapshot, ledger, nowMs } = situation;
  const moments = [
    ...blockers.map((blocker) =>
      blocker?.cause === 'cooldown' || blocker?.cause === 'pause' ? 0 : blocker?.untilMs,
    ),
    ...livePodPermits(situation).map(({ lapsesAtMs }) => lapsesAtMs),
    ...snapshot.zones.flatMap((zone) =>
      zone.pods.flatMap((pod) => [
        availableAtMs(zone, pod),
        overdueAtMs(situation, zone, pod),
        tooOldAtMs(zone, pod),
      ]),
    ),
    ledger.zoneGroupPause?.untilMs,
    nextSoakCheckMs(situation),
    nextPollMs(situation),
  ];
  const ahead = moments.flatMap((atMs) => (atMs !== undefined && atMs > nowMs ? [atMs] : []));
  return ahead.length > 0 ? Math.min(...ahead) : undefined;
}

/** The one function that grants every downscale, rotation and eviction of a group. */
export function reconcile(seen: Situation, requests: readonly Request[]): Reconciliation {
  const { situation: remembered, repairs, unrecorded } = applyMemory(seen);
  const [verdicts, decided] = decideAll(
    { ...remembered, ledger: currentLedger(remembered) },
    requests,
  );
  const ledger = withMarksOfDownscales(remembered.snapshot, decided);

  const situation = { ...remembered, ledger };
  const plan = planRotation(situation);
  const zones = situation.snapshot.zones.map((zone) => reportOn(situation, zone));
  const blockers = zones.map(({ follow }) =>
    follow.kind === 'shrink' ? follow.heldBy : undefined,
  );
  const zoneGroup = zoneGroupOf(situation.snapshot);
  const finished = { replacing: {}, exempt: ledger.rotation.exempt };
  return {
    verdicts,
    ledger: plan.kind === 'done' ? { ...ledger, rotation: finished } : ledger,
    zones,
    rotation: nextRotationStep(situation, plan),
    zoneGroup: zoneGroup && { uid: zoneGroup.uid, generation: zoneGroup.generation },
    unrecorded,
    repairs,
    application: seen.snapshot.application,
    isIncomplete: seen.snapshot.zones.some(
      ({ mirrored, claimedAtMs }) => mirrored?.ok === false || !claimedAtMs.ok,
    ),
    atMs: seen.nowMs,
    recheckAtMs: nextChangeMs(situation, plan.kind === 'held' ? [...blockers, plan.by] : blockers),
  };
}

/**
 * Also grants the rotation's next batch, unless it must be paced first. The rotation would otherwise
 * ask for it at once, and that would cost a second read of the cluster.
 */
export function reconcileAndGrant(seen: Situation, requests: readonly Request[]): Reconciliation {
  const result = reconcile(seen, requests);
  const step = result.rotation;
  if (requests.length > 0 || step.kind !== 'batch') return result;
  const { batchWaitMs, zoneSoakMs, window, healthQuery } = step.pacing;
  if (!step.mending && [batchWaitMs, zoneSoakMs, window, healthQuery].some(Boolean)) return result;

  const granted = reconcile(seen, [requestFor(step, rotationWorkflowId(seen.snapshot.group))]);
  const [grant] = granted.verdicts;
  if (grant?.kind !== 'granted') return result;
  return { ...granted, verdicts: [], rotation: { ...step, grant } };
}
