import { expect, test } from '@jest/globals';
import {
  A,
  B,
  C,
  expectNothingPrepared,
  expectOutcomes,
  groupHandle,
  groupStatus,
  scaleOnce,
  scaleTo,
} from '../support/gate.ts';
import { autoscaler, consistently, eventually, sharedZonegate } from '../support/index.ts';
import {
  chartZones,
  countsOf,
  deployGroup,
  expectSettled,
  expectStatus,
  ingesters,
  removedPods,
  setSpec,
  withCondition,
  ZONE_GROUP,
  zoneGroup,
} from './steps.ts';

const withZonegate = sharedZonegate({ spareNamespaces: 0 });

const expectPrepared = (world: any, pods: string[]) =>
  eventually(() => expect(world.kubelet.prepared().sort()).toEqual(pods));

test.concurrent(
  'guards a chart from the moment that its ZoneGroup exists, and its cooldown outlives that',
  withZonegate(async (world) => {
    await world.deploy(chartZones({ replicas: 2 }));
    await world.apply(zoneGroup({ preset: 'mimir-ingester' }));
    expect(await scaleTo(world, A, 1)).toMatchObject({ status: 200 });
    await expectOutcomes(world, 'downscale', ['done']);
    expect(world.kubelet.removals).toMatchObject([{ pod: `${A}-1`, prepared: true }]);
    const refused = { status: 403, message: expect.stringMatching(/12h/) };
    expect(await scaleTo(world, B, 1)).toMatchObject(refused);
    await expectStatus(world, { phase: 'Settled', available: '5/5' });

    const mend = world.kubelet.keepUnready(`${B}-0`);
    expect(await world.evict(`${B}-0`)).toMatchObject({ status: 201 });
    expect(await world.evict(`${C}-0`)).toMatchObject({ status: 429 });
    mend();
    await expectSettled(world);

    await world.remove(ZONE_GROUP);
    expect(await scaleTo(world, B, 1)).toMatchObject(refused);
    await eventually(async () => expect((await groupStatus(world)).zoneGroup).toBeUndefined());
    expect(await scaleTo(world, B, 1)).toMatchObject(refused);
    expect(await countsOf(world)).toEqual([1, 2, 2]);
  }),
);

test.concurrent(
  'grows all zones at once, shrinks them in turn by maxStep, and is not Settled before',
  withZonegate(async (world) => {
    const spec = { replicas: 1, downscale: { maxStep: 2 } };
    await deployGroup(world, chartZones({ replicas: 1 }), ingesters(spec));
    const start = world.kubelet.keepUnready(/-3$/);
    expect(await world.scale('zonegroup/ingester', 4)).toMatchObject({ code: 0 });
    await expectStatus(world, { replicas: 4, available: '9/12' });
    start();
    await expectSettled(world);

    await setSpec(world, { replicas: 1 });
    const waited = await world.kubectl(
      'wait',
      'zg/ingester',
      '--for=condition=Settled',
      '--timeout=4m',
    );
    expect(waited).toMatchObject({ code: 0 });
    expect(await countsOf(world)).toEqual([1, 1, 1]);
    const zones = removedPods(world).map((pod) => pod.at(-3));
    expect(zones.join('')).toBe('aabbccabc');
    expect(world.kubelet.removals.filter(({ prepared }) => !prepared)).toEqual([]);
    const { stdout } = await world.kubectl('get', 'zg');
    expect(stdout).toMatch(/^ingester +1 +3\/3 +\w+ +Settled /m);

    const { resourceVersion } = (await world.get(ZONE_GROUP)).metadata;
    await consistently(async () => {
      expect((await world.get(ZONE_GROUP)).metadata).toMatchObject({ resourceVersion });
    }, 1500);
  }),
);

test.concurrent(
  'follows a changed mind, in a cooldown and while pods are being prepared',
  withZonegate(async (world) => {
    const spec = { replicas: 3, downscale: { cooldown: '1h' } };
    await deployGroup(world, chartZones(), ingesters(spec));
    const answer = world.kubelet.answer(`${A}-1`, { method: 'POST', status: 503 });
    await setSpec(world, { replicas: 1 });
    await expectPrepared(world, [`${A}-2`]);
    await setSpec(world, { replicas: 2 });
    await expectStatus(world, { phase: 'Waiting', wait: expect.stringMatching(/1h/) });
    answer();
    expect(await countsOf(world)).toEqual([2, 3, 3]);

    await setSpec(world, { replicas: 3 });
    await expectSettled(world);
    expect(await countsOf(world)).toEqual([3, 3, 3]);
    expect(removedPods(world)).toEqual([`${A}-2`]);
    await expectNothingPrepared(world);
  }),
);

test.concurrent(
  "is scaled by an HPA, and shows it the first zone's pods",
  withZonegate(async (world) => {
    const group = ingesters({ replicas: 2 });
    await deployGroup(world, chartZones({ replicas: 2 }), group);
    const { stdout } = await world.kubectl('get', 'zg/ingester', '--subresource=scale', '-ojson');
    expect(JSON.parse(stdout).status).toEqual({ replicas: 2, selector: `name=${A}` });
    await world.apply(autoscaler(group, 1, 1));
    await expectStatus(world, { phase: 'Settled', available: '3/3' });
    expect(world.kubelet.removals.map(({ prepared }) => prepared)).toEqual([true, true, true]);
  }),
);

test.concurrent(
  'lifts each pause only where it was set',
  withZonegate(async (world) => {
    await deployGroup(world, chartZones({ replicas: 2 }), ingesters({ replicas: 2 }));
    await setSpec(world, { replicas: 1, paused: { reason: 'disk swap' } });
    const bySpec = withCondition('Paused', 'True', 'Spec', /disk swap/);
    await expectStatus(world, { phase: 'Paused', ...bySpec });
    await groupHandle(world).signal('resume');
    expect(await scaleTo(world, B, 1)).toMatchObject({
      status: 403,
      message: expect.stringMatching(/spec\.paused.*disk swap/),
    });
    await groupHandle(world).signal('pause', 'audit');
    await setSpec(world, { paused: null });
    await expectStatus(world, withCondition('Paused', 'True', 'Signal', /audit/));
    const until = new Date(Date.now() + 3000).toISOString();
    await setSpec(world, { paused: { until } });
    expect(world.kubelet.calls).toEqual([]);

    await groupHandle(world).signal('resume');
    await expectStatus(world, { phase: 'Settled', available: '3/3' });
    expect(world.kubelet.calls[0].atMs).toBeGreaterThanOrEqual(Date.parse(until));
  }),
);

test.concurrent(
  'undoes the preparation, and changes no count, when its ZoneGroup is deleted',
  withZonegate(async (world) => {
    await deployGroup(world, chartZones(), ingesters({ replicas: 3 }));
    world.kubelet.answer(`${A}-1`, { method: 'POST', status: 503 });
    await setSpec(world, { replicas: 1 });
    await expectPrepared(world, [`${A}-2`]);
    await world.remove(ZONE_GROUP);
    await expectNothingPrepared(world);
    await eventually(async () => expect((await groupStatus(world)).running).toEqual([]));
    expect(await countsOf(world)).toEqual([3, 3, 3]);
  }),
);

test.concurrent(
  'cancels a shrink that is preparing, until the group is resumed',
  withZonegate(async (world) => {
    await deployGroup(world, chartZones(), ingesters({ replicas: 3 }));
    const answer = world.kubelet.answer(`${A}-1`, { method: 'POST', status: 503 });
    await setSpec(world, { replicas: 1 });
    await expectPrepared(world, [`${A}-2`]);
    await groupHandle(world).signal('cancel');
    await expectNothingPrepared(world);
    answer();
    await expectStatus(world, { phase: 'Waiting', wait: expect.stringMatching(/was cancelled/) });
    await consistently(async () => expect(await countsOf(world)).toEqual([3, 3, 3]), 1000);

    await groupHandle(world).signal('resume');
    await expectStatus(world, { phase: 'Settled', available: '3/3' });
  }),
);

test.concurrent(
  'cancels a shrink that waits out a delay, until another count is asked for',
  withZonegate(async (world) => {
    const url = 'http://pod:8080/ingester/prepare-instance-ring-downscale';
    const spec = { replicas: 3, downscale: { delay: { duration: '1h', url } } };
    await deployGroup(world, chartZones(), ingesters(spec));
    const expectRetiring = (count: number) =>
      eventually(() => {
        expect(world.kubelet.pods().filter(({ retiring }) => retiring)).toHaveLength(count);
      });
    await setSpec(world, { replicas: 2 });
    await expectRetiring(3);
    await groupHandle(world).signal('cancel');
    await expectRetiring(0);
    await setSpec(world, { replicas: 1 });
    await expectRetiring(6);
    await world.remove(ZONE_GROUP);
    await expectRetiring(0);
    expect(await countsOf(world)).toEqual([3, 3, 3]);
  }),
);

test.concurrent(
  "cancels a person's shrink, and turns their retry away",
  withZonegate(async (world) => {
    await deployGroup(world, chartZones(), ingesters());
    world.kubelet.answer(`${A}-1`, { method: 'POST', status: 503 });
    const asked = scaleTo(world, A, 1);
    await expectPrepared(world, [`${A}-2`]);
    await groupHandle(world).signal('cancel');
    expect(await asked).toMatchObject({ status: 403, message: expect.stringMatching(/cancelled/) });
    await expectNothingPrepared(world);
    expect(await countsOf(world)).toEqual([3, 3, 3]);
  }),
);

test.concurrent(
  'names the cause of each fault in a condition, and shrinks nothing meanwhile',
  withZonegate(async (world) => {
    const expectFault = (reason: string, text: RegExp) =>
      expectStatus(world, withCondition('Degraded', 'True', reason, text));
    await world.apply(zoneGroup({ preset: 'mimir-ingestor' }));
    await expectFault('NoWorkloads', /has the label rollout-group=ingester/);
    const zones = chartZones({ replicas: 2 });
    await world.deploy(zones);
    await expectFault('InvalidSetting', /unknown preset "mimir-ingestor"; the presets are mimir-/);
    await expectStatus(world, withCondition('Scalable', 'False', 'NoReplicas'));
    expect(await scaleOnce(world, A, 1)).toMatchObject({ status: 403 });

    const leader = 'grafana.com/rollout-downscale-leader';
    await world.patch(B, { metadata: { annotations: { [leader]: A } } });
    await setSpec(world, { preset: 'mimir-ingester', replicas: 1 });
    await expectFault('InvalidSetting', /zone-b has both .*leader and spec\.replicas/);
    expect(await countsOf(world)).toEqual([2, 2, 2]);

    await setSpec(world, { replicas: 2 });
    await world.patch(B, { metadata: { annotations: { [leader]: null } } });
    await world.patch(C, { spec: { updateStrategy: { type: 'RollingUpdate' } } });
    await expectStatus(world, {
      phase: 'Degraded',
      wait: expect.stringMatching(/zone-c.*OnDelete/),
    });
  }),
);

test.concurrent(
  "says so when an HPA scales a zone against the ZoneGroup's count",
  withZonegate(async (world) => {
    const zones = chartZones({ replicas: 1 });
    await world.deploy(zones, autoscaler(zones[1], 1, 5), ingesters({ replicas: 1 }));
    await expectStatus(world, withCondition('Degraded', 'True', 'CompetingWriter', /zone-b/));
  }),
);

test.concurrent(
  'refuses to evict the pods of a StatefulSet that was deleted without them',
  withZonegate(async (world) => {
    await deployGroup(world, chartZones({ replicas: 1 }), ingesters());
    await world.kubectl('delete', `sts/${B}`, '--cascade=orphan');
    const refused = { status: 429, message: expect.stringMatching(/ZoneGroup ingester/) };
    expect(await world.evict(`${B}-0`)).toMatchObject(refused);
    await world.patch(`pod/${B}-0`, { metadata: { labels: { 'rollout-group': null } } });
    expect(await world.evict(`${B}-0`)).toMatchObject(refused);
  }),
);
