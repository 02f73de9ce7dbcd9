import { expect, test } from '@jest/globals';
import { pathOf, WORKLOAD_RESOURCES } from '../../kube/resources.ts';
import { expectEvicted, expectRefused } from '../drains/steps.ts';
import { breakPods, expectRolledOut, NEW_IMAGE, release } from '../rotation/steps.ts';
import {
  A,
  B,
  C,
  expectOutcomes,
  groupKnown,
  groupStatus,
  lastDownscaleOf,
  scaleOnce,
  scaleTo,
} from '../support/gate.ts';
import {
  budget,
  eventually,
  sharedZonegate,
  threeZones,
  withOwnZonegate,
  type World,
  zone,
} from '../support/index.ts';
import {
  annotate,
  breakGlass,
  expectCount,
  expectOnlyRemoved,
  expectShrinkRefused,
  expectShrinks,
  expectWaiting,
  resultOf,
  shrinkToOne,
} from './steps.ts';

const withZonegate = sharedZonegate({ workerFlags: ['--sweep-interval=1h'], spareNamespaces: 1 });

const TOP = `${A}-1`;
const LAST_DOWNSCALE = 'grafana.com/last-downscale';
const PREPARATION = 'zonegate.io/preparation';

/** As `kubectl delete --cascade=orphan`. */
async function orphan(world: World, name: string): Promise<void> {
  const path = pathOf(WORKLOAD_RESOURCES.StatefulSet, world.namespace, name);
  await world.kube.remove(path, { propagationPolicy: 'Orphan' });
  await eventually(() => expect(world.get(name)).rejects.toMatchObject({ status: 404 }));
}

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
