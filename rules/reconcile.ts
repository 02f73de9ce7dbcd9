import {
  nextFollowStep,
  nextRotationStep,
  type FollowStep,
  type RotationStep,
} from './next-step.ts';
import { describeApplicationProblems } from './application.ts';
import { candidatesOf, exemptReplacements } from './candidates.ts';
import { blockedByCooldown } from './cooldown.ts';
import { overdueAtMs } from './disruption.ts';
import { decideDownscale } from './downscale.ts';
import { decideEviction } from './eviction.ts';
import {
  type Decision,
  filtered,
  type Ledger,
  FAILURE_MEMORY_MS,
  type Situation,
} from './ledger.ts';
import { applyMemory, type Records, withMarksOfDownscales } from './memory.ts';
import { livePodPermits, unspentPodPermits } from './permits.ts';
import { withRecoveries } from './preparation.ts';
import { type Problem, problemsOf } from './problems.ts';
import { decideRotation, planRotation } from './rotation.ts';
import { type ApplicationHealth, findZone, type Zone } from './snapshot.ts';
import { targetOf } from './target.ts';
import { SECOND_MS } from './time.ts';
import { type Refusal, refuse, type Request, type Verdict } from './verdict.ts';
import { refOf, type WorkloadRef } from './workload.ts';
import { availableAtMs, availableCount } from './zone.ts';

const LONGEST_POLL_MS = 30 * SECOND_MS;

export interface ZoneReport {
  name: string;
  workload: WorkloadRef;
  replicas: number;
  available: number;
  toRotate: number;
  rolloutPaused: boolean;
  target?: { count: number; source: string; growthWaitsFor?: string };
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
  /** Zones that shrank outside any downscale. */
  unrecorded: string[];
  /** By zone: what must be written on its workload before the ledger's memory of it counts. */
  repairs: Record<string, Records>;
  application?: ApplicationHealth;
  /** A mirrored count or the volume claims could not be read, and no watch tells when they can. */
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

/** Each look adds to the history, so the gaps grow with the age of the trouble. */
function nextPollMs({ ledger: { polling }, nowMs }: Situation): number | undefined {
  if (!polling) return undefined;
  return nowMs + Math.min(LONGEST_POLL_MS, SECOND_MS + Math.round((nowMs - polling.sinceMs) / 4));
}

/** Brings the ledger up to date with what the cluster now shows. */
function currentLedger(situation: Situation): Ledger {
  const { snapshot, ledger, nowMs } = situation;
  const isZone = (name: string): boolean => findZone(snapshot, name) !== undefined;
  return {
    ...ledger,
    downscales: withRecoveries(situation),
    pods: unspentPodPermits(situation),
    setbacks: filtered(ledger.setbacks, (_, { lastAtMs }) => nowMs - lastAtMs < FAILURE_MEMORY_MS),
    followed: filtered(ledger.followed, isZone),
    polling: pollingOf(situation),
    rotation: exemptReplacements(situation),
  };
}

function decide(situation: Situation, request: Request): Decision {
  if (request.deadlineMs <= situation.nowMs) {
    const late = refuse('temporal', 'Temporal delivered the request after its deadline');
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
  // One snapshot either changes replicas or deletes pods: each would make it stale for the other.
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
  const { snapshot, ledger, nowMs } = situation;
  const target = targetOf(snapshot, zone, nowMs);
  const cooldown = blockedByCooldown(situation, zone);
  const { rolloutPaused } = zone.workload.settings;
  return {
    name: zone.name,
    workload: refOf(zone.workload),
    replicas: zone.workload.range.count,
    available: availableCount(zone, nowMs),
    toRotate: candidatesOf(snapshot, zone, ledger.rotation).length,
    rolloutPaused: rolloutPaused.ok && rolloutPaused.value,
    target: target?.ok ? target.value : undefined,
    cooldown: cooldown?.cause === 'cooldown' ? cooldown : undefined,
    follow: nextFollowStep(situation, zone),
    problems: problemsOf(situation, zone),
  };
}

function nextChangeMs(situation: Situation, holds: (Refusal | undefined)[]): number | undefined {
  const { snapshot, nowMs } = situation;
  const moments = [
    ...holds.map((hold) =>
      hold?.cause === 'cooldown' || hold?.cause === 'pause' ? 0 : hold?.untilMs,
    ),
    ...livePodPermits(situation).map(({ lapsesAtMs }) => lapsesAtMs),
    ...snapshot.zones.flatMap((zone) => zone.pods.map((pod) => availableAtMs(zone, pod))),
    ...snapshot.zones.flatMap((zone) => zone.pods.map((pod) => overdueAtMs(situation, zone, pod))),
    nextPollMs(situation),
  ];
  const ahead = moments.flatMap((atMs) => (atMs !== undefined && atMs > nowMs ? [atMs] : []));
  return ahead.length > 0 ? Math.min(...ahead) : undefined;
}

/** The one function that grants every downscale, rotation and eviction of a group. */
export function reconcile(seen: Situation, requests: readonly Request[]): Reconciliation {
  const { situation: recalled, repairs, unrecorded } = applyMemory(seen);
  const [verdicts, decided] = decideAll({ ...recalled, ledger: currentLedger(recalled) }, requests);
  const ledger = withMarksOfDownscales(recalled.snapshot, decided);

  const situation = { ...recalled, ledger };
  const plan = planRotation(situation);
  const zones = situation.snapshot.zones.map((zone) => reportOn(situation, zone));
  const holds = zones.map(({ follow }) => (follow.kind === 'shrink' ? follow.heldBy : undefined));
  const finished = { replacing: {}, exempt: ledger.rotation.exempt };
  return {
    verdicts,
    ledger: plan.kind === 'done' ? { ...ledger, rotation: finished } : ledger,
    zones,
    rotation: nextRotationStep(situation, plan),
    unrecorded,
    repairs,
    application: seen.snapshot.application,
    isIncomplete: seen.snapshot.zones.some(
      ({ mirrored, claimedAtMs }) => mirrored?.ok === false || !claimedAtMs.ok,
    ),
    atMs: seen.nowMs,
    recheckAtMs: nextChangeMs(situation, plan.kind === 'held' ? [...holds, plan.by] : holds),
  };
}
