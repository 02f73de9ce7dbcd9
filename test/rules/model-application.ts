import { type Cluster, isStateful, type ModelPod, type ModelZone, podAt } from './model-cluster.ts';

// The kubelet, and an ingester as real ones behave. One kind flushes while it stops, is killed if
// storage is down, and keeps its mark on the volume. The other flushes inside the POST, answers
// 2xx whatever happened, and serves again only after a restart.

export const QUORUM = 2;
const KILLED = 137;

function flushesInPost({ setup }: Cluster): boolean {
  return setup.flushes === 'in the POST';
}

export function isRunning(pod: ModelPod): boolean {
  return pod.ran && !pod.crashed;
}

/** Its preparation has taken it out of service until it restarts. */
export function hasShutDown(cluster: Cluster, pod: ModelPod): boolean {
  return pod.prepared && flushesInPost(cluster);
}

/** Its probe plays no part. */
export function serves(cluster: Cluster, pod: ModelPod | undefined): boolean {
  return !!pod && isRunning(pod) && !pod.hung && !pod.terminating && !hasShutDown(cluster, pod);
}

export function diskOf({ setup }: Cluster, zone: ModelZone, ordinal: number): string {
  return `${zone.name}-${ordinal}${setup.volumes ? '' : ` (${podAt(zone, ordinal)?.uid})`}`;
}

export function setReady({ nowMs }: Cluster, pod: ModelPod, ready: boolean): void {
  if (pod.ready !== ready) Object.assign(pod, { ready, sinceMs: nowMs });
}

function leaveRing(zone: ModelZone, ordinal: number): void {
  zone.members = zone.members.filter((member) => member !== ordinal);
}

/** The members that have no pod, and that no controller is about to give one. */
export function podlessMembers(cluster: Cluster, zone: ModelZone): number[] {
  const isWanted = (ordinal: number) => isStateful(cluster) && ordinal < zone.replicas;
  return zone.members.filter((ordinal) => !isWanted(ordinal) && !podAt(zone, ordinal));
}

export function forgetPodless(cluster: Cluster, zone: ModelZone): void {
  for (const ordinal of podlessMembers(cluster, zone)) leaveRing(zone, ordinal);
}

function flush(cluster: Cluster, zone: ModelZone, { ordinal }: ModelPod): boolean {
  if (cluster.storageIsDown) return false;
  const disk = diskOf(cluster, zone, ordinal);
  for (const sample of cluster.disks.get(disk) ?? []) sample.inStorage = true;
  cluster.disks.delete(disk);
  return true;
}

/** Sends a sample to the member of each zone that has its key. */
export function push(cluster: Cluster, key: number): void {
  const disks = cluster.zones.flatMap((zone) => {
    const { members } = zone;
    const ordinal = cluster.setup.partitioned ? key : members[key % members.length];
    return serves(cluster, podAt(zone, ordinal)) ? diskOf(cluster, zone, ordinal) : [];
  });
  if (disks.length < QUORUM) return;
  const sample = { disks, inStorage: false };
  for (const disk of disks) {
    if (!cluster.disks.has(disk)) cluster.disks.set(disk, []);
    cluster.disks.get(disk)!.push(sample);
  }
}

export function post(cluster: Cluster, zone: ModelZone, pod: ModelPod): void {
  if (pod.prepared) return;
  pod.prepared = true;
  if (flushesInPost(cluster)) {
    if (!flush(cluster, zone, pod)) pod.failures++;
    setReady(cluster, pod, false);
    leaveRing(zone, pod.ordinal);
  } else if (cluster.setup.volumes) {
    zone.volumes[pod.ordinal].prepared = true;
  }
}

/** The DELETE. Returns whether the pod answered. */
export function undo(cluster: Cluster, zone: ModelZone, pod: ModelPod): boolean {
  if (!isRunning(pod) || pod.hung) return false;
  pod.prepared = false;
  if (cluster.setup.volumes) zone.volumes[pod.ordinal].prepared = false;
  return true;
}

export function crash(cluster: Cluster, pod: ModelPod): void {
  if (!isRunning(pod)) return;
  Object.assign(pod, { crashed: true, hung: false, prepared: false, failures: 0 });
  pod.restarts++;
  setReady(cluster, pod, false);
}

/** The application serves at once, and is not yet Ready. */
export function start(cluster: Cluster, zone: ModelZone, pod: ModelPod): void {
  if (isRunning(pod) || pod.terminating) return;
  // Kubernetes cuts times to the second, and no container starts as soon as that.
  cluster.nowMs = Math.max(cluster.nowMs, pod.createdAtMs + 1100);
  pod.ran = true;
  pod.crashed = cluster.releases[pod.template] === 'crashes';
  if (pod.crashed) return;
  const volume = zone.volumes[pod.ordinal];
  if (volume) volume.used = true;
  pod.prepared = volume?.prepared ?? false;
  if (!zone.members.includes(pod.ordinal)) zone.members = [...zone.members, pod.ordinal];
}

function exitCodeOf(cluster: Cluster, zone: ModelZone, pod: ModelPod): number | undefined {
  if (!isRunning(pod)) return pod.ran ? 1 : undefined;
  if (!pod.prepared || flushesInPost(cluster)) return 0;
  return !pod.hung && flush(cluster, zone, pod) ? 0 : KILLED;
}

/** Ends the terminating pods. With `isForced` their objects go before anyone sees them exit. */
export function stopPods(cluster: Cluster, zone: ModelZone, isForced = false): void {
  for (const pod of zone.pods.filter(({ terminating }) => terminating)) {
    const code = exitCodeOf(cluster, zone, pod);
    if (code === 0 && (pod.prepared || !isStateful(cluster))) leaveRing(zone, pod.ordinal);
    zone.pods = zone.pods.filter((other) => other !== pod);
    const isSeen = !isForced && zone.uid !== undefined;
    cluster.exits.push({ zone, pod, code: isSeen ? code : undefined, atMs: cluster.nowMs });
  }
}

export function runKubelet(cluster: Cluster, zone: ModelZone): void {
  stopPods(cluster, zone);
  for (const pod of zone.pods) {
    pod.hung = false;
    start(cluster, zone, pod);
    setReady(cluster, pod, serves(cluster, pod));
  }
}

export function failsQuery({ zones, releases, queryFails }: Cluster): boolean {
  const isSick = (pod: ModelPod) => isRunning(pod) && releases[pod.template] === 'sick';
  return queryFails || zones.some(({ pods }) => pods.some(isSick));
}
