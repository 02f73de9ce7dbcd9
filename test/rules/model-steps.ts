import assert from 'node:assert/strict';
import { growthOf } from '../../rules/target.ts';
import type { Request } from '../../rules/verdict.ts';
import { eviction, rotation } from './builders.ts';
import {
  changeSpec,
  type Cluster,
  type ModelPod,
  type ModelZone,
  readGroup,
  runController,
  runKubelet,
  zoneNamed,
} from './model-cluster.ts';
import { type Gate, shrinkOf } from './model-gate.ts';

export interface Move {
  gate: Gate;
  cluster: Cluster;
  zone: ModelZone;
  /** Picks among pods, downscales, amounts and the like. */
  choice: number;
}

const MOST_PODS = 6;
const WAITS_MS = [1, 999, 5000, 16_000, 29_999, 33_000, 41_000, 60_000];

function onOne<T>(things: readonly T[], choice: number, act: (thing: T) => unknown): void {
  if (things.length > 0) act(things[choice % things.length]);
}

function onPod(act: (pod: ModelPod) => unknown): (move: Move) => void {
  return ({ zone, choice }) => onOne(zone.pods, choice, act);
}

function shrinking({ name, replicas }: ModelZone, choice: number): Request[] {
  // Now and then the caller has seen a count that is no longer there.
  const from = choice % 8 === 7 ? replicas + 1 : replicas;
  return from === 0 ? [] : [shrinkOf(name, from, Math.max(0, from - 1 - (choice % 2)))];
}

function evicting({ name, pods }: ModelZone, choice: number): Request[] {
  const pod = pods[choice % pods.length];
  return pod ? [{ ...eviction(`${name}-${pod.ordinal}`), uid: pod.uid }] : [];
}

/** What the follow and rotation workflows would ask on their last advice. */
function advised({ advice }: Gate): Request[] {
  const follows = (advice?.zones ?? []).flatMap(({ name, follow }) =>
    follow.kind === 'shrink' && (!follow.heldBy || follow.freeCount !== undefined)
      ? [shrinkOf(name, follow.from.count, follow.freeCount ?? follow.count, true)]
      : [],
  );
  const batch = advice?.rotation;
  if (batch?.kind !== 'batch') return follows;
  const asked = rotation(batch.workload.name, batch.mending);
  return [...follows, { ...asked, afterBatches: batch.batches }];
}

/** Whatever the pause, the cooldowns and the permits say. */
function followUp({ cluster }: Pick<Move, 'cluster'>): void {
  if (!cluster.setup.chained) return;
  const snapshot = readGroup(cluster);
  const wanted = cluster.zones.map(({ leader, replicas }) =>
    Math.max(replicas, leader ? zoneNamed(cluster, leader).replicas : 0),
  );
  for (const [index, zone] of cluster.zones.entries()) {
    const replicas = growthOf(snapshot, snapshot.zones[index], cluster.nowMs)?.count;
    assert.equal(replicas ?? zone.replicas, wanted[index], `${zone.name} must grow at once`);
    if (replicas !== undefined) changeSpec(zone, { replicas });
  }
}

function recover({ cluster }: Pick<Move, 'cluster'>): void {
  for (const act of [runController, runKubelet, runController, runKubelet]) {
    for (const zone of cluster.zones) act(cluster, zone);
  }
}

/** Each step with its weight. Those that make progress weigh most, or little would be granted. */
export const STEPS: Record<string, [number, (move: Move) => unknown]> = {
  shrink: [4, ({ gate, zone, choice }) => gate.ask(shrinking(zone, choice))],
  evict: [3, ({ gate, zone, choice }) => gate.ask(evicting(zone, choice))],
  'ask everything at once': [
    2,
    ({ gate, cluster: { zones }, choice }) => {
      const requests = zones.flatMap((zone) => [
        ...shrinking(zone, choice),
        ...evicting(zone, choice),
      ]);
      gate.ask([...requests.splice(choice % 6), ...advised(gate), ...requests]);
    },
  ],
  'act on advice': [5, ({ gate }) => gate.ask(advised(gate))],
  'read early': [2, ({ gate }) => gate.readEarly()],
  'advance a downscale': [
    14,
    ({ gate, choice }) => onOne(gate.downscales, choice, (one) => gate.advance(one)),
  ],
  'time a downscale out': [
    1,
    ({ gate, choice }) => onOne(gate.downscales, choice, (one) => gate.withdraw(one)),
  ],
  'terminate a downscale': [
    1,
    ({ gate, choice }) => onOne(gate.downscales, choice, (one) => gate.terminate(one)),
  ],
  "lose Temporal's data": [1, ({ gate }) => gate.loseEverything()],
  'store a write': [
    8,
    ({ gate, choice }) => onOne(gate.oracle.inFlight, choice, (write) => gate.land(write)),
  ],
  grow: [
    2,
    ({ zone, choice }) =>
      changeSpec(zone, { replicas: Math.min(MOST_PODS, zone.replicas + 1 + (choice % 2)) }),
  ],
  'follow up': [1, followUp],
  'roll out': [1, ({ zone }) => changeSpec(zone, { template: zone.template + 1 })],
  'mark a pod': [1, onPod((pod) => (pod.marked = true))],
  'fail a probe': [1, onPod((pod) => (pod.ready = false))],
  'crash a pod': [
    1,
    onPod((pod) => {
      const restarts = pod.restarts + Number(pod.ran);
      Object.assign(pod, { ready: false, crashed: pod.ran, prepared: false, restarts });
    }),
  ],
  'lose a pod': [1, onPod((pod) => (pod.terminating = true))],
  'restart a container': [
    1,
    ({ zone: { pods }, choice }) => {
      const prepared = pods.filter((pod) => pod.prepared);
      onOne(prepared, choice, (pod) =>
        Object.assign(pod, { prepared: false, restarts: pod.restarts + 1 }),
      );
    },
  ],
  'run a controller': [2, ({ cluster, zone }) => runController(cluster, zone)],
  'run a kubelet': [2, ({ cluster, zone }) => runKubelet(cluster, zone)],
  'let every zone recover': [6, recover],
  wait: [3, ({ cluster, choice }) => onOne(WAITS_MS, choice, (ms) => (cluster.nowMs += ms))],
  'pause or resume': [1, ({ gate, choice }) => gate.setPaused(choice % 3 === 0)],
  'garble or mend': [
    1,
    ({ cluster, zone, choice }) => {
      zone.garbled = choice % 4 === 0;
      cluster.budgetsUnreadable = choice % 4 === 1;
    },
  ],
};

/** Ends all trouble, and lets everything run until nothing is left to do. */
export function converge(gate: Gate): void {
  const { cluster, oracle } = gate;
  gate.setPaused(false);
  cluster.budgetsUnreadable = false;
  for (const zone of cluster.zones) zone.garbled = false;
  // A mark on a brand-new replacement is not acted on, and that is then reported.
  const isReported = (pod: string) =>
    JSON.stringify(gate.advice?.zones ?? []).includes(`replacement ${pod} `);
  const left = () => [
    ...oracle.leftToDo().filter((what) => !isReported(what)),
    ...gate.ledger.downscales.map(({ holder }) => holder),
  ];
  const round = [
    () => followUp({ cluster }),
    () => recover({ cluster }),
    () => gate.ask(advised(gate)),
    () => gate.downscales.forEach((downscale) => gate.advance(downscale)),
    () => oracle.inFlight.forEach((write) => gate.land(write)),
    () => (cluster.nowMs += 20_000),
  ];
  for (let rounds = 0; rounds < 200 && left().length > 0; rounds++) {
    for (const step of round) {
      step();
      oracle.checkAfterStep();
    }
  }
  assert.deepEqual(left(), [], 'it never converges');
}
