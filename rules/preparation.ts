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

// Surplus pods that remain after this long are a rollout's surge, which may stay indefinitely.
const SURGE_MS = 10 * SECOND_MS;

export type Confirmation =
  Refusal | { kind: 'unprepared' } | { kind: 'confirmed'; resourceVersion: string };

/** A pod that was replaced or restarted since its POST has forgotten it. */
export function isPrepared(pod: Pod | undefined, owner: string): boolean {
  if (!pod || pod.terminating) return false;
  const record = pod.preparationRecord;
  return record?.owner === owner && record.preparedAs === pod.incarnation;
}

export function unpreparedPods(zone: Zone, order: DownscaleOrder): LeavingPod[] {
  if (!order.preparation) return [];
  return dataHolders(zone, order.to).filter(
    ({ pod }) => !pod || !isPrepared(pod, order.owner) || firstPostOf(zone.workload, pod)?.failure,
  );
}

/** Contains the time, so that writing it always changes the workload's resourceVersion. */
export function fenceValue({ owner }: DownscaleOrder, nowMs: number): string {
  return `${owner} ${new Date(nowMs).toISOString()}`;
}

/** Stops an activity that comes back late from acting for a downscale that is over. */
export function isFenced({ workload }: Zone, { owner }: DownscaleOrder): boolean {
  return workload.settings.fence?.startsWith(`${owner} `) ?? false;
}

/** Repeats the checks just before admission, since the preparation may have taken minutes. */
export function confirmDownscale(seen: Situation, order: DownscaleOrder): Confirmation {
  const { situation } = applyMemory(seen);
  const zone = zoneToShrink(situation.snapshot, order, situation.nowMs);
  if ('kind' in zone) return zone;
  if (isFenced(zone, order)) return refuse('stale', 'this downscale has been withdrawn');
  const refusal =
    blockedByNewPod(zone, order.to, order.dataHolders) ?? shrinkBlocker(situation, zone, order.to);
  if (refusal) return refusal;
  if (unpreparedPods(zone, order).length > 0) return { kind: 'unprepared' };
  return { kind: 'confirmed', resourceVersion: zone.workload.resourceVersion };
}

export function podsRecordedFor(zone: Zone, owner: string): Pod[] {
  return zone.pods.filter(
    (pod) => pod.preparationRecord?.owner === owner && !hasExitedForGood(zone, pod),
  );
}

/**
 * Whether a prepared pod stays after all, and so must be undone. `settledMs` is how long the
 * controller has known the present count.
 */
export function stays(zone: Zone, pod: Pod, settledMs = 0): boolean {
  const { range, statusIsCurrent } = zone.workload;
  // Until the controller has caught up, it may still act on a count that has been taken back.
  if (!statusIsCurrent || hasExited(pod)) return false;
  if (isStateful(zone)) return inRange(range, pod.ordinal);
  return !pod.terminating && (activePods(zone).length <= range.count || settledMs >= SURGE_MS);
}

/** Scaling down and back up takes at least two generations. */
export function mayHaveGoneAndReturned({ generation }: Workload, order: DownscaleOrder): boolean {
  return generation >= order.generation + 2;
}

/** Whether the pod was there at the grant, and still is. Creation times are in whole seconds. */
export function isOriginal(pod: Pod, { grantedAtMs }: DownscaleOrder): boolean {
  return !pod.terminating && pod.createdAtMs + SECOND_MS <= grantedAtMs;
}

function hasLostPods(zone: Zone, order: DownscaleOrder): boolean {
  const { from, to } = order;
  const concerned = zone.pods.filter(
    (pod) => !isStateful(zone) || (inRange(from, pod.ordinal) && !inRange(to, pod.ordinal)),
  );
  const expected = isStateful(zone) ? ordinalsLeaving(from, to).length : from.count;
  return concerned.filter((pod) => isOriginal(pod, order)).length < expected;
}

/** Whether pods have been told to go, even if the count has been put back since. */
export function hasShrunk(zone: Zone, order: DownscaleOrder): boolean {
  const { range, uid } = zone.workload;
  if (uid !== order.workload.uid) return false;
  // Without two writes, someone else deleted the pod. A recovery may not know the generation.
  const mayBeTakenBack = order.recovery || mayHaveGoneAndReturned(zone.workload, order);
  const isGoing = (pod: Pod): boolean =>
    (pod.terminating && mayBeTakenBack) || (isStateful(zone) && !inRange(range, pod.ordinal));
  if (removesPods(order.from, range)) return true;
  if (podsRecordedFor(zone, order.owner).some(isGoing)) return true;
  return mayHaveGoneAndReturned(zone.workload, order) && hasLostPods(zone, order);
}

function orderFromRecords({ limits }: Situation, zone: Zone): DownscaleOrder | undefined {
  const prepared = zone.pods.find((pod) => pod.preparationRecord && !hasExitedForGood(zone, pod));
  const record = prepared?.preparationRecord;
  if (!record) return undefined;
  const { range } = zone.workload;
  return {
    workload: refOf(zone.workload),
    generation: zone.workload.generation,
    from: range,
    to: range,
    askedBy: record.owner,
    byFollower: false,
    grantedAtMs: record.sinceMs,
    owner: record.owner,
    recovery: true,
    leaving: listOf(podsRecordedFor(zone, record.owner).map(({ name }) => name)),
    writeWindowMs: limits.writeWindowMs,
  };
}

/** Starts a recovery for each abandoned permit, and for prepared pods that have no permit. */
export function withRecoveries(situation: Situation): DownscalePermit[] {
  const { snapshot, ledger, nowMs } = situation;
  const recovery = (zone: string, order: DownscaleOrder): DownscalePermit => ({
    zone,
    holder: recoveryWorkflowId(order.workload, nowMs),
    order: { ...order, recovery: true },
  });
  const permits = ledger.downscales.map((permit) =>
    permit.abandoned ? recovery(permit.zone, permit.order) : permit,
  );
  const orphaned = snapshot.zones
    .filter((zone) => !permits.some((permit) => permit.zone === zone.name))
    .flatMap((zone) => {
      const order = orderFromRecords(situation, zone);
      return order ? [recovery(zone.name, order)] : [];
    });
  return [...permits, ...orphaned];
}
