import { expect, test } from '@jest/globals';
import { refereed } from '../rotation/referee.ts';
import {
  breakPods,
  expectReplaced,
  expectRolledOut,
  mark,
  NEW_IMAGE,
  release,
  ZONES,
} from '../rotation/steps.ts';
import { A, B, C, expectEvent, groupHandle, groupStatus } from '../support/gate.ts';
import { budget, eventually, sharedZonegate, threeZones } from '../support/index.ts';
import { expectEvicted, expectRefused } from './steps.ts';

const withZonegate = sharedZonegate({ spareNamespaces: 0 });

// First, because it spends a minute waiting for a permit to lapse.
test.concurrent(
  'lets another zone go although a drain keeps retrying behind a native budget',
  withZonegate(
    refereed({}, async (world, referee) => {
      const native = {
        apiVersion: 'policy/v1',
        kind: 'PodDisruptionBudget',
        metadata: { name: 'native' },
        spec: { maxUnavailable: 0, selector: { matchLabels: { name: A } } },
      };
      await world.deploy(threeZones({ replicas: 1 }), budget(), native);
      await expectRefused(world, `${A}-0`, /would violate the pod's disruption budget/);
      await expectRefused(world, `${B}-0`, new RegExp(`removal of ${A}-0 was just allowed`));

      const refusals = new Set<string>();
      await eventually(
        async () => {
          refusals.add((await world.evict(`${A}-0`)).message);
          expect(await world.evict(`${B}-0`)).toMatchObject({ status: 201 });
        },
        { intervalMs: 2000 },
      );
      expect([...refusals]).toContainEqual(expect.stringContaining('other zones go first'));
      expect(await referee.taken()).toEqual([`${B}-0`]);
    }),
  ),
);

test.concurrent(
  'keeps one budget while kubectl drains three zones during a rollout with marks',
  withZonegate(
    refereed({ perZone: 2 }, async (world) => {
      const annotations = { 'rollout-max-unavailable': '50' };
      const zones = threeZones({ replicas: 4, annotations });
      await world.deploy(zones, budget('ingester', { maxUnavailable: 2 }));
      const nodes = ZONES.map((zone) => world.kubelet.pod(`${zone}-3`).nodeName!);
      const start = world.kubelet.keepPending({ image: NEW_IMAGE });
      await mark(world, `${A}-2`);
      await release(world);
      await eventually(() => expect(world.kubelet.pods({ image: NEW_IMAGE })).toHaveLength(2));

      const drains = Promise.all(nodes.map((node) => world.kubectl('drain', node)));
      await eventually(async () => {
        const refusals = (await world.events()).filter(
          ({ reason }) => reason === 'EvictionRefused',
        );
        expect(new Set(refusals.map(({ name }) => name))).toEqual(new Set(ZONES));
      });
      world.kubelet.startDelayMs = 500;
      start();

      const drained = { code: 0, stderr: expect.stringContaining('Cannot evict pod') };
      expect(await drains).toMatchObject([drained, drained, drained]);
      await expectRolledOut(world);
      expect(world.kubelet.pods().filter((pod) => nodes.includes(pod.nodeName!))).toEqual([]);
    }),
  ),
);

test.concurrent(
  'counts a pod that is unready or terminating once, and a dry run not at all',
  withZonegate(
    refereed({}, async (world, referee) => {
      await world.deploy(threeZones({ replicas: 2 }), budget());
      await eventually(async () => {
        expect(await world.evict(`${B}-0`, { dryRun: ['All'] })).toMatchObject({ status: 201 });
      });
      const meantForAnother = { preconditions: { uid: 'an-earlier-pod' } };
      expect((await world.evict(`${C}-0`, meantForAnother)).status).toBe(409);
      expect((await groupStatus(world)).permits).toEqual([]);

      await breakPods(world, `${A}-0`);
      world.kubelet.keepTerminating(`${A}-0`);
      await expectRefused(
        world,
        `${A}-1`,
        new RegExp(`allows 1 pod down in ${A}, taken by ${A}-0`),
      );
      await expectEvicted(world, `${A}-0`);
      await expectEvicted(world, `${A}-0`);
      await expectRefused(world, `${B}-0`, new RegExp(`${A}-0 is terminating`));
      expect((await world.evict('no-such-pod')).status).toBe(404);
      expect(await referee.taken()).toEqual([`${A}-0`]);
    }),
  ),
);

test.concurrent(
  'stops evictions but not rollouts with a budget of 0, and both with a pause',
  withZonegate(
    refereed({}, async (world) => {
      await world.deploy(threeZones({ replicas: 1 }), budget('ingester', { maxUnavailable: 0 }));
      await expectRefused(world, `${A}-0`, /budget ingester allows no evictions/);
      await release(world);
      await expectRolledOut(world);

      await groupHandle(world).signal('pause', 'incident 7');
      await expectRefused(world, `${A}-0`, /is paused/);
      await world.apply(budget());
      await expectRefused(world, `${A}-0`, /is paused until it is resumed \("incident 7"\)/);
      await groupHandle(world).signal('resume');
      await expectEvicted(world, `${A}-0`);
    }),
  ),
);

test.concurrent(
  'allows one zone for each partition, with a missing peer down and a delay after each',
  withZonegate(
    refereed({ byPartition: true }, async (world) => {
      const podNamePartitionRegex = '[a-z-]+-zone-[a-z]-([0-9]+)';
      const zones = threeZones({ replicas: 2, a: { replicas: 3 } });
      await world.deploy(zones, budget('ingester', { podNamePartitionRegex }));
      const start = world.kubelet.keepPending(/./);
      await expectRefused(world, `${A}-2`, new RegExp(`partition 2: ${B} has no such pod`));
      await expectEvicted(world, `${A}-0`);
      await expectEvicted(world, `${B}-1`);
      await expectRefused(world, `${C}-0`, new RegExp(`partition 0: ${A}-0 is down`));

      const delayed = (crossZoneEvictionDelay: string) =>
        world.apply(budget('ingester', { podNamePartitionRegex, crossZoneEvictionDelay }));
      await delayed('1h');
      start();
      await expectReplaced(world, [`${A}-0`, `${B}-1`]);
      await expectRefused(world, `${C}-0`, new RegExp(`${A}-0 is in its cross-zone delay`));
      await delayed('2s');
      await expectEvicted(world, `${C}-0`);
    }),
  ),
);

test.concurrent(
  'holds a budget over StatefulSets with no group, and refuses once it spans groups',
  withZonegate(
    refereed({}, async (world) => {
      const labels = { app: 'store' };
      const zones = threeZones({ replicas: 1, group: null, labels, podLabels: labels });
      await world.deploy(zones, budget('store', { selector: { matchLabels: labels } }));
      const start = world.kubelet.keepPending(/./);
      await expectEvicted(world, `${A}-0`);
      await expectRefused(world, `${B}-0`, /only one zone may be disrupted/);
      expect((await groupStatus(world, 'zpdb/store')).zones).toHaveLength(3);
      start();
      await expectReplaced(world, [`${A}-0`]);

      await world.patch(C, { metadata: { labels: { 'rollout-group': 'other' } } });
      await expectRefused(world, `${B}-0`, /budget store spans several groups/);
      await expectRefused(world, `${C}-0`, /budget store spans several groups/);
      await expectEvent(world, B, 'InvalidBudget', /spans several groups/);

      await world.apply(budget('second', { selector: { matchLabels: labels } }));
      await expectRefused(world, `${B}-0`, /budgets second and store all select it/);
    }),
  ),
);

test.concurrent(
  'has the webhook refuse the budgets that CEL cannot judge',
  withZonegate(async (world) => {
    const apply = (spec: object) => world.apply(budget('ingester', spec));
    await expect(apply({ podNamePartitionRegex: '(.+)-([0-9]+)' })).rejects.toMatchObject({
      status: 400,
      message: expect.stringContaining('has 2 groups; choose one with spec.podNameRegexGroup'),
    });
    await apply({ podNamePartitionRegex: '(.+)-([0-9]+)', podNameRegexGroup: 2 });
    await expect(apply({ podNameRegexGroup: 3 })).rejects.toThrow(/podNameRegexGroup is 3/);
  }),
);
