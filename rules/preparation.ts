import { blockedByNewPod, shrinkBlocker, zoneToShrink } from './downscale.ts';
import { recoveryWorkflowId } from './ids.ts';
import type { DownscaleOrder, DownscalePermit, Situation } from './ledger.ts';
import { applyMemory } from './memory.ts';
import { firstPostOf, hasExited } from './pod.ts';
import type { Pod, Zone } from './snapshot.ts';
import { listOf } from './text.ts';
import { SECOND_MS } from './time.ts';
import { type Refusal, refuse } from './verdict.ts';
import { inRange, refOf, removesPods, type Workload } from './workload.ts';
import {
  activePods,
  dataHolders,
  hasExitedForGood,
  isStateful,
  type LeavingPod,
  ordinalsLeaving,
} from './zone.ts';

// Surplus pods that outlast this are a rollout's surge, which may stay for as long as it is stalled.
const SURGE_MS = 10 * SECOND_MS;

export type Confirmation =
  Refusal | { kind: 'unprepared' } | { kind: 'confirmed'; resourceVersion: string };

/** A pod that was replaced or restarted since its POST has forgotten it. */
export function isPrepared(pod: Pod | undefined, owner: string): boolean {
  if (!pod || pod.terminating) return false;
  return (
    pod.preparationRecord?.owner === owner && pod.preparationRecord.preparedAs === pod.incarnation
  );
}

export function unpreparedPods(zone: Zone, order: DownscaleOrder): LeavingPod[] {
  if (!order.preparation) return [];
  return dataHolders(zone, order.to).filter(
    ({ pod }) => !pod || !isPrepared(pod, order.owner) || firstPostOf(zone.workload, pod)?.failure,
  );
}

/** Fresh each time, so that writing it always changes the workload. */
export function fenceValue({ owner }: DownscaleOrder, nowMs: number): string {
  return `${owner} ${new Date(nowMs).toISOString()}`;
}

/** Stops an activity that comes back late from acting for a downscale that is over. */
export function isFenced({ workload }: Zone, { owner }: DownscaleOrder): boolean {
  return workload.settings.fence?.startsWith(`${owner} `) ?? false;
}

/** The last look before a yes: the preparation may have taken minutes. */
export function confirmDownscale(seen: Situation, order: DownscaleOrder): Confirmation {
  const { situation } = applyMemory(seen);
  const zone = zoneToShrink(situation.snapshot, order, situation.nowMs);
  if ('kind' in zone) return zone;
  if (isFenced(zone, order)) return refuse('stale', 'this downscale has been withdrawn');
  const held =
    blockedByNewPod(zone, order.to, order.dataHolders) ?? shrinkBlocker(situation, zone, order.to);
  if (held) return held;
  if (unpreparedPods(zone, order).length > 0) return { kind: 'unprepared' };
  return { kind: 'confirmed', resourceVersion: zone.workload.resourceVersion };
}

export function podsRecordedFor(zone: Zone, owner: string): Pod[] {
  return zone.pods.filter(
    (pod) => pod.preparationRecord?.owner === owner && !hasExitedForGood(zone, pod),
  );
}

/** Whether a noted pod must be undone. `settledMs` is how long the controller has known the count. */
export function stays(zone: Zone, pod: Pod, settledMs = 0): boolean {
  const { range, statusIsCurrent } = zone.workload;
  // Until the controller has caught up, it may still act on a count that has been taken back.
  if (!statusIsCurrent || hasExited(pod)) return false;
  if (isStateful(zone)) return inRange(range, pod.ordinal);
  return !pod.terminating && (activePods(zone).length <= range.count || settledMs >= SURGE_MS);
}

/** Two writes, one down and one up, are the least that leave the count as it was. */
export function mayHaveGoneAndReturned({ generation }: Workload, order: DownscaleOrder): boolean {
  return generation >= order.generation + 2;
}

function hasLostPods(zone: Zone, { from, to, grantedAtMs }: DownscaleOrder): boolean {
  const isOriginal = (pod: Pod): boolean =>
    !pod.terminating && pod.createdAtMs + SECOND_MS <= grantedAtMs;
  const concerned = zone.pods.filter(
    (pod) => !isStateful(zone) || (inRange(from, pod.ordinal) && !inRange(to, pod.ordinal)),
  );
  const expected = isStateful(zone) ? ordinalsLeaving(from, to).length : from.count;
  return concerned.filter(isOriginal).length < expected;
}

/** Whether pods have been told to go, even if the count has been put back since. */
export function hasShrunk(zone: Zone, order: DownscaleOrder): boolean {
  const { range, uid } = zone.workload;
  if (uid !== order.workload.uid) return false;
  // Otherwise somebody deleted the pod. A recovery may not know the generation at the grant.
  const mayBeTakenBack = order.recovery || mayHaveGoneAndReturned(zone.workload, order);
  const isGoing = (pod: Pod): boolean =>
    (pod.terminating && mayBeTakenBack) || (isStateful(zone) && !inRange(range, pod.ordinal));
  if (removesPods(order.from, range) || podsRecordedFor(zone, order.owner).some(isGoing))
    return true;
  return mayHaveGoneAndReturned(zone.workload, order) && hasLostPods(zone, order);
}

function orderFromNotes({ limits }: Situation, zone: Zone): DownscaleOrder | undefined {
  const note = zone.pods.find(
    (pod) => pod.preparationRecord && !hasExitedForGood(zone, pod),
  )?.preparationRecord;
  if (!note) return undefined;
  const { range } = zone.workload;
  return {
    workload: refOf(zone.workload),
    generation: zone.workload.generation,
    from: range,
    to: range,
    askedBy: note.owner,
    byFollower: false,
    grantedAtMs: note.sinceMs,
    owner: note.owner,
    recovery: true,
    leaving: listOf(podsRecordedFor(zone, note.owner).map(({ name }) => name)),
    writeWindowMs: limits.writeWindowMs,
  };
}

/** Hands every abandoned permit, and every noted pod that no permit covers, to a recovery. */
export function withRecoveries(situation: Situation): DownscalePermit[] {
  const { snapshot, ledger, nowMs } = situation;
  const recovery = (zone: string, order: DownscaleOrder): DownscalePermit => ({
    zone,
    holder: recoveryWorkflowId(order.workload, nowMs),
    order: { ...order, recovery: true },
  });
  const held = ledger.downscales.map((permit) =>
    permit.abandoned ? recovery(permit.zone, permit.order) : permit,
  );
  const orphaned = snapshot.zones
    .filter((zone) => !held.some((permit) => permit.zone === zone.name))
    .flatMap((zone) => {
      const order = orderFromNotes(situation, zone);
      return order ? [recovery(zone.name, order)] : [];
    });
  return [...held, ...orphaned];
}
