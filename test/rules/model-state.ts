import { failsQuery, podlessMembers } from './model-application.ts';
import {
  type Cluster,
  isStateful,
  leaving,
  type ModelPod,
  type ModelZone,
  ordinals,
  podAt,
  REPLACE_UNREADY_AFTER_MS,
  zoneNamed,
} from './model-cluster.ts';

// The state of a zone as the oracle sees it. Nothing here comes from rules/.

const MISSING_REPLICA = -1;

export function dataLeaving(cluster: Cluster, zone: ModelZone, to: number): number[] {
  return leaving(cluster, zone, to).filter(
    (ordinal) => podAt(zone, ordinal)?.ran || zone.volumes[ordinal]?.used,
  );
}

/** A zone counts while it has a workload or a pod. */
export function counts({ uid, pods }: ModelZone): boolean {
  return uid !== undefined || pods.length > 0;
}

/** The ordinals that Kubernetes itself shows as down, missing or leaving. */
export function outOfOrder(cluster: Cluster, zone: ModelZone): number[] {
  if (!counts(zone)) return [];
  const { pods, replicas } = zone;
  const down = pods.filter((pod) => !pod.ready || pod.terminating).map(({ ordinal }) => ordinal);
  if (isStateful(cluster)) {
    const surplus = pods.map(({ ordinal }) => ordinal).filter((ordinal) => ordinal >= replicas);
    return [...down, ...surplus, ...ordinals(0, replicas).filter((one) => !podAt(zone, one))];
  }
  const isShort = pods.filter((pod) => !pod.terminating).length < replicas;
  return [...down, ...leaving(cluster, zone, replicas), ...(isShort ? [MISSING_REPLICA] : [])];
}

export function podless(seen: Cluster): string[] {
  return seen.zones.flatMap((zone) =>
    podlessMembers(seen, zone).map((ordinal) => `${zone.name}-${ordinal}`),
  );
}

export function queryPasses(seen: Cluster): boolean {
  return !seen.setup.query || (seen.unreadable !== 'query' && !failsQuery(seen));
}

/** Unready for longer than the user allows, like every pod that is down in another zone. */
export function isOverdue(seen: Cluster, zone: ModelZone, pod: ModelPod): boolean {
  const isLate = (one?: ModelPod) =>
    !!one && !one.ready && !one.terminating && one.sinceMs + REPLACE_UNREADY_AFTER_MS <= seen.nowMs;
  const othersAreLate = (other: ModelZone) =>
    other === zone || outOfOrder(seen, other).every((ordinal) => isLate(podAt(other, ordinal)));
  return seen.setup.replacesUnready && isLate(pod) && seen.zones.every(othersAreLate);
}

/** What is still undone. It must be nothing once the trouble has stopped for long enough. */
export function leftToDo(cluster: Cluster): string[] {
  return cluster.zones.flatMap((zone) => {
    const { name, leader, replicas, template } = zone;
    const source = cluster.setup.source === 'mirror' ? cluster.mirrored : replicas;
    const lags = (leader ? zoneNamed(cluster, leader).replicas : source) !== replicas;
    const isDue = (pod: ModelPod) =>
      pod.template !== template ||
      pod.mark ||
      pod.preparationRecord ||
      pod.prepared ||
      pod.retiringSinceMs;
    const due = zone.pods.filter(isDue).map(({ ordinal }) => ordinal);
    const pods = [...outOfOrder(cluster, zone), ...due].map((ordinal) => `${name}-${ordinal}`);
    return lags ? [`${name} lags`, ...pods] : pods;
  });
}
