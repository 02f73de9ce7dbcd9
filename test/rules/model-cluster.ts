import { invalid, valid } from '../../rules/parsed.ts';
import type { PreparationNote, Snapshot, Zone } from '../../rules/snapshot.ts';
import * as build from './builders.ts';

// A cluster as plain data, with a controller and a kubelet that move only when told to.

export interface Setup {
  /** By zone. */
  minTimesMs: number[];
  /** For the rotation and the budget alike. */
  maxUnavailable: number;
  /** Zone b follows a, and c follows b. */
  chained: boolean;
  volumes: boolean;
}

export interface ModelPod {
  ordinal: number;
  uid: string;
  createdAtMs: number;
  template: number;
  ran: boolean;
  ready: boolean;
  /** Its application has run, and is now in a crash back-off. */
  crashed: boolean;
  terminating: boolean;
  marked: boolean;
  restarts: number;
  /** What the application believes, whatever the note says. */
  prepared: boolean;
  note?: PreparationNote;
}

export interface ModelZone {
  name: string;
  leader?: string;
  minTimeMs: number;
  replicas: number;
  template: number;
  /** Rises with every write, so that one which was in flight meanwhile conflicts. */
  version: number;
  generation: number;
  observed: { generation: number; template: number };
  pods: ModelPod[];
  /** By ordinal. */
  volumes: { madeAtMs: number; used: boolean }[];
  stampMs?: number;
  fence?: string;
  /** Its min-time label is unreadable. */
  garbled: boolean;
}

export interface Cluster {
  setup: Setup;
  nowMs: number;
  zones: ModelZone[];
  podsMade: number;
  budgetsUnreadable: boolean;
}

const ENDPOINT = { scheme: 'http', port: 8080, path: '/prepare' } as const;

export function newCluster(setup: Setup): Cluster {
  const zones = ['a', 'b', 'c'].map((name, index, names) => ({
    name,
    leader: setup.chained ? names[index - 1] : undefined,
    minTimeMs: setup.minTimesMs[index],
    replicas: 4,
    template: 1,
    version: 1,
    generation: 1,
    observed: { generation: 1, template: 1 },
    pods: [],
    volumes: [],
    garbled: false,
  }));
  const cluster = { setup, nowMs: build.NOW_MS, zones, podsMade: 0, budgetsUnreadable: false };
  for (const zone of zones) {
    runController(cluster, zone);
    runKubelet(cluster, zone);
  }
  return cluster;
}

export function copyOf(cluster: Cluster): Cluster {
  const zones = cluster.zones.map((zone) => ({
    ...zone,
    pods: zone.pods.map((pod) => ({ ...pod })),
    volumes: zone.volumes.map((volume) => ({ ...volume })),
  }));
  return { ...cluster, zones };
}

export function zoneNamed({ zones }: Cluster, name: string): ModelZone {
  return zones.find((zone) => zone.name === name)!;
}

export function podAt({ pods }: ModelZone, ordinal: number): ModelPod | undefined {
  return pods.find((pod) => pod.ordinal === ordinal);
}

export function ordinals(from: number, upTo: number): number[] {
  return Array.from({ length: Math.max(0, upTo - from) }, (_, index) => from + index);
}

export function changeSpec(zone: ModelZone, change: { replicas?: number; template?: number }) {
  Object.assign(zone, change);
  zone.version++;
  zone.generation++;
}

export function runController(cluster: Cluster, zone: ModelZone): void {
  const { nowMs, setup } = cluster;
  const { generation, template, replicas } = zone;
  zone.observed = { generation, template };
  for (const pod of zone.pods) pod.terminating ||= pod.ordinal >= replicas;
  for (const ordinal of ordinals(0, replicas).filter((wanted) => !podAt(zone, wanted))) {
    if (setup.volumes) zone.volumes[ordinal] ??= { madeAtMs: nowMs, used: false };
    const identity = { ordinal, uid: `pod-${cluster.podsMade++}`, createdAtMs: nowMs, template };
    const state = { ran: false, ready: false, terminating: false, marked: false, prepared: false };
    zone.pods.push({ ...identity, ...state, crashed: false, restarts: 0 });
  }
}

export function runKubelet(cluster: Cluster, zone: ModelZone): void {
  cluster.nowMs += 1100;
  zone.pods = zone.pods.filter((pod) => !pod.terminating);
  for (const pod of zone.pods) {
    pod.ran = pod.ready = true;
    pod.crashed = false;
    if (cluster.setup.volumes) zone.volumes[pod.ordinal].used = true;
  }
}

export function incarnationOf({ uid, restarts }: ModelPod): string {
  return `${uid} ${restarts}`;
}

export function prepare(pod: ModelPod, owner: string, sinceMs: number): void {
  pod.prepared = true;
  const preparedAs = incarnationOf(pod);
  pod.note = { owner, sinceMs, endpoint: ENDPOINT, openCallsMs: [], preparedAs };
}

export function readZone({ setup }: Cluster, zone: ModelZone): Zone {
  const { name, leader, generation, observed } = zone;
  const workload = build.workload(name, {
    generation,
    range: { first: 0, count: zone.replicas },
    statusIsCurrent: observed.generation === generation,
    currentRevision: 'template-1',
    updateRevision: `template-${observed.template}`,
    settings: build.settings({
      preparation: valid({ endpoint: ENDPOINT }),
      minTimeMs: zone.garbled ? invalid(`${name} has a bad min-time`) : valid(zone.minTimeMs),
      stampMs: valid(zone.stampMs),
      fence: zone.fence,
      source: valid(
        leader ? { kind: 'leader', name: leader, growOnlyWhenReady: false } : undefined,
      ),
      maxUnavailable: valid({ pods: setup.maxUnavailable }),
    }),
  });
  const pods = zone.pods.map((pod) =>
    build.pod(workload, pod.ordinal, {
      uid: pod.uid,
      createdAtMs: pod.createdAtMs,
      phase: pod.ran ? 'Running' : 'Pending',
      hasRun: pod.ran,
      readySinceMs: pod.ready ? pod.createdAtMs : undefined,
      terminating: pod.terminating,
      containers: [{ ports: [8080], isStopped: !pod.ran || pod.crashed, start: `${pod.restarts}` }],
      incarnation: incarnationOf(pod),
      revision: `template-${pod.template}`,
      marks: pod.marked ? ['zonegate.io/rotate'] : [],
      note: pod.note,
    }),
  );
  const claims = new Map(zone.volumes.map(({ madeAtMs }, ordinal) => [ordinal, madeAtMs]));
  return { name, workload, pods, claimedAtMs: valid(claims) };
}

export function readGroup(cluster: Cluster): Snapshot {
  const budget = build.budget({ maxUnavailable: { pods: cluster.setup.maxUnavailable } });
  return {
    group: { namespace: build.NAMESPACE, name: 'ingester' },
    zones: cluster.zones.map((zone) => readZone(cluster, zone)),
    budgets: cluster.budgetsUnreadable ? invalid('budgets cannot be listed') : valid([budget]),
    drainingNodes: new Map(),
  };
}
