import { expect, test } from '@jest/globals';
import { A, B, C, groupHandle } from '../support/gate.ts';
import { consistently, eventually, IMAGE, sharedZonegate, type World } from '../support/index.ts';
import {
  chartZones,
  deployGroup,
  expectSettled,
  expectStatus,
  ingesters,
  podsOn,
  removedPods,
  setSpec,
  withCondition,
  ZONE_GROUP,
} from './steps.ts';

const withZonegate = sharedZonegate({ spareNamespaces: 0 });

async function release(world: World, image: string): Promise<void> {
  for (const name of [A, B, C]) await world.setImage(name, image);
}

async function expectToAskFor(world: World, image: string, pods: string[]): Promise<string> {
  await eventually(async () => expect(await podsOn(world, image)).toEqual(pods));
  const asking = { phase: 'Waiting', wait: expect.stringMatching(/needs an approval/) };
  const { revision } = await expectStatus(world, asking);
  await consistently(async () => expect(await podsOn(world, image)).toEqual(pods), 500);
  return revision;
}

test.concurrent(
  'stops after the canary and its soak, and an approval serves one release only',
  withZonegate(async (world) => {
    const rotation = { canary: { pods: 1, soak: '2s' }, approval: 'Manual' };
    await deployGroup(world, chartZones({ replicas: 2 }), ingesters({ rotation }));
    await release(world, 'ingester:2');
    const first = await expectToAskFor(world, 'ingester:2', [`${A}-0`]);
    expect(Date.now() - world.kubelet.removals[0].atMs).toBeGreaterThan(2000);
    await world.patch(ZONE_GROUP, { metadata: { annotations: { 'zonegate.io/approve': first } } });
    await expectSettled(world);
    expect(await podsOn(world, 'ingester:2')).toHaveLength(6);

    await groupHandle(world).signal('approve');
    await release(world, 'ingester:3');
    expect(await expectToAskFor(world, 'ingester:3', [`${A}-0`])).not.toBe(first);
    await groupHandle(world).signal('approve');
    await expectSettled(world);
    expect(await podsOn(world, 'ingester:3')).toHaveLength(6);
  }),
);

test.concurrent(
  'asks after the first zone where there is no canary, and takes that back unasked',
  withZonegate(async (world) => {
    const rotation = { approval: 'Manual' };
    await deployGroup(world, chartZones({ replicas: 2 }), ingesters({ rotation }));
    await release(world, 'ingester:2');
    await expectToAskFor(world, 'ingester:2', [`${A}-0`, `${A}-1`]);
    await release(world, IMAGE);
    await eventually(async () => expect(await podsOn(world, IMAGE)).toHaveLength(6));
    await expectSettled(world);
    expect(removedPods(world).filter((pod) => !pod.startsWith(A))).toEqual([]);
  }),
);

test.concurrent(
  'stops at a canary that crashes, approved or not',
  withZonegate(async (world) => {
    const rotation = { maxUnavailable: 2, canary: {} };
    await deployGroup(world, chartZones({ replicas: 2 }), ingesters({ rotation }));
    world.kubelet.keepCrashing({ image: 'ingester:bad' });
    await release(world, 'ingester:bad');
    await expectStatus(world, withCondition('Degraded', 'True', 'Canary', /zone-a-0 has crashed/));
    await groupHandle(world).signal('approve');
    await consistently(() => expect(removedPods(world)).toEqual([`${A}-0`]), 1000);

    await release(world, IMAGE);
    await expectSettled(world);
    expect(removedPods(world)).toEqual([`${A}-0`, `${A}-0`]);
  }),
);

test.concurrent(
  'stops at a canary that the ring does not take',
  withZonegate(async (world) => {
    const spec = { rotation: { canary: {} }, health: { ringUrl: world.kubelet.ringUrl() } };
    await deployGroup(world, chartZones({ replicas: 1 }), ingesters(spec));
    const start = world.kubelet.keepUnready({ image: 'ingester:2' });
    await release(world, 'ingester:2');
    await eventually(() => expect(removedPods(world)).toEqual([`${A}-0`]));
    const join = world.kubelet.ring.set(`${A}-0`, 'JOINING');
    start();
    // Until the status has left it, Settled may be the one from before the release.
    await expectStatus(world, { wait: expect.stringMatching(/zone-a-0 is JOINING/) });
    await world.settled();
    await consistently(() => expect(removedPods(world)).toEqual([`${A}-0`]), 1500);
    join();
    await expectSettled(world);
    expect(await podsOn(world, 'ingester:2')).toHaveLength(3);
  }),
);

test.concurrent(
  'rotates each pod when it reaches maxPodAge',
  withZonegate(async (world) => {
    await deployGroup(world, chartZones({ replicas: 1 }), ingesters());
    const created = (await world.list('pod')).map((pod) => pod.metadata.creationTimestamp);
    const ageMs = Date.now() - Date.parse(created[0]) + 3000;
    await setSpec(world, { rotation: { maxPodAge: `${Math.ceil(ageMs / 1000)}s` } });
    await eventually(() => {
      expect(removedPods(world)).toEqual(expect.arrayContaining([`${A}-0`, `${B}-0`, `${C}-0`]));
    });
    expect(world.kubelet.removals[0].atMs).toBeGreaterThanOrEqual(Date.parse(created[0]) + ageMs);
    await setSpec(world, { rotation: null });
  }),
);
