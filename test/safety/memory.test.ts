import { expect, test } from '@jest/globals';
import { pathOf, WORKLOAD_RESOURCES } from '../../kube/resources.ts';
import { expectEvicted, expectRefused } from '../drains/steps.ts';
import { valueOf } from '../monitoring/scrape.ts';
import { breakPods, expectRolledOut, NEW_IMAGE, PATIENCE, release } from '../rotation/steps.ts';
import {
  A,
  B,
  C,
  callsOf,
  expectEvent,
  expectNothingPrepared,
  expectOutcomes,
  groupKnown,
  groupStatus,
  lastDownscaleOf,
  scaleOnce,
  scaleTo,
  vetoShrinks,
} from '../support/gate.ts';
import {
  budget,
  consistently,
  eventually,
  PREPARE_PATH,
  replicaTemplate,
  sharedZonegate,
  threeZones,
  withOwnZonegate,
  type World,
  zone,
} from '../support/index.ts';
import {
  annotate,
  annotationsOf,
  breakGlass,
  expectCount,
  expectNotReady,
  expectOnlyRemoved,
  expectShrinkRefused,
  expectShrinks,
  expectWaiting,
  mirroring,
  PARTITION,
  resultOf,
  retiring,
  setTemplate,
  shrinkUnwatched,
} from './steps.ts';

const withZonegate = sharedZonegate({ workerFlags: ['--sweep-interval=1h'], spareNamespaces: 1 });

const TOP = `${A}-1`;
const LAST_DOWNSCALE = 'grafana.com/last-downscale';
const PREPARATION = 'zonegate.io/preparation';
const UNDO_PENDING = 'zonegate.io/undo-pending';

/** As `kubectl delete --cascade=orphan`. */
async function orphan(world: World, name: string): Promise<void> {
  const path = pathOf(WORKLOAD_RESOURCES.StatefulSet, world.namespace, name);
  await world.kube.remove(path, { propagationPolicy: 'Orphan' });
  await eventually(() => expect(world.get(name)).rejects.toMatchObject({ status: 404 }));
}

async function shrinkToOne(world: World, name = A): Promise<void> {
  await expectShrinks(world, name, 1);
  expect(await resultOf(world, name)).toMatchObject({ kind: 'done' });
}

test.concurrent(
  'sends DELETE to a pod that comes back on the volume of a prepared one, once it is ready',
  withZonegate(async (world) => {
    world.kubelet.marksVolumes = true;
    await world.deploy(zone(A, { claims: true }));
    await shrinkToOne(world);

    const letBeReady = world.kubelet.keepServingUnready(/-[12]$/);
    world.kubelet.answer(`${A}-2`, { method: 'DELETE', status: 405 });
    await scaleOnce(world, A, 3);
    await eventually(() => expect(world.kubelet.prepared()).toEqual([TOP, `${A}-2`]));
    await consistently(() => expect(callsOf(world, 'DELETE')).toEqual([]), 1500);

    letBeReady();
    const expectOneEach = () => expect(callsOf(world, 'DELETE').sort()).toEqual([TOP, `${A}-2`]);
    await eventually(expectOneEach);
    await consistently(expectOneEach, 2000);
    expect(world.kubelet.prepared()).toEqual([`${A}-2`]);
    // A 405 only clears the record: the pod is not marked, and holds nothing.
    expect(await annotationsOf(world, `${A}-2`)).toEqual({});
    expect(await groupStatus(world)).toMatchObject({ permits: [], waits: [], problems: [] });
  }),
);

test.concurrent(
  'removes the deadline of a DELETE whose sender never came back to it, once it has passed',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { replicas: 2, claims: true }));
    const deadlineIn = (ms: number) => ({ 'zonegate.io/undo-call-until': String(Date.now() + ms) });
    const [ahead, passed] = [deadlineIn(3_600_000), deadlineIn(-1000)];
    await world.patch(`pod/${A}-0`, { metadata: { annotations: ahead } });
    await world.patch(`pod/${TOP}`, { metadata: { annotations: passed } });

    await eventually(async () => expect(await annotationsOf(world, TOP)).toEqual({}));
    expect(await annotationsOf(world, `${A}-0`)).toEqual(ahead);
    expect(world.kubelet.calls).toEqual([]);
  }),
);

test.concurrent(
  'sends DELETE to a pod that replaced a prepared one while no worker watched',
  withOwnZonegate({ combined: true }, async (world) => {
    world.kubelet.marksVolumes = true;
    await world.deploy(zone(A, { replicas: 2, claims: true }));
    await shrinkUnwatched(world, A);
    await eventually(() => world.patch(A, { spec: { replicas: 2 } }));
    await world.settled();
    expect(world.kubelet.prepared()).toEqual([TOP]);

    await world.worker.start();
    expect(await resultOf(world, A)).toMatchObject({ kind: 'done' });
    await eventually(() => expect(world.kubelet.prepared()).toEqual([]));
  }),
);

test.concurrent(
  'sends DELETE to such a pod too where the shrink was never stored',
  withOwnZonegate({ combined: true }, async (world) => {
    world.kubelet.marksVolumes = true;
    await world.deploy(zone(A, { replicas: 2, claims: true }));
    const answerAgain = world.kubelet.answer(TOP, { method: 'DELETE', status: 503 });
    await vetoShrinks(world, A);
    await scaleOnce(world, A, 1);
    await eventually(() => expect(callsOf(world, 'DELETE')).toContain(TOP));
    await world.worker.kill();
    const { uid } = world.kubelet.pod(TOP);
    await world.remove(`pod/${TOP}`);
    await eventually(() => expect(world.kubelet.pod(TOP).uid).not.toBe(uid));
    await world.settled();
    expect(world.kubelet.prepared()).toEqual([TOP]);

    answerAgain();
    await world.worker.start();
    await eventually(() => expect(world.kubelet.prepared()).toEqual([]));
  }),
);

test.concurrent(
  'reactivates an ordinal that was retired with a delay when it comes back, with no sweep',
  withZonegate(async (world) => {
    await world.deploy(
      replicaTemplate('ingester', 2),
      zone(A, { replicas: 2, annotations: mirroring('1s') }),
    );
    await setTemplate(world, 1);
    expect(await resultOf(world, A)).toMatchObject({ kind: 'done' });
    await setTemplate(world, 2);
    await eventually(() => {
      const { uid } = world.kubelet.pod(TOP);
      const call = { uid, method: 'DELETE', path: PARTITION, status: 200 };
      expect(world.kubelet.calls).toContainEqual(expect.objectContaining(call));
    });
    expect(retiring(world)).toEqual([]);
  }),
);

test.concurrent(
  'takes back a Pending pod on a volume that was left in good order, until a pod has run on it',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { replicas: 2, claims: true }));
    const claimedAtMs = Date.now();
    await shrinkToOne(world);
    // Creation times are cut to the second, and the claim must be seen to be older than the pod.
    await eventually(() => expect(Date.now() - claimedAtMs).toBeGreaterThan(2000));

    for (let round = 0; round < 2; round++) {
      const letStart = world.kubelet.keepPending(TOP);
      await scaleOnce(world, A, 2);
      await expectNotReady(world, TOP);
      expect(await scaleTo(world, A, 1)).toMatchObject({ status: 200 });
      await world.settled();
      letStart();
    }
    expect(callsOf(world, 'POST')).toEqual([TOP]);

    await scaleOnce(world, A, 2);
    await world.settled();
    await eventually(() => expect(callsOf(world, 'DELETE')).toEqual([TOP]));
    world.kubelet.keepPending(TOP);
    await world.remove(`pod/${TOP}`);
    await eventually(() => expect(world.kubelet.pod(TOP).nodeName).toBeUndefined());
    await annotate(world, A, { 'zonegate.io/prepare-timeout': '3s' });
    await expectShrinkRefused(world, A, 1, /ingester-zone-a-1.*volume/);
  }),
);

test.concurrent(
  'takes back a pod on a volume that it saw created, and on which no pod ever ran',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { replicas: 1, claims: true }));
    await groupKnown(world);
    world.kubelet.keepPulling(TOP);
    await scaleOnce(world, A, 2);
    await eventually(async () => {
      const claim = await world.get(`persistentvolumeclaims/data-${TOP}`);
      expect(claim.status.phase).toBe('Bound');
      expect(Date.now() - Date.parse(claim.metadata.creationTimestamp)).toBeGreaterThan(3000);
      const { annotations } = (await world.get(`sts/${A}`)).metadata;
      expect(annotations).toHaveProperty(['zonegate.io/volumes']);
      expect((await groupStatus(world)).zones).toMatchObject([{ replicas: 2 }]);
    });
    const { uid } = world.kubelet.pod(TOP);
    await world.remove(`pod/${TOP}`);
    await eventually(() => expect(world.kubelet.pod(TOP).uid).not.toBe(uid));

    expect(await scaleTo(world, A, 1)).toMatchObject({ status: 200 });
    expect(world.kubelet.calls).toEqual([]);
  }),
);

test.concurrent(
  'minds the volume of a missing pod, though a pod outside the range makes up the count',
  withZonegate(async (world) => {
    const annotations = { 'zonegate.io/prepare-timeout': '3s' };
    const spec = { podManagementPolicy: 'OrderedReady' };
    await world.deploy(zone(A, { replicas: 3, claims: true, spec, annotations }));
    await groupKnown(world);
    // While its first pod is unready, the controller neither removes a pod nor creates one.
    await breakPods(world, `${A}-0`);
    await eventually(async () => expect((await world.get(A)).status.readyReplicas).toBe(2));
    await breakGlass(world, A);
    await expectShrinks(world, A, 2);
    await annotate(world, A, { 'zonegate.io/bypass-until': null });
    await world.remove(`pod/${TOP}`);
    await eventually(() => {
      expect(world.kubelet.pods().map(({ name }) => name)).toEqual([`${A}-0`, `${A}-2`]);
    });

    await expectShrinkRefused(world, A, 1, /ingester-zone-a-1/);
  }),
);

test.concurrent(
  'lets a pod that cannot be undone hold only itself, and asks it again',
  withZonegate(async (world) => {
    const annotations = { 'zonegate.io/prepare-timeout': '3s' };
    await world.deploy(threeZones({ replicas: 2, a: { annotations } }), budget());
    const endFault = world.kubelet.answer(TOP, { path: PREPARE_PATH, status: 500 });
    await expectShrinkRefused(world, A, 1, /could not be prepared/);
    const marks = async () =>
      Object.keys(await annotationsOf(world, TOP)).filter((key) =>
        [PREPARATION, UNDO_PENDING].includes(key),
      );
    const expectPending = (count: number) =>
      eventually(async () => {
        const labels = { namespace: world.namespace };
        expect((await valueOf(world.worker, 'zonegate_undo_pending_pods', labels)) ?? 0).toBe(
          count,
        );
      });

    await eventually(async () => {
      expect(await marks()).toEqual([UNDO_PENDING]);
      expect((await groupStatus(world)).permits).toEqual([]);
    });
    await expectEvent(world, A, 'UndoFailed', /ingester-zone-a-1/);
    await expectPending(1);
    expect((await world.cli('status')).stdout).toContain(TOP);
    await expectEvicted(world, `${B}-0`);
    await expectShrinks(world, C, 1);

    endFault();
    await eventually(async () => expect(await marks()).toEqual([]), PATIENCE);
    const last = world.kubelet.calls.findLast(({ pod }) => pod === TOP);
    expect(last).toMatchObject({ method: 'DELETE', status: 204 });
    await expectPending(0);
    await expectNothingPrepared(world);
  }),
);

test.concurrent(
  'keeps a cooldown when last-downscale or its StatefulSet is deleted, but obeys an edited time',
  withZonegate(async (world) => {
    const options = { cooldown: '12h', claims: true };
    await world.deploy(threeZones({ ...options, replicas: 2, b: { leader: A } }));
    await shrinkToOne(world);
    await expectWaiting(world, { zone: B, cause: 'cooldown' });
    const lastDownscale = await lastDownscaleOf(world, A);
    const expectRestored = () =>
      eventually(async () => expect(await lastDownscaleOf(world, A)).toBe(lastDownscale));

    await orphan(world, A);
    await expectShrinkRefused(world, C, 1, /ingester-zone-a/);
    const larger = zone(A, { ...options, replicas: 1 });
    larger.spec.volumeClaimTemplates[0].spec.resources.requests.storage = '2Gi';
    await world.apply(larger);
    await expectRestored();

    await annotate(world, A, { [LAST_DOWNSCALE]: null });
    await expectShrinkRefused(world, C, 1, /cooldown/);
    await expectRestored();
    await expectOnlyRemoved(world, [TOP]);

    await annotate(world, A, { [LAST_DOWNSCALE]: '2020-01-01T00:00:00Z' });
    await expectCount(world, B, 1);
  }),
);

test.concurrent(
  'counts a zone whose StatefulSet is orphaned for as long as it has pods',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 2 }), budget());
    await groupKnown(world);
    await breakPods(world, TOP);
    await orphan(world, A);

    await expectRefused(world, `${B}-0`, /ingester-zone-a/);
    await expectShrinkRefused(world, B, 1, /ingester-zone-a/);
    await release(world, NEW_IMAGE, [B, C]);
    await expectWaiting(world, { cause: 'zone-disrupted', reason: expect.stringContaining(A) });
    await expectOnlyRemoved(world, []);

    await world.remove(`pod/${TOP}`);
    await world.remove(`pod/${A}-0`);
    await expectRolledOut(world, NEW_IMAGE, [B, C]);
  }),
);

test.concurrent.each([
  ['another group', 'store'],
  ['no group', null],
])(
  'forgets a zone at once, with its pods, when it moves to %s',
  withZonegate(async (world, _: string, group: string | null) => {
    await world.deploy(threeZones({ replicas: 1 }));
    await groupKnown(world);
    await breakPods(world, `${A}-0`);
    await expectShrinkRefused(world, B, 0, /ingester-zone-a/);
    await world.patch(A, { metadata: { labels: { 'rollout-group': group } } });
    expect(await scaleTo(world, B, 0)).toMatchObject({ status: 200 });
  }),
);

test.concurrent(
  'holds a group whose stored permits or memory cannot be read, and no other',
  withZonegate(async (world) => {
    const data = { 'permits.ingester': '{"downscales":[{"zo', 'memory.store': '[1' };
    await world.deploy(
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'zonegate-state' }, data },
      threeZones({ replicas: 1 }),
      budget(),
      ['store', 'cache'].map((name) => zone(name, { replicas: 1 })),
    );
    await expectShrinks(world, 'cache', 0);
    await expectShrinkRefused(world, A, 0, /permits\.ingester/);
    await expectRefused(world, `${B}-0`, /permits\.ingester/);
    await expectShrinkRefused(world, 'store', 0, /memory\.store/);

    await world.patch('configmaps/zonegate-state', { data: { 'permits.ingester': null } });
    await expectShrinks(world, A, 0);
  }),
);

test.concurrent(
  'takes a pod whose preparation record cannot be read for down, and does not evict it',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 2 }), budget());
    await annotate(world, `pod/${TOP}`, { [PREPARATION]: '{"owner":' });
    await expectRefused(world, `${B}-0`, /ingester-zone-a-1/);
    await expectShrinkRefused(world, B, 1, /ingester-zone-a-1/);
    await expectRefused(world, TOP, /zonegate\.io\/preparation/);
    await eventually(async () => {
      const { problems } = await groupStatus(world);
      expect(problems).toMatchObject([{ message: expect.stringContaining(TOP) }]);
    });

    await annotate(world, `pod/${TOP}`, { [PREPARATION]: null });
    await expectEvicted(world, `${B}-0`);
  }),
);

test.concurrent(
  'knows of a break-glass shrink and an unclean exit after Temporal has come back empty',
  withOwnZonegate({ temporal: 'own', combined: true }, async (world) => {
    const stores = threeZones({ name: 'store', replicas: 1 });
    await world.deploy(threeZones({ replicas: 2, cooldown: '12h' }), stores);
    await groupKnown(world);
    world.kubelet.exitWith('store-zone-a-0', 137);
    await expectShrinks(world, 'store-zone-a', 0);
    await resultOf(world, 'store-zone-a');
    await eventually(async () => expect((await groupStatus(world, 'store')).permits).toEqual([]));
    await world.temporalServer.wipe();

    await breakGlass(world, A);
    expect(await scaleOnce(world, A, 1)).toMatchObject({ status: 200 });
    await annotate(world, A, { 'zonegate.io/bypass-until': null });

    await world.temporalServer.start();
    await expectShrinkRefused(world, B, 1, /12h cooldown/);
    await eventually(async () => expect(await lastDownscaleOf(world, A)).toBeDefined());
    await expectShrinkRefused(world, 'store-zone-b', 0, /store-zone-a-0/);
    await expectOutcomes(world, 'downscale', []);
  }),
);
