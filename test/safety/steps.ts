import { expect } from '@jest/globals';
import { A, groupHandle, lastDownscaleOf, scaleOnce, workflows } from '../support/gate.ts';
import {
  consistently,
  eventually,
  type Keys,
  replicaTemplate,
  type World,
  zone,
  type ZonegateWorld,
} from '../support/index.ts';

export const PARTITION = '/ingester/prepare-partition-downscale';
export const INSTANCE_RING = '/ingester/prepare-instance-ring-downscale';
export const TEMPLATE = 'replicatemplates.rollout-operator.grafana.com/ingester';
const MIRROR = 'grafana.com/rollout-mirror-replicas-from-resource';

/** The keys of a zone that mirrors the ReplicaTemplate `ingester`, with a delay. */
export function mirroring(delay: string, path = PARTITION): Keys {
  return {
    [`${MIRROR}-name`]: 'ingester',
    [`${MIRROR}-kind`]: 'ReplicaTemplate',
    [`${MIRROR}-api-version`]: 'rollout-operator.grafana.com/v1',
    'grafana.com/rollout-delayed-downscale': delay,
    'grafana.com/rollout-prepare-delayed-downscale-url': `http://pod:8080${path}`,
  };
}

export function deployMirror(world: World, delay: string, options = {}): Promise<void> {
  const mirror = zone(A, { replicas: 2, annotations: mirroring(delay), ...options });
  return world.deploy(replicaTemplate('ingester', 2), mirror);
}

export function setTemplate(world: World, replicas: number) {
  return world.patch(TEMPLATE, { spec: { replicas } });
}

export function annotate(world: World, target: string, annotations: object) {
  return world.patch(target, { metadata: { annotations } });
}

export function breakGlass(world: World, zone: string) {
  const until = new Date(Date.now() + 3600_000).toISOString();
  return annotate(world, zone, { 'zonegate.io/bypass-until': until });
}

export async function annotationsOf(world: World, pod: string): Promise<Keys> {
  return (await world.get(`pod/${pod}`)).metadata.annotations ?? {};
}

/** The pods whose deletion has begun, oldest first. */
export function removed(world: World): string[] {
  return world.kubelet.removals.map(({ pod }) => pod);
}

export function retiring(world: World): string[] {
  return world.kubelet.pods().flatMap((pod) => (pod.retiring ? [pod.name] : []));
}

/** Matches the pods that have these names now, and not their replacements. */
export function these(world: World, ...pods: string[]) {
  const uids = pods.map((pod) => world.kubelet.pod(pod).uid);
  return ({ uid }: { uid: string }) => uids.includes(uid);
}

/** Waits until just these pods have been deleted, and then sees that no other follows. */
export async function expectOnlyRemoved(world: World, pods: string[]): Promise<void> {
  const check = () => expect(removed(world).sort()).toEqual(pods.toSorted());
  await eventually(check);
  await consistently(check, 1000);
}

export function expectCount(world: World, zone: string, count: number): Promise<void> {
  return eventually(async () => expect(await world.replicas(zone)).toBe(count));
}

/** Waits until the API server shows each pod, and shows it as not ready. */
export async function expectNotReady(world: World, ...pods: string[]): Promise<void> {
  for (const pod of pods) {
    await eventually(async () => {
      const { conditions } = (await world.get(`pod/${pod}`)).status;
      expect(conditions).toContainEqual(expect.objectContaining({ status: 'False' }));
    });
  }
}

/** Crashes the pods that have these names now. Their replacements are healthy. */
export async function crash(world: World, ...pods: string[]): Promise<() => void> {
  const endFault = world.kubelet.keepCrashing(these(world, ...pods));
  await expectNotReady(world, ...pods);
  return endFault;
}

/** Waits until the group's status has a wait with these fields, and returns it. */
export function expectWaiting(world: World, wanted: object, group = 'ingester'): Promise<any> {
  return eventually(async () => {
    const { waits } = await groupHandle(world, group).query<any>('status');
    const matcher = expect.objectContaining({ ...wanted });
    expect(waits).toContainEqual(matcher);
    return waits.find((wait: object) => matcher.asymmetricMatch(wait));
  });
}

export async function pause(world: World, group = 'ingester'): Promise<void> {
  const handle = groupHandle(world, group);
  await eventually(() => handle.signal('pause', 'audit'));
  await eventually(async () => expect((await handle.query<any>('status')).paused).toBeDefined());
}

/** Asks again after any refusal, as an autoscaler does. */
export function expectShrinks(world: World, zone: string, replicas: number): Promise<void> {
  return eventually(async () => {
    expect(await scaleOnce(world, zone, replicas)).toEqual({ status: 200, message: '' });
  });
}

/** Shrinks a zone of two by one, and kills the worker before the pod has stopped. */
export async function shrinkUnwatched(world: ZonegateWorld, zone: string): Promise<void> {
  const letStop = world.kubelet.keepTerminating(`${zone}-1`);
  await expectShrinks(world, zone, 1);
  await eventually(async () => expect(await lastDownscaleOf(world, zone)).toBeDefined());
  await world.worker.kill();
  letStop();
  await world.settled();
}

/** The first yes fails this, so waiting for the reason hides none. */
export async function expectShrinkRefused(
  world: World,
  zone: string,
  replicas: number,
  reason: RegExp,
): Promise<void> {
  const { status } = await eventually(async () => {
    const answer = await scaleOnce(world, zone, replicas);
    if (answer.status !== 200) expect(answer.message).toMatch(reason);
    return answer;
  });
  expect([403, 429]).toContain(status);
}

/** Waits for the end of a zone's latest downscale, and returns its result. */
export function resultOf(world: World, zone: string): Promise<any> {
  return eventually(async () => {
    const last = (await workflows(world, 'downscale')).findLast(({ workflowId }) =>
      workflowId.includes(`:${zone}:`),
    );
    expect(last?.status.name).toBe('COMPLETED');
    return world.client.workflow.getHandle(last!.workflowId).result();
  });
}

/** For a step that is awaited later, so that an earlier failure leaves no unhandled rejection. */
export function meanwhile<T>(step: Promise<T>): Promise<T> {
  step.catch(() => undefined);
  return step;
}

export async function shrinkToOne(world: World, name = A): Promise<void> {
  await expectShrinks(world, name, 1);
  expect(await resultOf(world, name)).toMatchObject({ kind: 'done' });
}
