import { createServer } from 'node:http';
import { expect, test } from '@jest/globals';
import { listen } from '../../sandbox/ports.ts';
import { expectRolledOut, NEW_IMAGE } from '../rotation/steps.ts';
import {
  A,
  B,
  C,
  callsOf,
  groupKnown,
  groupStatus,
  responseOf,
  scaleOnce,
  scaleTo,
} from '../support/gate.ts';
import {
  budget,
  eventually,
  POD_PORT,
  replicaSet,
  replicaTemplate,
  sharedZonegate,
  threeZones,
  withOwnZonegate,
  type World,
  zone,
} from '../support/index.ts';
import {
  annotate,
  deployMirror,
  expectCount,
  expectNotReady,
  expectOnlyRemoved,
  expectShrinkRefused,
  expectShrinks,
  expectWaiting,
  INSTANCE_RING,
  meanwhile,
  mirroring,
  PARTITION,
  pause,
  resultOf,
  retiring,
  setTemplate,
} from './steps.ts';

const withZonegate = sharedZonegate({ workerFlags: ['--sweep-interval=1h'], spareNamespaces: 1 });

const TOP = `${A}-1`;

// Temporal's limit is 2,000 updates a run. A lower one is met by fewer retries.
const MOST_UPDATES = 120;

test.concurrent(
  'takes back pods without Temporal, and meets none of its limits however often a caller retries',
  withOwnZonegate({ temporal: 'own', combined: true }, async (world) => {
    await world.deploy(zone(A, { replicas: 2 }), zone('cache', { replicas: 1 }));
    await world.temporalServer.kill();
    world.kubelet.keepPending('cache-1');
    await scaleOnce(world, 'cache', 2);
    await expectNotReady(world, 'cache-1');
    expect(await scaleOnce(world, 'cache', 1)).toMatchObject({ status: 200 });

    world.temporalServer.args.push(
      `--dynamic-config-value=history.maxTotalUpdates=${MOST_UPDATES}`,
    );
    await world.temporalServer.start();
    await annotate(world, A, { 'zonegate.io/prepare-attempt-timeout': '5m' });
    const letAnswer = world.kubelet.answer(TOP, { method: 'POST', hang: true });
    await expectShrinkRefused(world, A, 1, /must be prepared first/);
    let retries = 0;
    const retry = async () => {
      const { message } = await scaleOnce(world, A, 1, { timeout: '3s' });
      if (/must be prepared first/.test(message)) retries++;
      expect(retries).toBeGreaterThan(MOST_UPDATES);
    };
    const often = { intervalMs: 50 };
    await Promise.all(Array.from({ length: 9 }, () => eventually(retry, often)));

    letAnswer();
    await expectShrinks(world, A, 1);
    expect(await resultOf(world, A)).toMatchObject({ kind: 'done' });
    expect(callsOf(world, 'POST')).toEqual([TOP]);
  }),
);

test.concurrent(
  'reactivates each of 300 slow pods when their delayed shrink is called off',
  withZonegate(async (world) => {
    const mirror = zone(A, { replicas: 300, annotations: mirroring('13h', INSTANCE_RING) });
    await world.apply(replicaTemplate('ingester', 300), mirror);
    await eventually(async () => {
      expect((await world.get(A)).status.readyReplicas).toBe(300);
    });
    await setTemplate(world, 0);
    await eventually(() => expect(retiring(world).length).toBe(300));

    world.kubelet.answer(/./, { method: 'DELETE', delayMs: 6000 });
    await setTemplate(world, 300);
    await eventually(() => expect(retiring(world).length).toBe(0));
  }),
);

test.concurrent(
  'ends both a shrink and a rollout that come in one update, under a partition-aware budget',
  withZonegate(async (world) => {
    const partitions = { maxUnavailable: 1, podNamePartitionRegex: '.*-([0-9]+)' };
    // Without a volume, a replacement that has not run yet would leave unprepared.
    const options = { replicas: 2, chained: true, cooldown: '2s', claims: true };
    await world.deploy(threeZones(options), budget('ingester', partitions));
    await groupKnown(world);

    const [leader] = threeZones({ ...options, replicas: 1, image: NEW_IMAGE });
    await eventually(() => world.patch(A, leader));
    for (const name of [B, C]) await world.setImage(name, NEW_IMAGE);
    for (const name of [B, C]) await expectCount(world, name, 1);
    await expectRolledOut(world);
    const lastOf = (name: string) => world.kubelet.removals.findLast(({ pod }) => pod === name);
    for (const name of [A, B, C]) expect(lastOf(`${name}-1`)).toMatchObject({ prepared: true });
  }),
);

test.concurrent.each([
  ['prepares', true],
  ['does not prepare', false],
])(
  'lets no write get past the delay of a mirror that %s',
  withZonegate(async (world, _: string, prepare: boolean) => {
    await deployMirror(world, '35m', { prepare });
    const expectEveryWriteRefused = async () => {
      await expectShrinkRefused(world, A, 0, /35m/);
      await eventually(async () => {
        const moving = world.patch(A, { spec: { ordinals: { start: 1 } } });
        expect((await responseOf(moving)).message).toMatch(/35m/);
      });
      // An update of the whole object is admitted with its count kept.
      const count = await world.replicas(A);
      const lowered = await eventually(() => world.patch(A, { spec: { replicas: 0 } }));
      expect(lowered.spec.replicas).toBe(count);
    };
    await expectEveryWriteRefused();
    await setTemplate(world, 0);
    await expectWaiting(world, { cause: 'delay' });
    await expectEveryWriteRefused();
    await expectOnlyRemoved(world, []);
    expect(world.kubelet.prepared()).toEqual([]);

    await annotate(world, A, { 'grafana.com/rollout-delayed-downscale': '1s' });
    await expectCount(world, A, 0);
  }),
);

test.concurrent(
  'goes on with a delay in the new group when the group of a mirror is renamed',
  withZonegate(async (world) => {
    await deployMirror(world, '6s');
    await setTemplate(world, 1);
    await expectWaiting(world, { cause: 'delay' });
    await world.patch(A, { metadata: { labels: { 'rollout-group': 'renamed' } } });

    await expectOnlyRemoved(world, [TOP]);
    expect(world.kubelet.removals).toMatchObject([{ prepared: true, retiring: true }]);
    await eventually(async () => {
      expect(await groupStatus(world, 'renamed')).toMatchObject({ waits: [], running: [] });
    });
  }),
);

test.concurrent(
  'shows a locked partition as a wait with its reason, to retire and to reactivate',
  withZonegate(async (world) => {
    await deployMirror(world, '13h');
    const lock = (method: string, body: string) =>
      world.kubelet.answer(TOP, { method, path: PARTITION, status: 409, body });

    const unlock = lock('POST', 'locked for the audit');
    await setTemplate(world, 1);
    await expectWaiting(world, { reason: expect.stringMatching(/409.*locked for the audit/) });
    unlock();
    await expectWaiting(world, { cause: 'delay' });

    const unlockAgain = lock('DELETE', 'locked for the move');
    await setTemplate(world, 2);
    await expectWaiting(world, { reason: expect.stringMatching(/409.*locked for the move/) });
    unlockAgain();
    await eventually(async () => expect((await groupStatus(world)).waits).toEqual([]));
    expect(retiring(world)).toEqual([]);
  }),
);

test.concurrent(
  'takes back pods that never ran while the group is paused, and no others',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 1, chained: true, cooldown: '12h' }));
    await pause(world);
    world.kubelet.keepPending(/-[12]$/);
    await scaleOnce(world, A, 3);
    await expectNotReady(world, `${A}-2`, `${B}-2`, `${C}-2`);

    expect(await scaleTo(world, A, 1)).toMatchObject({ status: 200 });
    for (const name of [B, C]) await expectCount(world, name, 1);
    await expectShrinkRefused(world, A, 0, /audit/);
    expect(world.kubelet.calls).toEqual([]);
  }),
);

/** Ends a pod for good, and listens at its address as the next pod to get it would. */
async function failAndTakeAddress(world: World, name: string): Promise<string[]> {
  const pod = world.kubelet.pod(name);
  const { ip } = pod;
  await pod.fail();
  const calls: string[] = [];
  const server = createServer((request, response) => {
    calls.push(request.method!);
    response.writeHead(204).end();
  });
  await eventually(() => listen(server, POD_PORT, ip));
  world.cleanup.add(() => server.close().closeAllConnections());
  return calls;
}

test.concurrent(
  'sends no POST to the address of a leaving pod that has exited',
  withZonegate(async (world) => {
    const annotations = { 'zonegate.io/prepare-timeout': '3s' };
    await world.deploy(zone(A, { replicas: 2, claims: true, annotations }));
    const setFinalizers = (finalizers: string[]) =>
      world.patch(`pod/${TOP}`, { metadata: { finalizers } });
    await setFinalizers(['example.com/keep']);
    world.cleanup.add(() => setFinalizers([]));
    const calls = await failAndTakeAddress(world, TOP);

    await expectShrinkRefused(world, A, 1, /could not be prepared.*ingester-zone-a-1/);
    await resultOf(world, A);
    expect(calls).toEqual([]);
  }),
);

test.concurrent(
  'sends no DELETE to the address of a prepared pod that has exited',
  withZonegate(async (world) => {
    await world.deploy(replicaSet('cache', { replicas: 2 }));
    const [exiting, refusing] = world.kubelet.pods().map(({ name }) => name);
    // The exit changes the ReplicaSet's status, so the API server asks again after the refusal.
    world.kubelet.answer(refusing, { method: 'POST', status: 404 });
    const letRefuse = world.kubelet.answer(refusing, { method: 'POST', hang: true, status: 404 });
    const scaling = meanwhile(
      responseOf(world.patch('replicaset/cache', { spec: { replicas: 0 } })),
    );
    await eventually(async () => {
      const { annotations } = (await world.get(`pod/${exiting}`)).metadata;
      expect(annotations['zonegate.io/preparation']).toMatch(/preparedAs/);
    });
    const calls = await failAndTakeAddress(world, exiting);
    letRefuse();
    await scaling;

    expect(await resultOf(world, 'cache')).toMatchObject({ kind: 'failed' });
    expect(calls).toEqual([]);
  }),
);
