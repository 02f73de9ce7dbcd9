import { rememberedWorkload } from '../../kube/workload.ts';
import { type RingMember, ringMismatches } from '../../rules/application.ts';
import type { Memory } from '../../rules/ledger.ts';
import { invalid, valid } from '../../rules/parsed.ts';
import type { Health, Pod, Snapshot, Zone } from '../../rules/snapshot.ts';
import { type Workload, type WorkloadSettings, zoneName } from '../../rules/workload.ts';
import * as build from './builders.ts';
import { failsQuery, isRunning, serves } from './model-application.ts';
import {
  type Cluster,
  DELAY_MS,
  isStateful,
  type ModelPod,
  type ModelZone,
  podAt,
  REPLACE_UNREADY_AFTER_MS,
  zoneNamed,
} from './model-cluster.ts';

// Shows the model's cluster to the rules, as kube/ shows them a real one.

export const ENDPOINT = { scheme: 'http', port: 8080, path: '/prepare' } as const;
const MIRROR = {
  kind: 'mirror',
  reference: { group: 'example.com', kind: 'ReplicaTemplate', name: 'ingester' },
  writeBack: false,
} as const;

export function incarnationOf({ uid, restarts }: ModelPod): string {
  return `${restarts}@${uid}`;
}

function readSettings({ setup }: Cluster, zone: ModelZone): WorkloadSettings {
  const { name, leader, annotations } = zone;
  const isMirror = setup.source === 'mirror';
  const led = leader && ({ kind: 'leader', name: leader, growOnlyWhenReady: false } as const);
  const undo = setup.flushes === 'in the POST' ? 'restart' : 'delete';
  return build.settings({
    preparation: valid({ endpoint: ENDPOINT, undo }),
    minTimeMs: zone.garbled ? invalid(`${name} has a bad min-time`) : valid(zone.minTimeMs),
    lastDownscaleMs: valid(annotations.lastDownscaleMs),
    fence: annotations.fence,
    volumes: valid(annotations.volumes ?? []),
    uncleanExits: valid(annotations.uncleanExits ?? []),
    source: valid(isMirror ? MIRROR : led || undefined),
    delay: valid(isMirror ? { lengthMs: DELAY_MS, endpoint: ENDPOINT } : undefined),
    maxUnavailable: valid({ pods: setup.maxUnavailable }),
    replaceUnreadyAfterMs: valid(setup.replacesUnready ? REPLACE_UNREADY_AFTER_MS : undefined),
  });
}

export function readWorkload(cluster: Cluster, zone: ModelZone): Workload {
  const { name, uid, generation, observed } = zone;
  return build.workload(name, {
    kind: cluster.setup.kind,
    uid,
    generation,
    range: { first: 0, count: zone.replicas },
    claimTemplates: cluster.setup.volumes ? ['data'] : [],
    statusIsCurrent: observed.generation === generation,
    selfUpdatingFrom: isStateful(cluster) ? undefined : 0,
    currentRevision: `${name}-0`,
    updateRevision: observed.template === undefined ? undefined : `${name}-${observed.template}`,
    settings: readSettings(cluster, zone),
  });
}

export function readPod(workload: Workload, pod: ModelPod, exitCode?: number): Pod {
  const isStopped = !isRunning(pod) || exitCode !== undefined;
  return build.pod(workload, pod.ordinal, {
    uid: pod.uid,
    ordinal: workload.kind === 'StatefulSet' ? pod.ordinal : undefined,
    createdAtMs: pod.createdAtMs,
    phase: pod.ran ? 'Running' : 'Pending',
    hasRun: pod.ran,
    readySinceMs: pod.ready ? pod.sinceMs : undefined,
    unreadySinceMs: pod.ready ? undefined : pod.sinceMs,
    containers: [
      {
        ports: [ENDPOINT.port],
        isStopped,
        start: incarnationOf(pod),
        restarts: pod.restarts,
        exitCode,
      },
    ],
    isFailing: !pod.ready && (pod.crashed || pod.restarts > 0),
    restarts: pod.restarts,
    terminating: pod.terminating,
    incarnation: incarnationOf(pod),
    revision: `${workload.name}-${pod.template}`,
    deletionCost: pod.preparationRecord && '-1000',
    marks: pod.mark ? ['zonegate.io/rotate'] : [],
    replaceFor: pod.mark === 'rotate' ? undefined : pod.mark,
    preparationRecord: pod.preparationRecord,
    firstPost: pod.firstPost,
    undoPending: pod.undoPending ? { endpoint: ENDPOINT, answer: 'did not answer' } : undefined,
  });
}

export function readZone(
  cluster: Cluster,
  zone: ModelZone,
  workload = readWorkload(cluster, zone),
): Zone {
  const claims = new Map(zone.volumes.map(({ madeAtMs }, ordinal) => [ordinal, madeAtMs]));
  return {
    name: zoneName(workload),
    workload,
    pods: zone.pods.map((pod) => readPod(workload, pod)),
    claimedAtMs: valid(claims),
    mirrored: valid(cluster.mirrored),
  };
}

function readRing(cluster: Cluster): RingMember[] {
  return cluster.zones.flatMap((zone) =>
    zone.members.map((ordinal) => ({
      id: `${zone.name}-${ordinal}`,
      state: serves(cluster, podAt(zone, ordinal)) ? 'ACTIVE' : 'UNHEALTHY',
      zone: zone.name,
    })),
  );
}

function readHealth(cluster: Cluster): Health {
  if (cluster.unreadable === 'query') return { kind: 'unknown', reason: 'no answer came' };
  return failsQuery(cluster) ? { kind: 'failed', reason: 'it is empty' } : { kind: 'passed' };
}

function readBudgets(cluster: Cluster, zones: Zone[]): Snapshot['budgets'] {
  const { partitioned, maxUnavailable } = cluster.setup;
  if (cluster.unreadable === 'budgets') return invalid('budgets cannot be listed');
  if (!isStateful(cluster)) return valid([]);
  const rule = partitioned
    ? { partitionOf: build.byOrdinal }
    : { maxUnavailable: { pods: maxUnavailable } };
  return valid([build.budget(rule, { zones: zones.map(({ name }) => name) })]);
}

/** Orphaned pods are found only through the memory of their zone. */
export function readGroup(cluster: Cluster, memory?: Memory, isRingOnly = false): Snapshot {
  const { setup, nowMs } = cluster;
  const zones = cluster.zones.filter(({ uid }) => uid).map((zone) => readZone(cluster, zone));
  const orphaned = (memory?.zones ?? []).flatMap((known) => {
    const zone = zoneNamed(cluster, known.workload.name);
    const isOrphaned = !zone.uid && zone.pods.length > 0 && known.goneAtMs === undefined;
    return isOrphaned ? readZone(cluster, zone, rememberedWorkload(known)) : [];
  });
  const snapshot: Snapshot = {
    group: { namespace: build.NAMESPACE, name: 'ingester' },
    zones,
    orphaned,
    budgets: readBudgets(cluster, zones),
    drainingNodes: new Map(),
  };
  const asked = setup.query && !isRingOnly ? zones : [];
  if (!setup.ring && asked.length === 0) return snapshot;

  const queries = Object.fromEntries(asked.map(({ name }) => [name, readHealth(cluster)]));
  snapshot.application = { askedAtMs: nowMs, queries };
  if (setup.ring) {
    snapshot.application.ring =
      cluster.unreadable === 'ring'
        ? invalid('the ring page cannot be read')
        : valid(ringMismatches(snapshot, readRing(cluster), nowMs));
  }
  return snapshot;
}
