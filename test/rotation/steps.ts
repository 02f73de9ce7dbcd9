import { expect } from '@jest/globals';
import type { WorkflowHandle } from '@temporalio/client';
import { A, B, C, groupHandle } from '../support/gate.ts';
import { eventually, type World, type ZonegateWorld } from '../support/index.ts';

export const ZONES = [A, B, C];
export const NEW_IMAGE = 'ingester:2';

export function podsOf(zones: string[], replicas: number): string[] {
  return zones.flatMap((zone) => Array.from({ length: replicas }, (_, at) => `${zone}-${at}`));
}

export function rotationOf(world: World): WorkflowHandle {
  return world.client.workflow.getHandle(`rotation:${world.namespace}:ingester`);
}

export async function release(world: World, image = NEW_IMAGE, zones = ZONES): Promise<void> {
  for (const zone of zones) await world.setImage(zone, image);
}

export async function mark(world: World, ...pods: string[]): Promise<void> {
  const annotations = { 'zonegate.io/rotate': 'true' };
  for (const pod of pods) await world.patch(`pod/${pod}`, { metadata: { annotations } });
}

/** Waits until every pod of the zones runs the image and is ready. */
export async function expectRolledOut(
  world: World,
  image = NEW_IMAGE,
  zones = ZONES,
): Promise<void> {
  await eventually(() => {
    const updated = new Set(world.kubelet.pods({ image }));
    const pods = world.kubelet.pods(({ name }) => zones.some((zone) => name.startsWith(zone)));
    expect(pods.filter((pod) => !updated.has(pod)).map(({ name }) => name)).toEqual([]);
  });
  await world.settled();
}

/** Waits until the group's status gives this cause for the rotation's wait, and returns the wait. */
export function expectWait(world: World, cause: string, reason = /./): Promise<any> {
  return eventually(async () => {
    const { waits } = await groupHandle(world).query<any>('status');
    const wanted = { operation: 'rotation', cause, reason: expect.stringMatching(reason) };
    expect(waits).toContainEqual(expect.objectContaining(wanted));
    return waits.find((wait: any) => wait.cause === cause);
  });
}

/** Waits until just these pods have been deleted, in any order, and all is well again. */
export async function expectReplaced(world: World, pods: string[]): Promise<void> {
  const removed = () => world.kubelet.removals.map(({ pod }) => pod).filter(isOfZone);
  await eventually(() => expect(removed().sort()).toEqual(pods.toSorted()));
  await eventually(() => {
    const gone = new Set(world.kubelet.removals.map(({ uid }) => uid));
    const back = world.kubelet.pods().filter(({ uid, ready }) => ready && !gone.has(uid));
    expect(back.map(({ name }) => name)).toEqual(expect.arrayContaining(pods));
  });
  await world.settled();
}

function isOfZone(pod: string): boolean {
  return pod.includes('-zone-');
}

/** Waits until the group has seen that nothing is left to rotate. */
export function expectIdle(world: World): Promise<void> {
  return eventually(async () => {
    expect(await groupHandle(world).query<any>('status')).toMatchObject({ running: [], waits: [] });
  });
}

/** Waits until the API server shows the pods as not ready. */
export async function breakPods(world: World, ...pods: string[]): Promise<() => void> {
  const uids = pods.map((pod) => world.kubelet.pod(pod).uid);
  const endFault = world.kubelet.keepUnready(({ uid }) => uids.includes(uid));
  for (const pod of pods) {
    await eventually(async () => {
      const { conditions } = (await world.get(`pod/${pod}`)).status;
      expect(conditions).toContainEqual(
        expect.objectContaining({ type: 'Ready', status: 'False' }),
      );
    });
  }
  return endFault;
}

export async function metricsOf(world: ZonegateWorld): Promise<string> {
  return (await fetch(`${world.worker.httpUrl}/metrics`)).text();
}

/** A granted batch and the step after it both arrive in the rotation's first workflow task. */
export async function startRotationWithOvertakenGrant(world: World): Promise<void> {
  const { namespace } = world;
  const workload = { kind: 'StatefulSet', namespace, name: A, uid: 'a' };
  const work = { workload, left: 1, why: 'outdated', stallAfterMs: 3_600_000, batches: 0 };
  const grant = { kind: 'granted', pods: [], atMs: Date.now() };
  const batch = { kind: 'batch', ...work, pods: `${A}-0`, mending: false, pacing: {}, grant };
  const by = { kind: 'refused', cause: 'busy', reason: 'another zone is down' };
  await world.client.workflow.signalWithStart('rotation', {
    workflowId: rotationOf(world).workflowId,
    taskQueue: (await groupHandle(world).describe()).taskQueue,
    args: [{ group: { namespace, name: 'ingester' }, advice: batch }],
    signal: 'advice',
    signalArgs: [{ kind: 'held', ...work, by }],
  });
  await eventually(async () => {
    expect(JSON.stringify(await rotationOf(world).query('status'))).toContain(by.reason);
  });
}
