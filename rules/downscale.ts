import { blockedByHealthQuery, blockedByUnknownRing } from './application.ts';
import { isRolledByUs } from './candidates.ts';
import { blockedByCooldown } from './cooldown.ts';
import { blockedByOtherZone, blockedByPause } from './disruption.ts';
import { blockedByUncleanExit } from './exits.ts';
import { downscaleWorkflowId } from './ids.ts';
import { KEYS, OUR_MANAGER } from './keys.ts';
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
import { describeFailedPreparation } from './pod.ts';
import { findZone, type Snapshot, type Zone } from './snapshot.ts';
import { targetOf } from './target.ts';
import { listOf, quoted } from './text.ts';
import { formatDuration, formatTime } from './time.ts';
import { type DownscaleRequest, type Refusal, refuse } from './verdict.ts';
import {
  describeChange,
  mirrorOf,
  preparationOf,
  type Range,
  sameRange,
  type Workload,
  zoneName,
} from './workload.ts';
import { dataHolders, isOutdated, leavingPods, rangeThatRan } from './zone.ts';

export type Shrink = Pick<DownscaleRequest, 'workload' | 'from' | 'to' | 'byFollower'>;
export function blockedByNoDownscale({ settings: { noDownscale } }: Workload): Refusal | undefined {
  if (!noDownscale.ok) return refuse('bad-value', noDownscale.error);
  if (!noDownscale.value) return undefined;
  return refuse('no-downscale', `it has ${KEYS.noDownscale}=true; remove that first`);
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

function blockedByRollout({ snapshot }: Situation, zone: Zone): Refusal | undefined {
  const rolling = snapshot.zones.find((other) => {
    const isPaused = valueOr(other.workload.settings.rolloutPaused, false);
    if (other === zone || !isRolledByUs(other) || isPaused) return false;
    return other.pods.some((pod) => isOutdated(other, pod));
  });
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
  const always = blockedByNoDownscale(workload);
  if (always || dataHolders(zone, to).length === 0) return always;
  const { preparation } = workload.settings;
  return (
    blockedByPause(situation) ??
    (preparation.ok ? undefined : refuse('bad-value', preparation.error)) ??
    blockedByUncleanExit(situation, zone) ??
    blockedByCooldown(situation, zone) ??
    withSafeCountHint(blockedByOtherZone(situation, zone), zone) ??
    blockedByRollout(situation, zone) ??
    blockedByUnknownRing(situation)
  );
}

/** Only a mirror's own workflow knows when its pods have retired for long enough. */
function blockedByDelay(workload: Workload): Refusal | undefined {
  const { delay } = workload.settings;
  if (!delay.ok) return refuse('bad-value', delay.error);
  if (!delay.value) return undefined;
  const reference = mirrorOf(workload)?.reference;
  const source = reference ? `${reference.kind} ${quoted(reference.name)}` : 'what it mirrors';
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

/** Why a new downscale of this zone cannot start. */
export function startBlocker(
  situation: Situation,
  zone: Zone,
  shrink: Pick<Shrink, 'to' | 'byFollower'>,
): Refusal | undefined {
  const refusal = shrinkBlocker(situation, zone, shrink.to);
  if (refusal) return refusal;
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
  if (dataHolders(zone, shrink.to).length === 0) {
    return shrink.byFollower ? blockedByBackoff(situation, zone) : undefined;
  }
  return (
    (shrink.byFollower ? undefined : blockedByDelay(zone.workload)) ??
    blockedByFailedPreparation(zone, shrink.to) ??
    blockedByHealthQuery(situation, zone) ??
    blockedByBackoff(situation, zone)
  );
}

/** The field manager that scaled a follower up again after it had shrunk to this count. */
export function competingWriterOf(ledger: Ledger, zone: Zone, count: number): string | undefined {
  const { generation, replicasWriter } = zone.workload;
  const last = entryOf(ledger.followed, zone.name);
  // Our write added one generation, and the other writer's added another.
  const wasUndone = last?.count === count && generation >= last.generation + 2;
  return wasUndone && replicasWriter !== OUR_MANAGER ? replicasWriter : undefined;
}

export function describeCompetingWriter(competingWriter: string): string {
  return `${quoted(competingWriter)} keeps setting its replicas, against what it follows`;
}

function withFollowedCount({ ledger, nowMs }: Situation, zone: Zone, { count }: Range): Ledger {
  const writer = competingWriterOf(ledger, zone, count);
  const followed = { count, generation: zone.workload.generation };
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
    },
    writeWindowMs: limits.writeWindowMs,
    dataHolders: dataHolders(zone, to).length,
    hasRing: situation.snapshot.application?.ring && true,
    memory: situation.ledger.memory,
    contested: byFollower && competingWriterOf(situation.ledger, zone, to.count) !== undefined,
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
