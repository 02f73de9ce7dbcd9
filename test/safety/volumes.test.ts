import { expect, test } from '@jest/globals';
import { expectEvicted } from '../drains/steps.ts';
import { valueOf } from '../monitoring/scrape.ts';
import { breakPods } from '../rotation/steps.ts';
import {
  A,
  B,
  C,
  callsOf,
  expectEvent,
  expectNothingPrepared,
  groupKnown,
  groupStatus,
  scaleOnce,
  scaleTo,
  vetoShrinks,
} from '../support/gate.ts';
import {
  budget,
  consistently,
  eventually,
  PREPARE_PATH,
  sharedZonegate,
  threeZones,
  withOwnZonegate,
  zone,
} from '../support/index.ts';
import {
  annotate,
  annotationsOf,
  breakGlass,
  deployMirror,
  expectNotReady,
  expectShrinkRefused,
  expectShrinks,
  PARTITION,
  resultOf,
  retiring,
  setTemplate,
  shrinkUnwatched,
  shrinkToOne,
} from './steps.ts';

const withZonegate = sharedZonegate({ workerFlags: ['--sweep-interval=1h'], spareNamespaces: 1 });

const TOP = `${A}-1`;
const PREPARATION = 'zonegate.io/preparation';
const UNDO_PENDING = 'zonegate.io/undo-pending';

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
    await deployMirror(world, '1s');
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
    await eventually(async () => expect(await marks()).toEqual([]));
    const last = world.kubelet.calls.findLast(({ pod }) => pod === TOP);
    expect(last).toMatchObject({ method: 'DELETE', status: 204 });
    await expectPending(0);
    await expectNothingPrepared(world);
  }),
);
