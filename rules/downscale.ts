import { blockedByHealthQuery, blockedByUnknownRing } from './application.ts';
import { blockedByCancel } from './cancel.ts';
import { isRolledByUs } from './candidates.ts';
import { blockedByCooldown } from './cooldown.ts';
import { blockedByOtherZone, blockedByPause } from './disruption.ts';
import { blockedByUncleanExit } from './exits.ts';
import { downscaleWorkflowId } from './ids.ts';
import { KEYS } from './keys.ts';
import {
  backoffEndMs,
  type Decision,
  type DownscaleOrder,
  type DownscalePermit,
  downscalePermitOf,
  entryOf,
  type Ledger,
  type Situation,
  withFailure,
} from './ledger.ts';
import { isSet, valueOr } from './parsed.ts';
import { livePodPermits } from './permits.ts';
import { blockedByPin } from './pin.ts';
import { describeFailedPreparation } from './pod.ts';
import { findZone, type Snapshot, type Zone } from './snapshot.ts';
import { shrinkTargetOf, targetOf } from './target.ts';
import { counted, listOf, quoted } from './text.ts';
import { formatDuration, formatTime, MINUTE_MS } from './time.ts';
import { type DownscaleRequest, type Refusal, refuse } from './verdict.ts';
import {
  describeChange,
  preparationOf,
  type Range,
  sameRange,
  scaledThrough,
  type Workload,
  zoneName,
} from './workload.ts';
import {
  dataHolders,
  downPods,
  hasOutdatedPods,
  isRolloutPaused,
  leavingPods,
  rangeThatRan,
} from './zone.ts';

export type Shrink = Pick<DownscaleRequest, 'workload' | 'from' | 'to' | 'byFollower'>;

// A writer that raises a follower twice within this time is a controller, and not a person's slip.
const COMPETITION_MS = 15 * MINUTE_MS;

export function blockedByNoDownscale({ settings }: Workload): Refusal | undefined {
  const { noDownscale, zoneGroup } = settings;
  if (!noDownscale.ok) return refuse('bad-value', noDownscale.error);
  if (!noDownscale.value) return undefined;
  const orField = zoneGroup ? ', or its ZoneGroup spec.downscale.disabled' : '';
  return refuse('no-downscale', `it has ${KEYS.noDownscale}=true${orField}; remove that first`);
}

/** The zone to shrink, or a refusal if it has changed since the caller read it. */
export function zoneToShrink(snapshot: Snapshot, shrink: Shrink, nowMs: number): Zone | Refusal {
  const zone = findZone(snapshot, zoneName(shrink.workload));
  if (zone?.workload.uid !== shrink.workload.uid) {
    return refuse('stale', `it was just deleted, replaced or moved out of ${snapshot.group.name}`);
  }
  const { range } = zone.workload;
  if (!sameRange(range, shrink.from)) {
    return refuse('stale', `it has meanwhile been scaled ${describeChange(shrink.from, range)}`);
  }
  if (!shrink.byFollower) return zone;
  const target = targetOf(snapshot, zone, nowMs);
  const stillWanted = target?.ok && target.value.count <= shrink.to.count;
  return stillWanted ? zone : refuse('stale', 'what it follows no longer asks for that');
}

function blockedByRollout(situation: Situation, zone: Zone): Refusal | undefined {
  if (blockedByPin(situation)) return undefined;
  const rolling = situation.snapshot.zones.find(
    (other) =>
      other !== zone && isRolledByUs(other) && !isRolloutPaused(other) && hasOutdatedPods(other),
  );
  if (!rolling) return undefined;
  return refuse('zone-disrupted', `${rolling.name} is in a rollout; try again when it has ended`);
}

function blockedByBackoff({ ledger, nowMs }: Situation, zone: Zone): Refusal | undefined {
  const failures = entryOf(ledger.setbacks, zone.name);
  if (!failures || backoffEndMs(failures) <= nowMs) return undefined;
  const untilMs = backoffEndMs(failures);
  const history = `its last ${failures.strikes} downscales did not hold (${failures.reason})`;
  const next = `try again after ${formatTime(untilMs)}, or send the group "resume"`;
  return refuse('backoff', `${history}; ${next}`, untilMs);
}

function withSafeCountHint(refusal: Refusal | undefined, zone: Zone): Refusal | undefined {
  const ran = rangeThatRan(zone).count;
  if (refusal?.cause !== 'zone-disrupted' || ran >= zone.workload.range.count) return refusal;
  const wayOut = `Shrinking to ${ran} removes only pods that never ran, and is allowed now`;
  return { ...refusal, reason: `${refusal.reason}. ${wayOut}` };
}

/** Every check on a shrink. They run before any pod is called, and again before admission. */
export function shrinkBlocker(situation: Situation, zone: Zone, to: Range): Refusal | undefined {
  const { workload } = zone;
  const forbidden = blockedByNoDownscale(workload);
  if (forbidden || dataHolders(zone, to).length === 0) return forbidden;
  const { preparation } = workload.settings;
  return (
    blockedByPause(situation) ??
    (preparation.ok ? undefined : refuse('bad-value', preparation.error)) ??
    blockedByUncleanExit(situation, zone) ??
    blockedByCooldown(situation, zone) ??
    withSafeCountHint(blockedByOtherZone(situation, zone), zone) ??
    blockedByUnknownRing(situation)
  );
}

/** Only a mirror's own workflow knows when its pods have retired for long enough. */
function blockedByDelay(workload: Workload): Refusal | undefined {
  const { delay } = workload.settings;
  if (!delay.ok) return refuse('bad-value', delay.error);
  if (!delay.value) return undefined;
  const through = scaledThrough(workload);
  const source = through
    ? `${through.kind} ${quoted(through.name)}`
    : "what it mirrors, or its ZoneGroup's spec.replicas,";
  const length = formatDuration(delay.value.lengthMs);
  return refuse('delay', `its pods must retire for ${length} first; scale ${source} instead`);
}

/** Refuses a delayed downscale if more pods hold data than the `retired` ones that have waited. */
export function blockedByNewPod(zone: Zone, to: Range, retired = Infinity): Refusal | undefined {
  if (!isSet(zone.workload.settings.delay)) return undefined;
  if (dataHolders(zone, to).length <= retired) return undefined;
  return refuse('stale', 'a leaving pod has just started, and must retire first');
}

function blockedByFailedPreparation(zone: Zone, to: Range): Refusal | undefined {
  const [failure] = leavingPods(zone, to).flatMap(
    ({ pod }) => (pod && describeFailedPreparation(zone.workload, pod)) ?? [],
  );
  return failure === undefined ? undefined : refuse('preparation-failed', failure);
}

function blockedByMaxStep(zone: Zone, to: Range): Refusal | undefined {
  const { maxStep } = zone.workload.settings;
  if (!maxStep.ok) return refuse('bad-value', maxStep.error);
  if (dataHolders(zone, to).length <= (maxStep.value ?? Infinity)) return undefined;
  const limit = `its ZoneGroup lets it lose at most ${counted(maxStep.value ?? 0, 'pod')} at once`;
  return refuse('max-step', `${limit}; take smaller steps, or set spec.replicas there`);
}

/**
 * Under `spec.replicas` the largest zone shrinks next, and of equal ones the first by name. One with
 * a pod down goes before them all, since they could not shrink beside it.
 */
function blockedByTurn({ snapshot, ledger, nowMs }: Situation, zone: Zone): Refusal | undefined {
  if (valueOr(zone.workload.settings.source, undefined)?.kind !== 'zoneGroup') return undefined;
  const due = snapshot.zones
    .filter((one) => shrinkTargetOf(snapshot, one, nowMs) && !blockedByNoDownscale(one.workload))
    .sort((one, other) => other.workload.range.count - one.workload.range.count);
  const isDown = (one: Zone): boolean =>
    !downscalePermitOf(ledger, one.name) && downPods(one, nowMs).length > 0;
  const next = due.find(isDown) ?? due[0];
  return next && next !== zone ? refuse('turn', `${next.name} shrinks first`) : undefined;
}

/** Why a new downscale of this zone cannot start. */
export function startBlocker(
  situation: Situation,
  zone: Zone,
  shrink: Pick<Shrink, 'to' | 'byFollower'>,
): Refusal | undefined {
  const refusal = shrinkBlocker(situation, zone, shrink.to);
  if (refusal) return refusal;
  const removesData = dataHolders(zone, shrink.to).length > 0;
  const cancelled = removesData && blockedByCancel(situation, zone);
  if (cancelled) return cancelled;
  const permit = downscalePermitOf(situation.ledger, zone.name);
  if (permit) {
    const { from, to, recovery } = permit.order;
    const what = recovery ? 'an unfinished downscale' : `a downscale ${describeChange(from, to)}`;
    return refuse('busy', `${what} is still being handled by ${permit.holder}`);
  }
  const leaving = leavingPods(zone, shrink.to).map(({ pod }) => pod?.uid);
  const taken = livePodPermits(situation).find(({ uid }) => leaving.includes(uid));
  if (taken) return refuse('busy', `the ${taken.kind} of ${taken.pod} has just been allowed`);
  // A person may always remove pods that never ran.
  if (!removesData) return shrink.byFollower ? blockedByBackoff(situation, zone) : undefined;
  return (
    // A rollout that comes up later waits for this permit, so it is no reason to undo a preparation.
    blockedByRollout(situation, zone) ??
    (shrink.byFollower ? blockedByTurn(situation, zone) : blockedByDelay(zone.workload)) ??
    blockedByMaxStep(zone, shrink.to) ??
    blockedByFailedPreparation(zone, shrink.to) ??
    blockedByHealthQuery(situation, zone) ??
    blockedByBackoff(situation, zone)
  );
}

/** Whether another writer has scaled a follower up again after it had shrunk to this count. */
function wasUndone(ledger: Ledger, { name, workload }: Zone, count: number): boolean {
  const last = entryOf(ledger.followed, name);
  // Our write added one generation, and the other writer's added another.
  const isRaised = last?.count === count && workload.generation >= last.generation + 2;
  return isRaised && workload.replicasWriter !== undefined;
}

/** The field manager that has undone a follower's shrink twice in a row. */
export function competingWriterOf(
  { ledger, nowMs }: Situation,
  zone: Zone,
  count: number,
): string | undefined {
  const { undoneAtMs = -Infinity } = entryOf(ledger.followed, zone.name) ?? {};
  const isRepeated = wasUndone(ledger, zone, count) && nowMs < undoneAtMs + COMPETITION_MS;
  return isRepeated ? zone.workload.replicasWriter : undefined;
}

export function describeCompetingWriter(competingWriter: string): string {
  const writer = competingWriter === '' ? 'a writer to its /scale' : quoted(competingWriter);
  return `${writer} keeps setting its replicas, against what it follows`;
}

function withFollowedCount(situation: Situation, zone: Zone, { count }: Range): Ledger {
  const { ledger, nowMs } = situation;
  const writer = competingWriterOf(situation, zone, count);
  const undoneAtMs = wasUndone(ledger, zone, count) ? nowMs : undefined;
  const followed = { count, generation: zone.workload.generation, undoneAtMs };
  const updated = { ...ledger, followed: { ...ledger.followed, [zone.name]: followed } };
  if (writer === undefined) return updated;
  return withFailure(updated, zone.name, describeCompetingWriter(writer), nowMs);
}

function orderFor(situation: Situation, zone: Zone, request: DownscaleRequest): DownscaleOrder {
  const { limits, nowMs } = situation;
  const { workload, from, to, askedBy, byFollower } = request;
  const preparation = preparationOf(zone.workload);
  return {
    workload,
    generation: zone.workload.generation,
    from,
    to,
    askedBy,
    byFollower,
    grantedAtMs: nowMs,
    owner: downscaleWorkflowId(workload, to, nowMs),
    recovery: false,
    leaving: listOf(leavingPods(zone, to).map(({ name }) => name)),
    preparation: preparation && {
      endpoint: preparation.endpoint,
      attemptMs: preparation.attemptMs ?? limits.prepareAttemptMs,
      limitMs: preparation.limitMs ?? limits.prepareLimitMs,
      undo: preparation.undo,
    },
    writeWindowMs: limits.writeWindowMs,
    dataHolders: dataHolders(zone, to).length,
    hasRing: situation.snapshot.application?.ring && true,
    memory: situation.ledger.memory,
    contested: byFollower && competingWriterOf(situation, zone, to.count) !== undefined,
  };
}

/** The permit of the downscale that already does what is asked, and that the request joins. */
export function runningDownscale(ledger: Ledger, shrink: Shrink): DownscalePermit | undefined {
  return ledger.downscales.find(
    ({ order }) =>
      !order.recovery &&
      order.workload.uid === shrink.workload.uid &&
      sameRange(order.from, shrink.from) &&
      sameRange(order.to, shrink.to),
  );
}

export function decideDownscale(situation: Situation, request: DownscaleRequest): Decision {
  const { snapshot, ledger, nowMs } = situation;
  const zone = zoneToShrink(snapshot, request, nowMs);
  if ('kind' in zone) return { verdict: zone, ledger };
  const newPodRefusal = blockedByNewPod(zone, request.to, request.mostDataHolders);
  if (newPodRefusal) return { verdict: newPodRefusal, ledger };

  const running = runningDownscale(ledger, request);
  const refusal = running
    ? shrinkBlocker(situation, zone, request.to)
    : startBlocker(situation, zone, request);
  if (refusal) return { verdict: refusal, ledger };
  if (running) return { verdict: { kind: 'downscaling', workflowId: running.holder }, ledger };

  const updated = request.byFollower ? withFollowedCount(situation, zone, request.to) : ledger;
  if (dataHolders(zone, request.to).length === 0) {
    return { verdict: { kind: 'free' }, ledger: updated };
  }

  const order = orderFor(situation, zone, request);
  const permit = { zone: zone.name, holder: order.owner, order };
  return {
    verdict: { kind: 'downscaling', workflowId: permit.holder },
    ledger: { ...updated, downscales: [...updated.downscales, permit] },
  };
}
