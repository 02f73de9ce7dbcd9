import assert from 'node:assert/strict';
import * as application from './model-application.ts';
import {
  applyAgain,
  changeSpec,
  isStateful,
  type ModelPod,
  orphan,
  runController,
  zoneNamed,
} from './model-cluster.ts';
import { MOST_PODS } from './model-data.ts';
import type { Gate } from './model-gate.ts';
import { evicting, type Move, nextRequests, rotating, shrinking } from './model-requests.ts';
import { leftToDo } from './model-state.ts';

type Step = (move: Move) => unknown;

const WAITS_MS = [1, 999, 5000, 16_000, 29_999, 33_000, 41_000, 60_000];
const RELEASES = ['good', 'crashes', 'good', 'sick', 'crashes'] as const;

function onOne<T>(things: readonly T[], choice: number, act: (thing: T) => unknown): void {
  if (things.length > 0) act(things[choice % things.length]);
}

/** Half of the time it is a pod that a downscale has called, where there is one. */
function onPod(act: (pod: ModelPod, move: Move) => unknown): Step {
  return (move) => {
    const { zone, choice } = move;
    const called = zone.pods.filter(({ firstPost }) => firstPost);
    const pods = choice >= 12 && called.length > 0 ? called : zone.pods;
    onOne(pods, choice, (pod) => act(pod, move));
  };
}

/** Zonegate rotates and budgets only a StatefulSet's pods. */
function stateful(step: Step): Step {
  return (move) => isStateful(move.cluster) && step(move);
}

/** Several steps in a row, with the judges' look between them. */
function inTurn(...steps: Step[]): Step {
  return (move) => {
    for (const step of steps) {
      step(move);
      move.gate.afterStep();
    }
  };
}

function inEveryZone(step: Step): Step {
  return (move) => move.cluster.zones.forEach((zone) => step({ ...move, zone }));
}

const look: Step = ({ gate }) => gate.look();
const takeNextSteps: Step = ({ gate }) => gate.ask(nextRequests(gate));
const shrink: Step = (move) => move.gate.ask(shrinking(move));
const advanceAll: Step = ({ gate }) => gate.downscales.forEach((one) => one.advance());
const storeAll: Step = ({ gate }) => gate.oracle.inFlight.forEach((write) => gate.land(write));
const control: Step = ({ cluster, zone }) => runController(cluster, zone);
const kubelet: Step = ({ cluster, zone }) => application.runKubelet(cluster, zone);
const recover = inTurn(...[control, kubelet, control, kubelet].map(inEveryZone));
const storeShrinks = inTurn(advanceAll, advanceAll, storeAll, inEveryZone(control));
const finishShrinks = inTurn(storeShrinks, advanceAll, recover, advanceAll);

const carryOn = inTurn(look, takeNextSteps, storeAll, inEveryZone(control));

const startPods: Step = ({ cluster, zone }) =>
  zone.pods.forEach((pod) => application.start(cluster, zone, pod));

const grow: Step = ({ zone, choice }) => {
  const replicas = Math.min(MOST_PODS, zone.replicas + (choice % 5 === 4 ? 2 : 1));
  changeSpec(zone, { replicas });
};

const undoInBackground: Step = ({ gate }) => {
  if (gate.worker.undoInBackground() > 0) gate.count('undone in the background');
};

/** Whatever the pause, the cooldowns and the permits say. */
const followUp: Step = ({ gate, cluster }) => {
  const wanted = cluster.zones.map(({ uid, leader, replicas }) => {
    const led = leader === undefined ? undefined : zoneNamed(cluster, leader);
    const mirrored = cluster.setup.source === 'mirror' ? cluster.mirrored : 0;
    return uid ? Math.max(replicas, mirrored, led?.uid ? led.replicas : 0) : replicas;
  });
  gate.worker.growFollowers();
  const counts = cluster.zones.map(({ replicas }) => replicas);
  assert(counts.join() === wanted.join(), 'a follower must grow at once');
};

const applyRelease: Step = ({ cluster, zone }) => {
  const template = cluster.releases.length - 1;
  if (zone.template !== template) changeSpec(zone, { template });
  runController(cluster, zone);
};

const release: Step = (move) => {
  const { cluster, choice } = move;
  cluster.releases = [...cluster.releases, RELEASES[choice % RELEASES.length]];
  (choice % 3 === 0 ? applyRelease : inEveryZone(applyRelease))(move);
};

const rollBack = inEveryZone(({ gate, zone }) => {
  const template = gate.oracle.releases.ranWhole(zone);
  if (zone.template !== template) changeSpec(zone, { template });
});

const orphanZone: Step = ({ gate, cluster, zone }) => {
  // Without two StatefulSets a budget allows nothing.
  if (cluster.zones.some(({ uid }) => !uid)) return;
  // Each change causes a reconcile, so the group sees both the last state and the deletion.
  gate.look();
  orphan(zone);
  gate.afterStep();
  gate.look();
  gate.count('orphaned');
};

const applyAll = inEveryZone(({ cluster, zone }) => applyAgain(cluster, zone));

const bypass: Step = ({ gate, cluster, zone, choice }) => {
  if (!zone.uid || zone.replicas === 0) return;
  gate.look();
  gate.land(gate.data.shrinkOf(cluster, zone, zone.replicas - 1, 'overridden'));
  if (choice % 3 === 0) gate.loseEverything();
};

/** What people and their tools ask for. */
const REQUESTS: Record<string, [number, Step]> = {
  shrink: [5, shrink],
  'shrink, and have it prepared': [2, inTurn(shrink, advanceAll)],
  'shrink, and have it stored': [3, inTurn(shrink, storeShrinks)],
  'shrink to the end': [5, inTurn(shrink, finishShrinks)],
  'shrink, and grow back while the pods stop': [
    1,
    inTurn(shrink, storeShrinks, advanceAll, grow, control),
  ],
  'shrink to the end, and orphan the zone': [
    1,
    stateful(inTurn(shrink, finishShrinks, orphanZone)),
  ],
  'shrink, and orphan the zone while the pods stop': [
    1,
    stateful(inTurn(shrink, storeShrinks, advanceAll, orphanZone)),
  ],
  evict: [4, (move) => move.gate.ask(evicting(move))],
  'ask everything at once': [
    2,
    (move) => {
      const moves = move.cluster.zones.map((zone) => ({ ...move, zone }));
      const requests = moves.flatMap((one) => [...shrinking(one), ...evicting(one)]);
      move.gate.ask([...requests.splice(move.choice % 6), ...nextRequests(move.gate), ...requests]);
    },
  ],
  grow: [2, grow],
  'grow, and leave the pods pending': [2, inTurn(grow, control)],
  'grow every zone, and start the pods': [1, inEveryZone(inTurn(grow, control, startPods))],
  'scale what is mirrored': [
    2,
    ({ cluster, choice }) => {
      const count = cluster.mirrored + (choice % 3 === 0 ? 1 : -1);
      cluster.mirrored = Math.max(1, Math.min(MOST_PODS, count));
    },
  ],
  release: [3, stateful(inTurn(release, look))],
  'release, and replace the first pods': [1, stateful(inTurn(release, carryOn, recover))],
  'release to one more zone': [1, stateful(applyRelease)],
  'roll back': [1, stateful(inTurn(rollBack, inEveryZone(control), look))],
  'mark a pod': [1, stateful(onPod((pod) => (pod.mark = 'rotate')))],
  'force a rotation': [1, stateful(onPod((pod) => (pod.mark = 'force')))],
  hurry: [1, ({ gate }) => gate.ask(rotating(gate, true))],
  'break the glass': [1, bypass],
  'pause or resume': [1, ({ gate, choice }) => gate.setPaused(choice % 3 === 0)],
  acknowledge: [1, ({ gate }) => gate.acknowledge()],
  'forget members': [
    2,
    inEveryZone(({ cluster, zone }) => application.forgetPodless(cluster, zone)),
  ],
  'orphan a zone': [1, stateful(orphanZone)],
  'orphan a zone and apply it again': [1, stateful(inTurn(orphanZone, applyAll, control))],
  'apply it again': [2, applyAll],
};

/** What Zonegate, the controllers and the kubelets do by themselves. */
const PROGRESS: Record<string, [number, Step]> = {
  'take the next steps': [6, takeNextSteps],
  'take the next steps, and have them stored': [5, carryOn],
  'read early': [2, ({ gate }) => gate.readEarly()],
  'advance a downscale': [
    8,
    ({ gate, choice }) => onOne(gate.downscales, choice, (one) => one.advance()),
  ],
  'finish the downscales': [3, finishShrinks],
  'store a write': [
    4,
    ({ gate, choice }) => onOne(gate.oracle.inFlight, choice, (write) => gate.land(write)),
  ],
  'follow up': [1, followUp],
  'undo in the background': [2, undoInBackground],
  'run a controller': [2, control],
  'run a kubelet': [2, kubelet],
  'start pods': [1, startPods],
  'stop pods': [2, inEveryZone(({ cluster, zone }) => application.stopPods(cluster, zone))],
  'let every zone recover': [7, recover],
  wait: [6, ({ cluster, choice }) => onOne(WAITS_MS, choice, (ms) => (cluster.nowMs += ms))],
};

const TROUBLES: Record<string, [number, Step]> = {
  'time a downscale out': [
    1,
    ({ gate, choice }) => onOne(gate.downscales, choice, (one) => one.withdraw('not-stored')),
  ],
  'call the downscales off': [
    1,
    inTurn(({ gate }) => gate.downscales.forEach((one) => one.withdraw()), advanceAll, look),
  ],
  'terminate a downscale': [
    1,
    ({ gate, choice }) => onOne(gate.downscales, choice, (one) => gate.release(one)),
  ],
  "lose Temporal's data": [1, ({ gate }) => gate.loseEverything()],
  'pass through version 1': [1, ({ gate }) => gate.passThroughVersion1()],
  'fail a probe': [2, onPod((pod, { cluster }) => application.setReady(cluster, pod, false))],
  'hang a pod': [
    1,
    onPod(
      (pod, { cluster }) => (pod.hung ||= cluster.setup.ring && application.serves(cluster, pod)),
    ),
  ],
  'crash a pod': [2, onPod((pod, { cluster }) => application.crash(cluster, pod))],
  'crash a pod in every zone': [
    1,
    inEveryZone(onPod((pod, { cluster }) => application.crash(cluster, pod))),
  ],
  'restart a container': [
    1,
    onPod((pod, { cluster, zone }) => {
      application.crash(cluster, pod);
      application.start(cluster, zone, pod);
    }),
  ],
  'lose a pod': [1, onPod((pod) => (pod.terminating = true))],
  'lose a pod, and leave the next pending': [
    1,
    inTurn(
      ({ zone }) =>
        zone.pods.forEach((pod) => (pod.terminating ||= pod.ordinal === zone.replicas - 1)),
      ({ cluster, zone }) => application.stopPods(cluster, zone),
      control,
    ),
  ],
  'force deletions': [
    1,
    inEveryZone(({ cluster, zone }) => application.stopPods(cluster, zone, true)),
  ],
  'break or repair storage': [2, ({ cluster, choice }) => (cluster.storageIsDown = choice % 3 > 0)],
  'garble or repair': [
    2,
    ({ cluster, zone, choice }) => {
      for (const each of cluster.zones) each.garbled = each === zone && choice % 8 === 0;
      cluster.unreadable = ([undefined, 'budgets', 'ring', 'query'] as const)[choice % 8];
      cluster.queryFails = choice % 8 === 4;
    },
  ],
};

/** Each step with its weight. Those that make progress weigh most, or little would be granted. */
export const STEPS = { ...REQUESTS, ...PROGRESS, ...TROUBLES };

/** Zonegate leaves a pod to a person if it has failed to flush and has no volume. */
const restartByHand = inEveryZone(({ cluster, zone }) => {
  const failed = zone.pods.filter((pod) => pod.failures > 0 && !cluster.setup.volumes);
  for (const pod of failed) application.crash(cluster, pod);
});

const round = inTurn(
  restartByHand,
  followUp,
  recover,
  undoInBackground,
  inEveryZone(({ cluster, zone }) => application.forgetPodless(cluster, zone)),
  takeNextSteps,
  storeShrinks,
  ({ cluster }) => (cluster.nowMs += 30_000),
);

/** Ends all trouble, and lets everything run until nothing is left to do. */
export function converge(gate: Gate): void {
  const { cluster, oracle } = gate;
  const move = { gate, cluster, zone: cluster.zones[0], choice: 0 };
  gate.setPaused(false);
  Object.assign(cluster, { unreadable: undefined, storageIsDown: false, queryFails: false });
  for (const zone of cluster.zones) zone.garbled = false;
  inTurn(applyAll, look)(move);
  // A zone with no pods can have run a bad release whole, so then there is nothing to go back to.
  const isGood = (template: number) => cluster.releases[template] === 'good';
  if (!cluster.zones.every((zone) => isGood(oracle.releases.ranWhole(zone)))) {
    cluster.releases = cluster.releases.map(() => 'good');
  }
  const runsGood = ({ template, pods }: Move['zone']) =>
    isGood(template) && pods.every((pod) => isGood(pod.template));
  if (!cluster.zones.every(runsGood)) rollBack(move);

  const problems = () => (gate.lastResult?.zones ?? []).flatMap((zone) => zone.problems);
  // A mark on a brand-new replacement is not acted on, and that is then reported.
  const isReported = (pod: string) =>
    problems().some(({ message }) => message.includes(`replacement ${pod} `));
  const left = () => [
    ...leftToDo(cluster).filter((what) => !isReported(what)),
    ...gate.ledger.downscales.map(({ holder }) => holder),
  ];
  for (let rounds = 0; rounds < 150 && left().length > 0; rounds++) {
    round(move);
    if (problems().some(({ reason }) => reason === 'UncleanExit')) gate.acknowledge();
  }
  assert(left().length === 0, `it never converges: ${left().join(', ')}`);
  gate.count('converged');
}
