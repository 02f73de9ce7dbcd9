import { valueOr } from './parsed.ts';
import { hasExited } from './pod.ts';
import type { Pod, Zone } from './snapshot.ts';
import { SECOND_MS } from './time.ts';
import { rankVictims } from './victims.ts';
import { volumeOf } from './volumes.ts';
import { inRange, type Range } from './workload.ts';

/** Limits the work that a mistyped count can cause. A larger zone counts as disrupted. */
export const MOST_PODS_PER_ZONE = 10_000;

interface DownPod {
  name: string;
  /** Completes "<pod> is ...". */
  state: string;
  /** Known only for a pod that is not Ready. */
  sinceMs?: number;
}

/** A leaving ordinal. It has no pod while the controller is replacing it. */
export interface LeavingPod {
  name: string;
  ordinal?: number;
  pod?: Pod;
}

export function isStateful({ workload }: Zone): boolean {
  return workload.kind === 'StatefulSet';
}

export function isRolloutPaused({ workload }: Zone): boolean {
  return valueOr(workload.settings.rolloutPaused, false);
}

export function podName({ workload }: Pick<Zone, 'workload'>, ordinal: number): string {
  return `${workload.name}-${ordinal}`;
}

export function ordinalsOf({ first, count }: Range): number[] {
  return Array.from({ length: Math.min(count, MOST_PODS_PER_ZONE) }, (_, index) => first + index);
}

export function ordinalsLeaving(from: Range, to: Range): number[] {
  return ordinalsOf(from).filter((ordinal) => !inRange(to, ordinal));
}

/** The pods that a ReplicaSet counts. */
export function activePods({ pods }: Zone): Pod[] {
  return pods.filter((pod) => !pod.terminating && !hasExited(pod));
}

/** Only a StatefulSet's controller deletes a pod that has exited. */
export function hasExitedForGood(zone: Zone, pod: Pod): boolean {
  return hasExited(pod) && !pod.terminating && !isStateful(zone);
}

export function availableAtMs({ workload }: Zone, pod: Pod): number | undefined {
  if (pod.readySinceMs === undefined) return undefined;
  // The time is rounded down to the second. With no minimum, the node's clock is not used.
  return workload.minReadyMs === 0 ? 0 : pod.readySinceMs + workload.minReadyMs + SECOND_MS;
}

/** Why a pod is not available, if it is not. */
export function stateOf(zone: Zone, pod: Pod, nowMs: number): string | undefined {
  if (pod.terminating) return 'terminating';
  if (isStateful(zone) && !inRange(zone.workload.range, pod.ordinal)) return 'leaving';
  const fromMs = availableAtMs(zone, pod);
  if (fromMs === undefined) return 'not ready';
  if (fromMs > nowMs) return 'not yet available';
  return pod.unreadableKey === undefined ? zone.ring?.inactive[pod.uid] : 'perhaps prepared';
}

/** Measured against the spec, from the pods themselves: a workload's status lags behind both. */
export function downPods(zone: Zone, nowMs: number): DownPod[] {
  const { range } = zone.workload;
  const counted = isStateful(zone)
    ? zone.pods
    : [...activePods(zone), ...zone.pods.filter((pod) => pod.terminating)];
  const down = counted.flatMap((pod): DownPod[] => {
    const state = stateOf(zone, pod, nowMs);
    const sinceMs = pod.terminating ? undefined : pod.unreadySinceMs;
    return state ? [{ name: pod.name, state, sinceMs }] : [];
  });
  const add = (name: string, state: string): number => down.push({ name, state });
  for (const { name } of zone.ring?.podless ?? []) add(name, 'gone but in the ring');
  if (isStateful(zone)) {
    const present = new Set(zone.pods.map((pod) => pod.ordinal));
    const missing = ordinalsOf(range).filter((ordinal) => !present.has(ordinal));
    for (const ordinal of missing) add(podName(zone, ordinal), 'missing');
  } else {
    for (const { name } of leavingPods(zone, range)) add(name, 'leaving');
    if (activePods(zone).length < range.count) add('a replica', 'missing');
  }
  return down;
}

export function availableCount(zone: Zone, nowMs: number): number {
  return zone.pods.filter((pod) => stateOf(zone, pod, nowMs) === undefined).length;
}

export function isOutdated({ workload }: Zone, pod: Pod): boolean {
  return workload.updateRevision !== undefined && pod.revision !== workload.updateRevision;
}

export function hasOutdatedPods(zone: Zone): boolean {
  return zone.pods.some((pod) => isOutdated(zone, pod));
}

/** The pods that leave if the range becomes `to`. A missing pod counts if it has a volume. */
export function leavingPods(zone: Zone, to: Range): LeavingPod[] {
  if (!isStateful(zone)) {
    const active = activePods(zone);
    const victims = rankVictims(active).slice(0, Math.max(0, active.length - to.count));
    return victims.map((pod) => ({ name: pod.name, pod }));
  }
  const { range } = zone.workload;
  const byOrdinal = new Map(zone.pods.map((pod) => [pod.ordinal ?? -1, pod]));
  const claimed = zone.claimedAtMs.ok ? zone.claimedAtMs.value.keys() : ordinalsOf(range);
  return [...new Set([...byOrdinal.keys(), ...claimed])]
    .filter((ordinal) => inRange(range, ordinal) && !inRange(to, ordinal))
    .sort((one, other) => one - other)
    .map((ordinal) => ({ name: podName(zone, ordinal), ordinal, pod: byOrdinal.get(ordinal) }));
}

/** The controller creates a claim just before its first pod. Both times are in whole seconds. */
function isFirstOnClaim(pod: Pod | undefined, claimMs: number): boolean {
  return pod !== undefined && pod.createdAtMs - claimMs <= SECOND_MS;
}

/** A pod that never ran holds nothing, unless an earlier pod may have left data on its volume. */
function mayHoldData({ claimedAtMs, workload }: Zone, { ordinal, pod }: LeavingPod): boolean {
  if (pod?.hasRun) return true;
  if (ordinal === undefined) return false;
  if (!claimedAtMs.ok) return true;
  const claimMs = claimedAtMs.value.get(ordinal);
  if (claimMs === undefined || isFirstOnClaim(pod, claimMs)) return false;
  return claimMs > (volumeOf(workload, ordinal).emptyAtMs ?? -Infinity);
}

/** The ordinals whose volumes were made for a pod that has not run yet. */
export function unusedOrdinals({ claimedAtMs, pods }: Zone): number[] {
  return pods.flatMap((pod) => {
    const { ordinal, hasRun } = pod;
    if (hasRun || ordinal === undefined || !claimedAtMs.ok) return [];
    const claimMs = claimedAtMs.value.get(ordinal);
    return claimMs !== undefined && isFirstOnClaim(pod, claimMs) ? [ordinal] : [];
  });
}

/** The pods that a shrink has removed from the spec and that are still there. */
export function stoppingPods(zone: Zone): Pod[] {
  const { range } = zone.workload;
  if (isStateful(zone)) return zone.pods.filter(({ ordinal }) => !inRange(range, ordinal));
  const surplus = leavingPods(zone, range).flatMap(({ pod }) => pod ?? []);
  return [...surplus, ...zone.pods.filter(({ terminating }) => terminating)];
}

export function dataHolders(zone: Zone, to: Range): LeavingPod[] {
  return leavingPods(zone, to).filter((leaver) => mayHoldData(zone, leaver));
}

/** The shortest range that keeps every pod which may hold data. */
export function rangeThatRan(zone: Zone): Range {
  const { first, count } = zone.workload.range;
  const holders = dataHolders(zone, { first, count: 0 });
  if (!isStateful(zone)) return { first, count: Math.min(count, holders.length) };
  return { first, count: (holders.at(-1)?.ordinal ?? first - 1) + 1 - first };
}
