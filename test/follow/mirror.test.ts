import { expect, test } from '@jest/globals';
import {
  A,
  B,
  C,
  callsOf,
  expectEvent,
  expectNothingPrepared,
  expectOutcomes,
  groupHandle,
  groupKnown,
  groupStatus,
} from '../support/gate.ts';
import {
  autoscaler,
  consistently,
  deployment,
  eventually,
  type Keys,
  replicaTemplate,
  sharedZonegate,
  threeZones,
  withOwnZonegate,
  type World,
  zone,
} from '../support/index.ts';
import { kubeconfigOf } from '../support/service-account.ts';

const withZonegate = sharedZonegate({ workerFlags: ['--sweep-interval=1h'] });
const withSweep = sharedZonegate({
  workerFlags: ['--sweep-interval=1s', '--no-watch-references'],
  spareNamespaces: 0,
});

const MIRROR = 'grafana.com/rollout-mirror-replicas-from-resource';
const TEMPLATE = 'replicatemplates.rollout-operator.grafana.com/ingester';
const PARTITION = '/ingester/prepare-partition-downscale';
const RING = '/ingester/prepare-instance-ring-downscale';

function mirroring(delay?: string, path = PARTITION): Keys {
  return {
    [`${MIRROR}-name`]: 'ingester',
    [`${MIRROR}-kind`]: 'ReplicaTemplate',
    [`${MIRROR}-api-version`]: 'rollout-operator.grafana.com/v1',
    'grafana.com/rollout-delayed-downscale': delay,
    'grafana.com/rollout-prepare-delayed-downscale-url': delay && `http://pod:8080${path}`,
  };
}

const setTemplate = (world: World, replicas: number) =>
  world.patch(TEMPLATE, { spec: { replicas } });
const expectCount = (world: World, name: string, count: number) =>
  eventually(async () => expect(await world.replicas(name)).toBe(count));
const retiring = (world: World) =>
  world.kubelet
    .pods()
    .filter((pod) => pod.retiring)
    .map(({ name }) => name)
    .sort();
const expectRetiring = (world: World, pods: string[]) =>
  eventually(() => expect(retiring(world)).toEqual(pods));

test.concurrent(
  "runs Mimir's ingest-storage set-up: a mirrors with a delay, b and c follow a",
  withZonegate(async (world) => {
    world.kubelet.ingestStorage = true;
    const template = replicaTemplate('ingester', 3);
    const zones = { a: { annotations: mirroring('3s') }, b: { leader: A }, c: { leader: A } };
    await world.deploy(template, threeZones({ cooldown: '0', ...zones }));
    await world.apply(autoscaler(template, 1, 2));

    await expectOutcomes(world, 'downscale', ['done', 'done', 'done']);
    // Zones b and c both follow a, so either may go first.
    const [first, ...others] = world.kubelet.removals;
    others.sort((one, other) => one.pod.localeCompare(other.pod));
    expect([first, ...others]).toMatchObject(
      [A, B, C].map((name) => ({ pod: `${name}-2`, prepared: true, retiring: true })),
    );
    const asked = world.kubelet.calls.filter(({ path }) => path === PARTITION);
    expect(asked.length).toBeGreaterThanOrEqual(2);
    // The pod's own timestamp is cut to the second.
    expect(world.kubelet.removals[0].atMs - asked[0].atMs).toBeGreaterThan(2000);
    expect(callsOf(world, 'DELETE')).toEqual([]);
    await eventually(async () =>
      expect((await world.get(TEMPLATE)).status).toEqual({ replicas: 2 }),
    );

    await world.apply(autoscaler(template, 4, 4));
    for (const name of [A, B, C]) await expectCount(world, name, 4);
  }),
);

test.concurrent(
  "runs Mimir's classic set-up: all zones mirror one template and shrink back to back",
  withZonegate(async (world) => {
    const template = replicaTemplate('ingester', 3);
    await world.deploy(template, threeZones({ cooldown: '0', annotations: mirroring('3s', RING) }));
    await world.apply(autoscaler(template, 1, 2));

    await expectOutcomes(world, 'downscale', ['done', 'done', 'done']);
    expect(world.kubelet.removals).toMatchObject(Array(3).fill({ prepared: true, retiring: true }));
    await expectOutcomes(world, 'follow', ['followed', 'followed', 'followed']);
    expect(callsOf(world, 'DELETE')).toEqual([]);
    await expectNothingPrepared(world);
  }),
);

test.concurrent(
  'removes the top run of pods whose delay has passed, without waiting for the rest',
  withZonegate(async (world) => {
    await world.deploy(
      replicaTemplate('ingester', 5),
      zone(A, { replicas: 5, annotations: mirroring('13h') }),
    );
    const body = JSON.stringify({ timestamp: Math.floor(Date.now() / 1000) - 14 * 3600 });
    for (const ordinal of [4, 3, 1]) {
      world.kubelet.answer(`${A}-${ordinal}`, { path: PARTITION, status: 200, body });
    }
    await setTemplate(world, 1);

    await expectCount(world, A, 3);
    await eventually(async () => {
      const reason = expect.stringContaining(`the 13h delay of ${A}-2 ends at`);
      expect((await groupStatus(world)).waits).toMatchObject([{ cause: 'delay', reason }]);
    });
    expect(await world.replicas(A)).toBe(3);
  }),
);

test.concurrent(
  'reactivates the pods of a reduced and then a cancelled shrink, until they acknowledge',
  withZonegate(async (world) => {
    await world.deploy(replicaTemplate('ingester', 3), zone(A, { annotations: mirroring('1d') }));
    await setTemplate(world, 1);
    await expectRetiring(world, [`${A}-1`, `${A}-2`]);

    world.kubelet.answer(`${A}-1`, { method: 'DELETE', status: 503, times: 2 });
    await setTemplate(world, 2);
    await expectRetiring(world, [`${A}-2`]);
    expect(callsOf(world, 'DELETE')).toEqual([`${A}-1`, `${A}-1`, `${A}-1`]);

    await setTemplate(world, 3);
    await expectRetiring(world, []);
    await expectOutcomes(world, 'follow', ['stood-down']);
  }),
);

test.concurrent(
  'keeps a running delay while the reference cannot be read, and starts none while paused',
  withZonegate(async (world) => {
    await world.deploy(replicaTemplate('ingester', 3), zone(A, { annotations: mirroring('13h') }));
    await groupKnown(world);
    await groupHandle(world).signal('pause');
    await setTemplate(world, 2);
    await expectEvent(world, A, 'Waiting', /is paused/);
    expect(world.kubelet.calls).toEqual([]);

    await groupHandle(world).signal('resume');
    await expectRetiring(world, [`${A}-2`]);
    await world.remove(TEMPLATE);
    await expectEvent(
      world,
      A,
      'InvalidSetting',
      /cannot mirror ReplicaTemplate "ingester": it does not exist/,
    );
    await consistently(() => expect(retiring(world)).toEqual([`${A}-2`]), 1000);
    // Had the read failed only once, no watch event would have brought the next.
    await eventually(async () => {
      const { events } = await groupHandle(world).fetchHistory();
      const summaries = events!.map(({ userMetadata }) => String(userMetadata?.summary?.data));
      expect(summaries).toContain('"Try again to read the group"');
    });
  }),
);

test.concurrent(
  'sits out the whole delay after a pause that runs out, and starts none under no-downscale',
  withZonegate(async (world) => {
    const annotations = { ...mirroring('13h'), 'grafana.com/no-downscale': 'true' };
    await world.deploy(replicaTemplate('ingester', 3), zone(A, { annotations }));
    await setTemplate(world, 2);
    await expectEvent(world, A, 'Waiting', /no-downscale/);
    await consistently(() => expect(world.kubelet.calls).toEqual([]), 1000);

    await groupHandle(world).signal('pause', { for: '5s' });
    await world.patch(A, { metadata: { annotations: { 'grafana.com/no-downscale': null } } });
    await expectEvent(world, A, 'Waiting', /13h delay/);
    expect(retiring(world)).toEqual([`${A}-2`]);
    const follow = world.client.workflow.getHandle(`follow:${world.namespace}:${A}:down`);
    expect(JSON.stringify(await follow.fetchHistory())).not.toContain('askToShrink');
    expect(await world.replicas(A)).toBe(3);
  }),
);

test.concurrent(
  'holds the shrink of a pod that gives no timestamp, and says so',
  withZonegate(async (world) => {
    await world.deploy(replicaTemplate('ingester', 3), zone(A, { annotations: mirroring('1s') }));
    const endFault = world.kubelet.answer(`${A}-2`, {
      path: PARTITION,
      status: 200,
      body: '{"timestamp":0}',
    });
    await setTemplate(world, 1);
    await expectEvent(world, A, 'Waiting', /ingester-zone-a-2 answered 200 but no timestamp/);
    expect(await world.replicas(A)).toBe(3);
    endFault();
    await expectCount(world, A, 1);
  }),
);

test.concurrent(
  'lets a bad delay hold a shrink and never a growth',
  withZonegate(async (world) => {
    await world.deploy(
      replicaTemplate('ingester', 3),
      zone(A, { annotations: mirroring('a while') }),
    );
    await setTemplate(world, 4);
    await expectCount(world, A, 4);
    await setTemplate(world, 2);
    await expectEvent(
      world,
      A,
      'Waiting',
      /rollout-delayed-downscale="a while", which is not a duration/,
    );
    expect(await world.replicas(A)).toBe(4);
  }),
);

test.concurrent(
  'mirrors a built-in kind, whatever version is named',
  withZonegate(async (world) => {
    const annotations = {
      [`${MIRROR}-name`]: 'querier',
      [`${MIRROR}-kind`]: 'Deployment',
      [`${MIRROR}-api-version`]: 'apps/v1beta2',
    };
    await world.deploy(deployment('querier', { prepare: false }), zone(A, { annotations }));
    await world.patch('deployment/querier', { spec: { replicas: 0 } });
    await expectCount(world, A, 0);
  }),
);

test.concurrent(
  'finds a CRD that is installed later',
  withZonegate(async (world) => {
    const group = `${world.namespace}.example.com`;
    const annotations = {
      [`${MIRROR}-name`]: 'main',
      [`${MIRROR}-kind`]: 'Pool',
      [`${MIRROR}-api-version`]: `${group}/v1`,
    };
    await world.deploy(zone(A, { annotations }));
    await expectEvent(world, A, 'InvalidSetting', /serves no kind "Pool"/);

    const scale = { specReplicasPath: '.spec.size', statusReplicasPath: '.status.replicas' };
    const schema = {
      openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
    };
    await world.apply({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `pools.${group}` },
      spec: {
        group,
        scope: 'Namespaced',
        names: { kind: 'Pool', plural: 'pools' },
        versions: [
          { name: 'v2', served: true, storage: true, schema, subresources: { scale, status: {} } },
        ],
      },
    });
    await eventually(() =>
      world.apply({
        apiVersion: `${group}/v2`,
        kind: 'Pool',
        metadata: { name: 'main' },
        spec: { size: 5 },
      }),
    );
    await expectCount(world, A, 5);
  }),
);

test.concurrent(
  'sweeps up a pod left retiring, but never an ordinal that any zone retires',
  withSweep(async (world) => {
    const pinned = { ...mirroring('13h'), 'grafana.com/rollout-force-replicas': '3' };
    await world.deploy(
      replicaTemplate('ingester', 3),
      zone(A, { annotations: mirroring('13h') }),
      zone(B, { annotations: pinned }),
    );
    await setTemplate(world, 2);
    await expectRetiring(world, [`${A}-2`, `${B}-2`]);

    await fetch(`http://${world.kubelet.pod(`${A}-0`).ip}:8080${PARTITION}`, { method: 'POST' });
    const sinceCall = world.kubelet.calls.length;
    const swept = () =>
      world.kubelet.calls
        .slice(sinceCall)
        .filter(({ method }) => method === 'DELETE')
        .map(({ pod }) => pod);
    await eventually(() =>
      expect(swept().filter((pod) => pod === `${B}-1`).length).toBeGreaterThan(1),
    );
    await expectRetiring(world, [`${A}-2`, `${B}-2`]);
    expect(swept().filter((pod) => pod.endsWith('-2'))).toEqual([]);
  }),
);

test.concurrent(
  'does not grow a mirror back to a count that the poll has not seen fall yet',
  withSweep(async (world) => {
    await world.deploy(
      replicaTemplate('ingester', 3),
      zone(A, { prepare: false, annotations: mirroring() }),
    );
    await groupKnown(world);
    await setTemplate(world, 2);
    await groupHandle(world).signal('changed');
    await expectCount(world, A, 2);
    await consistently(async () => expect((await world.get(A)).metadata.generation).toBe(2), 3000);
  }),
);

test.concurrent(
  'polls a reference that it may read but not watch',
  withOwnZonegate({ webhooks: 0, start: false }, async (world) => {
    const rbac = 'rbac.authorization.k8s.io';
    const rules = [
      { apiGroups: ['', 'apps'], resources: ['*'], verbs: ['*'] },
      {
        apiGroups: ['rollout-operator.grafana.com'],
        resources: ['zoneawarepoddisruptionbudgets'],
        verbs: ['list', 'watch'],
      },
      {
        apiGroups: ['rollout-operator.grafana.com'],
        resources: ['replicatemplates/scale', 'replicatemplates/status'],
        verbs: ['get', 'patch'],
      },
    ];
    const metadata = { name: 'limited' };
    await world.deploy(
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
      { apiVersion: `${rbac}/v1`, kind: 'Role', metadata, rules },
      {
        apiVersion: `${rbac}/v1`,
        kind: 'RoleBinding',
        metadata,
        roleRef: { apiGroup: rbac, kind: 'Role', ...metadata },
        subjects: [{ kind: 'ServiceAccount', namespace: world.namespace, ...metadata }],
      },
      replicaTemplate('ingester', 3),
      zone(A, { annotations: mirroring() }),
    );
    world.worker.args.push(`--kubeconfig=${await kubeconfigOf(world, 'limited')}`);
    await world.zonegate.start();
    await eventually(() =>
      expect(world.worker.log()).toMatch(/Cannot watch: replicatemplates.* is forbidden/),
    );

    await setTemplate(world, 4);
    await expectCount(world, A, 4);
  }),
);
