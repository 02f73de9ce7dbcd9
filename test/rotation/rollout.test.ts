import { expect, test } from '@jest/globals';
import { A, B, C, expectEvent, groupHandle, groupKnown, groupStatus } from '../support/gate.ts';
import { eventually, IMAGE, sharedZonegate, threeZones } from '../support/index.ts';
import { refereed } from './referee.ts';
import {
  breakPods,
  expectIdle,
  expectReplaced,
  expectRolledOut,
  expectWait,
  mark,
  NEW_IMAGE,
  podsOf,
  release,
  rotationOf,
  ZONES,
} from './steps.ts';

// With no resync, all that happens here is prompted by a watch.
const withZonegate = sharedZonegate({
  spareNamespaces: 0,
  workerFlags: [
    '--resync-interval=24h',
    '--rotate-marker=example.com/cycle=now',
    '--rotate-cordoned',
    '--rotate-taint=karpenter.sh/disrupted',
  ],
});

test.concurrent(
  'rolls pods that have no name label zone by zone, in a sliding window, and advances the revision',
  withZonegate(
    refereed({ perZone: 2 }, async (world, referee) => {
      const annotations = { 'rollout-max-unavailable': '50%' };
      const zones = threeZones({ replicas: 2, annotations, a: { replicas: 4 } });
      for (const { metadata, spec } of zones) {
        spec.selector.matchLabels = spec.template.metadata.labels = { part: metadata.name };
      }
      await world.deploy(zones);
      const start = world.kubelet.keepPending(`${A}-0`);
      await release(world);

      // One slow pod takes up one place, and the rest of its zone passes through the other.
      await expectWait(world, 'zone-disrupted', new RegExp(`\\(${A}-0 is not ready\\)`));
      expect((await referee.taken()).toSorted()).toEqual(podsOf([A], 4));
      const { doing } = await rotationOf(world).query<any>('status');
      expect(doing).toMatch(/^Waiting: .*only one zone may be disrupted at a time; 4 pods to go$/);

      start();
      await expectRolledOut(world);
      expect((await referee.taken()).slice(4)).toEqual(podsOf([B, C], 2));
      expect(await rotationOf(world).result()).toEqual({ kind: 'done', replaced: 8 });
      await eventually(async () => {
        for (const { status } of await world.list('statefulset')) {
          expect(status.currentRevision).toBe(status.updateRevision);
        }
      });
    }),
  ),
);

test.concurrent(
  'touches no other zone while a pod is terminating, and rolls back what it has done',
  withZonegate(
    refereed({}, async (world, referee) => {
      await world.deploy(threeZones({ replicas: 1 }));
      const letGo = world.kubelet.keepTerminating(`${B}-0`);
      await release(world);
      await expectWait(world, 'zone-disrupted', new RegExp(`${B}-0 is terminating`));
      await release(world, IMAGE);
      expect(await referee.taken()).toEqual([`${A}-0`, `${B}-0`]);

      letGo();
      await expectRolledOut(world, IMAGE);
      await expectIdle(world);
      expect((await referee.taken()).filter((pod) => pod !== `${B}-0`)).toEqual([
        `${A}-0`,
        `${A}-0`,
      ]);
    }),
  ),
);

test.concurrent(
  'brings the fix to a bad release that has pods down in two zones',
  withZonegate(
    refereed({}, async (world, referee) => {
      await world.deploy(threeZones({ replicas: 2 }));
      world.kubelet.keepCrashing({ image: 'ingester:bad' });
      await release(world, 'ingester:bad');
      await eventually(() => world.kubelet.pod({ image: 'ingester:bad' }));
      referee.excuse(`${B}-1`);
      await world.remove(`pod/${B}-1`);
      await eventually(() => expect(world.kubelet.pods({ image: 'ingester:bad' })).toHaveLength(2));

      await release(world);
      await expectRolledOut(world);
      const replaced = (await referee.judge()).slice(2, 4);
      expect(replaced).toMatchObject([
        { pod: `${A}-0`, wasUp: false },
        { pod: `${B}-1`, wasUp: false },
      ]);
    }),
  ),
);

test.concurrent(
  'leaves a paused workload alone, and counts minReadySeconds in the others',
  withZonegate(
    refereed({ minReadyMs: 2000 }, async (world, referee) => {
      const a = { annotations: { 'grafana.com/rollout-paused': 'true' } };
      await world.deploy(threeZones({ replicas: 1, spec: { minReadySeconds: 2 }, a }));
      // A zone whose pod is not available yet would go first.
      await groupKnown(world);
      await release(world);
      await expectRolledOut(world, NEW_IMAGE, [B, C]);
      await expectIdle(world);
      expect(await referee.taken()).toEqual([`${B}-0`, `${C}-0`]);
      const { status } = await world.get(A);
      expect(status.currentRevision).not.toBe(status.updateRevision);
    }),
  ),
);

test.concurrent(
  'stops at a pause, and then copes with a new revision, a scale and a deletion',
  withZonegate(
    refereed({}, async (world, referee) => {
      await world.deploy(threeZones({ replicas: 2, prepare: false }));
      const start = world.kubelet.keepPending(`${A}-0`);
      await release(world);
      await eventually(() => world.kubelet.pod({ image: NEW_IMAGE }));
      await groupHandle(world).signal('pause', 'incident 7');
      start();
      await world.settled();
      await expectWait(world, 'pause', /incident 7/);
      expect(await referee.taken()).toEqual([`${A}-0`]);

      await release(world, 'ingester:3');
      await world.patch(B, { spec: { replicas: 3 } });
      await world.remove(C);
      await eventually(() => expect(world.kubelet.pods(new RegExp(C))).toEqual([]));
      const before = (await referee.taken()).length;
      await groupHandle(world).signal('resume');
      await expectRolledOut(world, 'ingester:3');
      expect((await referee.taken()).slice(before)).toEqual(podsOf([A, B], 2));
    }),
  ),
);

test.concurrent(
  'replaces only marked pods, once, also in a RollingUpdate member',
  withZonegate(
    refereed({}, async (world) => {
      await world.deploy(threeZones({ replicas: 2, c: { strategy: 'RollingUpdate' } }));
      const label = (pod: string, labels: object) =>
        world.patch(`pod/${pod}`, { metadata: { labels } });
      await label(`${A}-0`, { 'zonegate.io/rotate': 'false' });
      await label(`${B}-0`, { 'example.com/cycle': 'later' });
      await label(`${A}-1`, { 'zonegate.io/rotate': 'true' });
      await label(`${B}-1`, { 'example.com/cycle': 'now' });
      await mark(world, `${C}-0`);

      await expectReplaced(world, [`${A}-1`, `${B}-1`, `${C}-0`]);
      await expectIdle(world);
      await expectReplaced(world, [`${A}-1`, `${B}-1`, `${C}-0`]);
      await expectEvent(world, B, 'Rotating', new RegExp(`${B}-1: marked with example.com/cycle`));
      await expectEvent(world, A, 'NodeStillSchedulable', new RegExp(`${A}-1`));
      await expectEvent(world, C, 'NotRotated', new RegExp(`${C} .* uses RollingUpdate`));
    }),
  ),
);

test.concurrent(
  'moves pods off cordoned and tainted nodes, and reports one that lands there again',
  withZonegate(
    refereed({}, async (world) => {
      const key = 'karpenter.sh/disrupted';
      const c = { podSpec: { tolerations: [{ key, operator: 'Exists' }] } };
      await world.deploy(threeZones({ replicas: 1, c }));
      const [cordoned, tainted] = [A, B].map((zone) => world.kubelet.pod(`${zone}-0`).nodeName);
      await world.patch(`node/${cordoned}`, { spec: { unschedulable: true } });
      for (const node of [tainted, ...world.kubelet.nodeNames('zone-c')]) {
        await world.patch(`node/${node}`, { spec: { taints: [{ key, effect: 'NoSchedule' }] } });
      }

      await expectEvent(
        world,
        C,
        'NotRotated',
        new RegExp(`replacement ${C}-0 is again on a node`),
      );
      await expectIdle(world);
      await expectReplaced(world, podsOf(ZONES, 1));
      expect(world.kubelet.pod(`${A}-0`).nodeName).not.toBe(cordoned);
      expect(world.kubelet.pod(`${B}-0`).nodeName).not.toBe(tainted);
      expect((await groupStatus(world)).problems).toMatchObject([{ zone: C }]);
    }),
  ),
);

test.concurrent(
  'counts a RollingUpdate member for health',
  withZonegate(
    refereed({}, async (world) => {
      await world.deploy(threeZones({ replicas: 1, c: { strategy: 'RollingUpdate' } }));
      const endFault = await breakPods(world, `${C}-0`);
      await mark(world, `${A}-0`);
      await expectWait(world, 'zone-disrupted', new RegExp(`${C}-0 is not ready`));
      endFault();
      await expectReplaced(world, [`${A}-0`]);
    }),
  ),
);
