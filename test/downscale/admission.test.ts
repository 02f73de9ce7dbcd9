import { expect, test } from '@jest/globals';
import {
  A,
  callsOf,
  B,
  expectEvent,
  expectNothingPrepared,
  expectOutcomes,
  groupStatus,
  lastDownscaleOf,
  responseOf,
  scaleTo,
  workflows,
} from '../support/gate.ts';
import {
  autoscaler,
  deployment,
  eventually,
  PREPARE_PATH,
  replicaSet,
  sharedZonegate,
  threeZones,
  zone,
} from '../support/index.ts';

const withZonegate = sharedZonegate({ matchConditions: false });

const removed = (world: any) =>
  world.kubelet.removals.map(({ pod, prepared }: any) => [pod, prepared]).sort();

test.concurrent(
  'prepares the leaving pods under kubectl scale, and records the time',
  withZonegate(async (world) => {
    await world.deploy(threeZones());
    expect(await world.scale(A, 1)).toMatchObject({ code: 0 });

    await expectOutcomes(world, 'downscale', ['done']);
    expect(removed(world)).toEqual([
      [`${A}-1`, true],
      [`${A}-2`, true],
    ]);
    expect(world.kubelet.calls.find(({ pod }) => pod === `${A}-2`)).toMatchObject({
      method: 'POST',
      path: PREPARE_PATH,
      // No such Service exists, and the pod is reached all the same.
      headers: {
        host: `${A}-2.${A}.${world.namespace}.svc.cluster.local:8080`,
        'x-cluster': world.namespace,
      },
    });
    expect(callsOf(world, 'DELETE')).toEqual([]);
    expect(await lastDownscaleOf(world, A)).toMatch(/^20\d\d-.*Z$/);
    await expectEvent(world, A, 'Prepared', /ingester-zone-a-1 and ingester-zone-a-2/);
    await expectEvent(world, A, 'Admitted', /from 3 to 1 by sandbox-admin/);
  }),
);

test.concurrent(
  'gates an update of the whole object, down to zero',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { replicas: 2 }));
    const patch = '{"spec":{"replicas":0}}';
    expect(await world.kubectl('patch', 'sts', A, '--patch', patch)).toMatchObject({ code: 0 });
    await eventually(() =>
      expect(removed(world)).toEqual([
        [`${A}-0`, true],
        [`${A}-1`, true],
      ]),
    );
  }),
);

test.concurrent(
  'gates a shrink to zero by /scale, where the count is left out',
  withZonegate(async (world) => {
    await world.deploy(zone('single', { replicas: 1, group: null }));
    expect(await scaleTo(world, 'single', 0)).toMatchObject({ status: 200 });
    await eventually(() => expect(removed(world)).toEqual([['single-0', true]]));
    expect(await groupStatus(world, 'statefulset/single')).toMatchObject({
      zones: [{ name: 'single' }],
    });
  }),
);

test.concurrent(
  'prepares the low ordinals that a moved start leaves out',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    const patch = '{"spec":{"ordinals":{"start":1}}}';
    expect(await world.kubectl('patch', 'sts', A, '--patch', patch)).toMatchObject({ code: 0 });
    await eventually(() => expect(removed(world)).toEqual([[`${A}-0`, true]]));
  }),
);

test.concurrent.each([
  ['deployment', deployment],
  ['replicaset', replicaSet],
])(
  'steers the controller of a %s to the pods that were prepared',
  withZonegate(async (world, kind: string, build: any) => {
    await world.deploy(build('querier', { replicas: 5 }));
    expect(await world.scale(`${kind}/querier`, 2)).toMatchObject({ code: 0 });

    await expectOutcomes(world, 'downscale', ['done']);
    expect(world.kubelet.removals.map(({ prepared }) => prepared)).toEqual([true, true, true]);
    expect(callsOf(world, 'POST')).toHaveLength(3);
    await expectNothingPrepared(world);
  }),
);

test.concurrent(
  'undoes a prepared pod of a Deployment that the controller spared',
  withZonegate(async (world) => {
    await world.deploy(deployment('querier', { replicas: 3 }));
    const endFault = world.kubelet.answer(/querier/, { method: 'POST', status: 503, lands: true });
    const scaling = world.scale('deployment/querier', 2);
    const [first] = await eventually(() => {
      expect(world.kubelet.prepared()).toHaveLength(1);
      return world.kubelet.prepared();
    });
    const victim = world.kubelet.pods().find(({ name }) => name !== first)!.name;
    const annotations = { 'controller.kubernetes.io/pod-deletion-cost': String(-(2 ** 31)) };
    await world.patch(`pod/${victim}`, { metadata: { annotations } });
    await eventually(() => expect(world.kubelet.prepared()).toContain(victim));
    // Both now have the same cost, and the controller takes an unready pod first.
    await world.kubelet.pod(victim).setReady(false);
    endFault();
    expect(await scaling).toMatchObject({ code: 0 });

    await expectOutcomes(world, 'downscale', ['done']);
    expect(removed(world)).toEqual([[victim, true]]);
    await expectNothingPrepared(world);
    const spared = await world.get(`pod/${first}`);
    expect(spared.metadata.annotations ?? {}).toEqual({});
  }),
);

test.concurrent(
  'takes the first spelling of the keys, in either place, as people type them',
  withZonegate(async (world) => {
    await world.deploy(
      zone(A, {
        prepare: false,
        labels: { 'grafana.com/prep-downscale-http-port': 'http' },
        annotations: {
          'grafana.com/prep-downscale': ' True ',
          'grafana.com/prep-downscale-http-path': `${PREPARE_PATH} `,
        },
      }),
    );
    expect(await scaleTo(world, A, 2)).toMatchObject({ status: 200 });
    expect(world.kubelet.calls).toMatchObject([{ pod: `${A}-2`, port: 8080, path: PREPARE_PATH }]);
  }),
);

test.concurrent(
  'lets the annotation win over a label that differs, and warns',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { labels: { 'grafana.com/prepare-downscale-http-port': '9999' } }));
    const { code, stderr } = await world.scale(A, 2);
    expect(code).toBe(0);
    expect(stderr).toMatch(/Warning: .*label "9999" and annotation "8080"; the annotation is used/);
  }),
);

test.concurrent(
  'finds a zone whose rollout-group is written as an annotation',
  withZonegate(async (world) => {
    const misplaced = { group: null, annotations: { 'rollout-group': 'ingester' } };
    await world.deploy(threeZones({ b: misplaced }));
    await world.kubelet.pod(`${B}-0`).setReady(false);
    expect(await scaleTo(world, A, 2)).toMatchObject({
      status: 403,
      message: expect.stringContaining(`${B}-0`),
    });
  }),
);

test.concurrent.each([
  ['grafana.com/prepare-downscale-http-port', '80@other.example'],
  ['grafana.com/prepare-downscale-http-path', 'http://other.example/x'],
  ['grafana.com/min-time-between-zones-downscale', 'soon'],
])(
  'names object, key and value when %s is bad',
  withZonegate(async (world, key: string, value: string) => {
    await world.deploy(zone(A, { annotations: { [key]: value } }));
    const { status, message } = await scaleTo(world, A, 2);
    expect(status).toBe(403);
    expect(message).toContain(
      `StatefulSet ${world.namespace}/${A} has ${key}="${value}", which is not`,
    );
    expect(world.kubelet.calls).toEqual([]);
    expect(await scaleTo(world, A, 4)).toMatchObject({ status: 200 });
  }),
);

test.concurrent(
  'refuses every shrink under no-downscale, and calls no pod',
  withZonegate(async (world) => {
    const labels = { 'grafana.com/no-downscale': 'true' };
    await world.deploy(zone(A, { labels }), deployment('querier', { labels, prepare: false }));
    const refusal = {
      code: 1,
      stderr: expect.stringContaining('it has grafana.com/no-downscale=true'),
    };
    expect(await world.scale(A, 2)).toMatchObject(refusal);
    expect(await world.scale('deployment/querier', 0)).toMatchObject(refusal);
    const dropGuardToo = {
      metadata: { labels: { 'grafana.com/no-downscale': null } },
      spec: { replicas: 1 },
    };
    expect(await responseOf(world.patch('deployment/querier', dropGuardToo))).toMatchObject({
      status: 403,
    });
    expect(world.kubelet.calls).toEqual([]);
    expect(await scaleTo(world, A, 4)).toMatchObject({ status: 200 });
  }),
);

test.concurrent(
  'leaves a workload that is not guarded alone',
  withZonegate(async (world) => {
    await world.deploy(zone('cache', { prepare: false, group: null }));
    expect(await scaleTo(world, 'cache', 1)).toMatchObject({ status: 200 });
    expect(world.kubelet.calls).toEqual([]);
    expect(await workflows(world, 'group')).toEqual([]);
  }),
);

test.concurrent(
  'gives a dry run the real verdict and no effect',
  withZonegate(async (world) => {
    await world.deploy(threeZones());
    expect(await scaleTo(world, A, 2, { dryRun: 'All' })).toMatchObject({ status: 200 });
    await world.kubelet.pod(`${B}-0`).setReady(false);
    expect(await scaleTo(world, A, 2, { dryRun: 'All' })).toMatchObject({ status: 403 });
    expect(world.kubelet.calls).toEqual([]);
    expect(await groupStatus(world)).toMatchObject({ permits: [] });
    expect((await world.events(A)).filter(({ source }) => source === 'zonegate')).toEqual([]);
  }),
);

test.concurrent(
  'lets the real autoscaler shrink at its first try',
  withZonegate(async (world) => {
    const ingester = zone(A, { replicas: 4 });
    await world.deploy(ingester);
    await world.apply(autoscaler(ingester, 1, 2));

    await expectOutcomes(world, 'downscale', ['done']);
    expect(removed(world)).toEqual([
      [`${A}-2`, true],
      [`${A}-3`, true],
    ]);
    expect(await lastDownscaleOf(world, A)).toBeDefined();
    expect((await world.events(A)).filter(({ reason }) => reason === 'FailedRescale')).toEqual([]);
  }),
);

test.concurrent(
  'takes back a scale-up that never started, with no call and no cooldown',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ cooldown: '12h', claims: true }));
    world.kubelet.keepPending(/zone-a-([3-9]|\d\d)$/);
    await scaleTo(world, A, 25);
    await eventually(() => expect(world.kubelet.pods(/zone-a/)).toHaveLength(25));
    await world.kubelet.pod(`${B}-0`).setReady(false);

    expect(await scaleTo(world, A, 3)).toMatchObject({ status: 200 });
    await eventually(() => expect(world.kubelet.pods(/zone-a/)).toHaveLength(3));
    expect(world.kubelet.calls).toEqual([]);
    expect(await scaleTo(world, B, 2)).toMatchObject({ status: 200 });
    expect(await lastDownscaleOf(world, A)).toBeUndefined();
  }),
);
