import type { FirstPost, PreparationRecord } from '../../rules/snapshot.ts';
import type { UncleanExit, VolumeRecord } from '../../rules/workload.ts';

// A cluster as plain data, with a controller that moves only when told to.

export interface Setup {
  kind: 'StatefulSet' | 'Deployment';
  /** By zone. */
  minTimesMs: number[];
  /** For the rotation, and for a budget that has no partitions. */
  maxUnavailable: number;
  /** Zone b follows a and c follows b, or all three mirror one count with a delay. */
  source: 'none' | 'leader' | 'mirror';
  volumes: boolean;
  /** Pods of one ordinal share their data, and the budget knows it. */
  partitioned: boolean;
  /** When the application of a prepared pod writes its data to storage. */
  flushes: 'on exit' | 'in the POST';
  ring: boolean;
  query: boolean;
  replacesUnready: boolean;
}

export const DELAY_MS = 45_000;
export const REPLACE_UNREADY_AFTER_MS = 30_000;

/** A request that has had its yes, and that the API server may still store. */
export type Write = Shrink | Deletion;

interface Admitted {
  zone: string;
  /** When the cluster was read for the yes. Trouble that came later cannot be known. */
  seenAtMs: number;
  /** `free` takes nothing away. `overridden` is a person's own decision. */
  how: 'gated' | 'free' | 'overridden';
}

export interface Shrink extends Admitted {
  to: number;
  version: number;
  /** By disk: why Zonegate is to blame if its data does not reach storage. */
  faults: Map<string, string>;
}

export interface Deletion extends Admitted {
  uid: string;
}

export interface ModelPod {
  /** In a Deployment, just a number that no other pod has. */
  ordinal: number;
  uid: string;
  createdAtMs: number;
  template: number;
  ran: boolean;
  ready: boolean;
  /** When `ready` last changed. */
  sinceMs: number;
  /** Its application has run, and is now in a crash back-off. */
  crashed: boolean;
  /** It serves nobody, and only the ring shows that. */
  hung: boolean;
  terminating: boolean;
  removedBy?: Write;
  restarts: number;
  /** What the application believes, whatever the preparation record says. */
  prepared: boolean;
  /** Its counter of failed uploads. */
  failures: number;
  retiringSinceMs?: number;

  mark?: 'rotate' | 'force' | 'undo';
  preparationRecord?: PreparationRecord;
  firstPost?: FirstPost;
  undoPending?: boolean;
}

export interface Volume {
  madeAtMs: number;
  /** It may hold data that no shrink has accounted for. */
  used: boolean;
  /** The application's own mark of a preparation. */
  prepared: boolean;
}

/** Zonegate's annotations. They are lost with the workload. */
export interface Annotations {
  lastDownscaleMs?: number;
  fence?: string;
  volumes?: VolumeRecord[];
  uncleanExits?: UncleanExit[];
}

export interface ModelZone {
  name: string;
  /** Undefined while the StatefulSet is deleted and its pods are orphans. */
  uid?: string;
  leader?: string;
  minTimeMs: number;
  replicas: number;
  template: number;
  /** Rises with every write, so that one which was in flight meanwhile conflicts. */
  version: number;
  generation: number;
  observed: { generation: number; template?: number };
  annotations: Annotations;
  /** The last downscale time that was written, on this object or an earlier one. */
  lastWrittenDownscaleMs?: number;
  /** Its min-time label is unreadable. */
  garbled: boolean;
  pods: ModelPod[];
  /** By ordinal. */
  volumes: Volume[];
  /** The ordinals that are in the ring, whether or not they serve. */
  members: number[];
  /** By ordinal, or under 0 for a Deployment: the last shrink that removed it. */
  shrinks: Shrink[];
}

/** What the application has acknowledged to a client. */
export interface Sample {
  disks: string[];
  inStorage: boolean;
}

export interface Exit {
  zone: ModelZone;
  pod: ModelPod;
  /** Undefined where nobody saw it. */
  code?: number;
  atMs: number;
}

export interface Cluster {
  setup: Setup;
  nowMs: number;
  zones: ModelZone[];
  objectsMade: number;
  mirrored: number;
  /** By template. A `sick` one runs, and fails the health query. */
  releases: ('good' | 'crashes' | 'sick')[];
  storageIsDown: boolean;
  queryFails: boolean;
  unreadable?: 'budgets' | 'ring' | 'query';
  /** By disk: the samples that it has not flushed. */
  disks: Map<string, Sample[]>;
  /** The pods that have gone in this step. */
  exits: Exit[];
}

export function emptyCluster(setup: Setup, nowMs: number): Cluster {
  const zones = ['a', 'b', 'c'].map((name, index, names) => ({
    name,
    uid: `uid-${name}`,
    leader: setup.source === 'leader' ? names[index - 1] : undefined,
    minTimeMs: setup.minTimesMs[index],
    replicas: 3,
    template: 0,
    version: 1,
    generation: 1,
    observed: { generation: 1, template: 0 },
    annotations: {},
    garbled: false,
    pods: [],
    volumes: [],
    members: [],
    shrinks: [],
  }));
  const application = { storageIsDown: false, queryFails: false, disks: new Map(), exits: [] };
  return { setup, nowMs, zones, objectsMade: 0, mirrored: 3, releases: ['good'], ...application };
}

export function copyOf(cluster: Cluster): Cluster {
  const zones = cluster.zones.map((zone) => ({
    ...zone,
    pods: zone.pods.map((pod) => ({ ...pod })),
    volumes: zone.volumes.map((volume) => ({ ...volume })),
  }));
  return { ...cluster, zones };
}

export function isStateful({ setup }: Cluster): boolean {
  return setup.kind === 'StatefulSet';
}

export function zoneNamed({ zones }: Cluster, name: string): ModelZone {
  return zones.find((zone) => zone.name === name.replace('deployment/', ''))!;
}

export function podAt({ pods }: ModelZone, ordinal: number): ModelPod | undefined {
  return pods.find((pod) => pod.ordinal === ordinal);
}

export function ordinals(from: number, upTo: number): number[] {
  const all = [];
  for (let ordinal = from; ordinal < upTo; ordinal++) all.push(ordinal);
  return all;
}

export function changeSpec(zone: ModelZone, change: { replicas?: number; template?: number }) {
  if (!zone.uid) return;
  Object.assign(zone, change);
  zone.version++;
  zone.generation++;
}

export function annotate(zone: ModelZone, change: Annotations): void {
  const entries = Object.entries(change).filter(([, value]) => value !== undefined);
  if (!zone.uid || entries.length === 0) return;
  zone.annotations = { ...zone.annotations, ...Object.fromEntries(entries) };
  zone.lastWrittenDownscaleMs = change.lastDownscaleMs ?? zone.lastWrittenDownscaleMs;
  zone.version++;
}

/** `kubectl delete --cascade=orphan`. */
export function orphan(zone: ModelZone): void {
  Object.assign(zone, { uid: undefined, annotations: {}, version: zone.version + 1 });
}

export function applyAgain(cluster: Cluster, zone: ModelZone): void {
  if (zone.uid) return;
  const uid = `workload-${cluster.objectsMade++}`;
  Object.assign(zone, { uid, generation: 1, observed: { generation: 0 } });
}

/** The ordinals that a count of `to` removes. In a StatefulSet they need not have a pod. */
export function leaving(cluster: Cluster, zone: ModelZone, to: number): number[] {
  if (isStateful(cluster)) return ordinals(to, zone.replicas);
  // A preparation record comes with the lowest deletion cost. Among Ready pods, the newest goes.
  const rank = (pod: ModelPod) =>
    4 * Number(pod.ran) + 2 * Number(pod.ready) + Number(!pod.preparationRecord);
  const readySinceMs = (pod: ModelPod) => (pod.ready ? pod.sinceMs : 0);
  const active = zone.pods.filter((pod) => !pod.terminating);
  active.sort(
    (one, other) =>
      rank(one) - rank(other) ||
      readySinceMs(other) - readySinceMs(one) ||
      other.restarts - one.restarts ||
      other.createdAtMs - one.createdAtMs ||
      (one.uid < other.uid ? -1 : 1),
  );
  return active.slice(0, Math.max(0, active.length - to)).map(({ ordinal }) => ordinal);
}

export function store(cluster: Cluster, write: Write): void {
  const zone = zoneNamed(cluster, write.zone);
  if ('uid' in write) {
    const pod = zone.pods.find(({ uid }) => uid === write.uid)!;
    Object.assign(pod, { terminating: true, removedBy: write });
    return;
  }
  const removed = isStateful(cluster) ? ordinals(write.to, zone.replicas) : [0];
  for (const ordinal of removed) zone.shrinks[ordinal] = write;
  changeSpec(zone, { replicas: write.to });
}

export function runController(cluster: Cluster, zone: ModelZone): void {
  const { nowMs, setup } = cluster;
  const { generation, template, replicas } = zone;
  if (!zone.uid) return;
  zone.observed = { generation, template };

  const active = zone.pods.filter((pod) => !pod.terminating);
  const surplus = isStateful(cluster)
    ? active.filter(({ ordinal }) => ordinal >= replicas)
    : leaving(cluster, zone, replicas).map((ordinal) => podAt(zone, ordinal)!);
  for (const pod of surplus) {
    pod.terminating = true;
    pod.removedBy = zone.shrinks[isStateful(cluster) ? pod.ordinal : 0];
  }

  const missing = isStateful(cluster)
    ? ordinals(0, replicas).filter((ordinal) => !podAt(zone, ordinal))
    : ordinals(active.length, replicas).map(() => cluster.objectsMade++);
  for (const ordinal of missing) {
    if (setup.volumes) zone.volumes[ordinal] ??= { madeAtMs: nowMs, used: false, prepared: false };
    zone.pods.push({
      ordinal,
      uid: `pod-${cluster.objectsMade++}`,
      createdAtMs: nowMs,
      template,
      ran: false,
      ready: false,
      sinceMs: nowMs,
      crashed: false,
      hung: false,
      terminating: false,
      restarts: 0,
      prepared: false,
      failures: 0,
    });
  }
}
