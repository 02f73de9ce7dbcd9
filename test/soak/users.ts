import { pathOf, WORKLOAD_RESOURCES } from '../../kube/resources.ts';
import { eventually } from '../../sandbox/poll.ts';
import type { World } from '../support/world.ts';
import type { Turn } from './faults.ts';
import { type Group, zonesOf } from './stage.ts';

/** What people and controllers do to a group. It may be refused, or fail on a fault. */
export type Deed = (turn: Turn, group: Group) => Promise<unknown>;

const [FEWEST_PODS, MOST_PODS] = [2, 4];

export function setReplicas(world: World, zone: string, replicas: number): Promise<unknown> {
  const path = pathOf(WORKLOAD_RESOURCES.StatefulSet, world.namespace, zone, 'scale');
  return world.kube.patch(path, { spec: { replicas } }, { timeoutMs: 40_000 });
}

export function signalGroup({ client, namespace }: World, { name }: Group, signal: string) {
  const handle = client.workflow.getHandle(`group:${namespace}:${name}`);
  return client.withDeadline(Date.now() + 3000, () => handle.signal(signal));
}

function scalable(group: Group): string[] {
  return group.chained ? zonesOf(group).slice(0, 1) : zonesOf(group);
}

/** Keeps asking for a while, as an autoscaler does, and so probes the very end of each wait. */
function insist<T>(request: () => Promise<T>): Promise<T> {
  return eventually(request, { timeoutMs: 8000, intervalMs: 500 });
}

async function shrink({ world, linger }: Turn, zone: string, ask = insist): Promise<void> {
  let replicas = await world.replicas(zone);
  if (replicas <= FEWEST_PODS) {
    await setReplicas(world, zone, (replicas = MOST_PODS));
    await linger(1, 2);
  }
  await ask(() => setReplicas(world, zone, replicas - 1));
}

async function evict({ world }: Turn, { name, uid }: { name: string; uid: string }) {
  await insist(async () => {
    const { status, message } = await world.evict(name, { preconditions: { uid } });
    if (status === 429 || status >= 500) throw new Error(message);
  });
}

function anyPod({ world, dice }: Turn, zone: string) {
  return dice.pick(world.kubelet.pods(new RegExp(`^${zone}`)));
}

/** The later webhook says no once, and the caller gives up. */
export async function vetoedShrink(turn: Turn, group: Group): Promise<void> {
  const zone = turn.dice.pick(scalable(group));
  let isVetoed = false;
  const veto = async () => !(isVetoed = true);
  const untilVetoed = (request: () => Promise<any>) =>
    insist(() => request().catch((error) => (isVetoed ? undefined : Promise.reject(error))));
  await turn.later.during(zone, veto, () => shrink(turn, zone, untilVetoed));
}

/** The later webhook keeps an admitted write in flight until Zonegate has given up on it. */
async function overdueShrink(turn: Turn, group: Group): Promise<void> {
  const zone = turn.dice.pick(scalable(group));
  const untilUndone = async () => {
    const isPrepared = () => turn.world.kubelet.prepared().some((pod) => pod.startsWith(zone));
    for (let looks = 0; looks < 60 && isPrepared(); looks++) await turn.linger(0.25, 0.25);
    return true;
  };
  await turn.later.during(zone, untilUndone, () => shrink(turn, zone));
}

export const DEEDS: Record<string, Deed> = {
  'shrink every zone at once': (turn, group) =>
    Promise.any(scalable(group).map((zone) => shrink(turn, zone))),
  'shrink zone after zone': async (turn, group) => {
    for (const zone of scalable(group).slice(0, 2)) await shrink(turn, zone);
  },
  'shrink and grow back': async (turn, group) => {
    const zone = turn.dice.pick(scalable(group));
    await shrink(turn, zone);
    await turn.linger(0, 1);
    await setReplicas(turn.world, zone, MOST_PODS);
  },
  'shrink into a veto': vetoedShrink,
  'shrink past the write timeout': overdueShrink,
  'drain every zone at once': (turn, group) =>
    Promise.any(zonesOf(group).map((zone) => evict(turn, anyPod(turn, zone)))),
  'evict slowly, and shrink meanwhile': (turn, group) => {
    const pod = anyPod(turn, turn.dice.pick(zonesOf(group)));
    const dawdle = () => turn.linger(2, 4).then(() => true);
    return Promise.any([
      turn.later.during(pod.name, dawdle, () => evict(turn, pod)),
      turn.linger(0.3, 1).then(() => shrink(turn, turn.dice.pick(scalable(group)))),
    ]);
  },
  'roll out': async ({ world, dice, linger }, group) => {
    const image = `ingester:${dice.between(2, 1_000_000)}`;
    // One zone only: a rollout holds every shrink, and little else would get its turn.
    await world.setImage(dice.pick(zonesOf(group)), image);
    await linger(3, 5);
  },
  'mark a pod in each zone': async (turn, group) => {
    const metadata = { annotations: { 'zonegate.io/rotate': 'true' } };
    for (const zone of zonesOf(group)) {
      await turn.world.patch(`pod/${anyPod(turn, zone).name}`, { metadata });
    }
  },
  'pause and resume': async ({ world, linger }, group) => {
    await signalGroup(world, group, 'pause');
    await linger(0.5, 2);
    await insist(() => signalGroup(world, group, 'resume'));
  },
};
