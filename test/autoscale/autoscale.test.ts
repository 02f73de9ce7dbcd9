import { expect, test } from '@jest/globals';
import { hold } from '../../cli/scale/hold.ts';
import { releaseHolds } from '../../cli/uninstall/holds.ts';
import { connectToWorker } from '../../temporal/find-worker.ts';
import { pinHold } from '../../activities/hold/pins.ts';
import { findSubject } from '../../cli/subject.ts';
import { ApiError } from '../../kube/client.ts';
import { createContext } from '../../context/context.ts';
import { ensureHoldWorkflow } from '../../temporal/holds.ts';
import { createLog } from '../../runtime/log.ts';
import {
  autoscaler,
  deployment,
  eventually,
  replicaTemplate,
  sharedZonegate,
  threeZones,
  uniqueName,
  withCluster,
  withOwnZonegate,
  zone,
} from '../support/index.ts';

const TASK_QUEUE = uniqueName('autoscale');
const QUEUE = `--task-queue=${TASK_QUEUE}`;
const withZonegate = sharedZonegate({ spareNamespaces: 0, flags: [QUEUE] });

const web = deployment('web', { replicas: 3, prepare: false });
const HPA = 'horizontalpodautoscalers.autoscaling/web';
const RULE = ['--min=2', '--max=6', '--cpu-percent=70'];

const holdOf = (world, target = 'deployment/web') =>
  world.client.workflow.getHandle(`hold:${world.namespace}:${target}`);

function expectBounds(world, minReplicas, maxReplicas) {
  return eventually(async () => {
    expect((await world.get(HPA)).spec).toMatchObject({ minReplicas, maxReplicas });
  });
}

function expectCount(world, replicas, target = 'deployment/web') {
  return eventually(async () => expect(await world.replicas(target)).toBe(replicas));
}

/** For the command's own functions, which cost no process. */
function contextOf(world, taskQueue) {
  const { kube, namespace, temporalAddress } = world;
  const settings = { namespaces: [namespace], taskQueue, temporalAddress };
  const context = createContext(settings, kube, createLog('silent'));
  world.cleanup.add(() => context.temporal.close());
  return context;
}

async function expectSuccess(command) {
  const result = await command;
  expect(result).toMatchObject({ code: 0 });
  return result;
}

test.concurrent(
  'an HPA is set and unset without touching the count, and manual scaling keeps working',
  withZonegate(async (world) => {
    await world.deploy(web);
    await expectSuccess(world.cli('autoscale', 'set', 'deploy/web', ...RULE));
    expect((await world.get('deployment/web')).metadata.generation).toBe(1);

    const { stderr } = await expectSuccess(world.cli('scale', 'deploy/web', '--replicas=7'));
    expect(stderr).toMatch(/allows 2 to 6 replicas and will move the count to 6/);
    await expectCount(world, 6);

    await expectSuccess(world.cli('autoscale', 'unset', 'deploy/web'));
    const again = await expectSuccess(world.cli('autoscale', 'unset', 'deploy/web'));
    expect(again.stdout).toMatch(/has no HPA/);
    expect(await world.replicas('deployment/web')).toBe(6);
  }),
);

test.concurrent(
  'a stale scaleTargetRef is flagged and repaired, and the rest of the HPA is kept',
  withZonegate(async (world) => {
    const hpa = autoscaler({ ...web, apiVersion: 'extensions/v1beta1' }, 4, 5);
    const target = { type: 'Utilization', averageUtilization: 50 };
    const memory = { type: 'Resource', resource: { name: 'memory', target } };
    const behavior = { scaleDown: { stabilizationWindowSeconds: 77 } };
    await world.deploy(web, { ...hpa, spec: { ...hpa.spec, metrics: [memory], behavior } });
    const { stdout } = await expectSuccess(world.cli('autoscale', 'list'));
    expect(stdout).toMatch(
      /web +Deployment\/web +4 +5 .*stale scaleTargetRef "extensions\/v1beta1"/,
    );
    expect(await world.replicas('deployment/web')).toBe(3);

    const rule = ['--min=4', '--max=5', '--cpu-percent=70%'];
    await expectSuccess(world.cli('autoscale', 'set', 'Deployment/web', ...rule));
    expect((await world.get(HPA)).spec).toMatchObject({
      scaleTargetRef: { apiVersion: 'apps/v1' },
      metrics: [memory, { resource: { name: 'cpu', target: { averageUtilization: 70 } } }],
      behavior,
    });
    await expectCount(world, 4);
  }),
);

test.concurrent(
  'a follower is refused with its leader named, and a mirror is scaled by its reference',
  withZonegate(async (world) => {
    const key = 'grafana.com/rollout-mirror-replicas-from-resource';
    const template = replicaTemplate('size', 2);
    const annotations = {
      [`${key}-name`]: 'size',
      [`${key}-kind`]: template.kind,
      [`${key}-api-version`]: template.apiVersion,
    };
    await world.apply(
      template,
      zone('store-zone-a', { replicas: 2, annotations }),
      zone('store-zone-b', { replicas: 2, leader: 'store-zone-a' }),
    );
    expect(await world.cli('autoscale', 'set', 'sts/store-zone-b', ...RULE)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^error: .* follows its leader StatefulSet\/store-zone-a.*\n$/),
    });
    await expectSuccess(
      world.cli('autoscale', 'set', 'statefulsets.v1.apps/store-zone-a', ...RULE),
    );
    expect(await world.list('horizontalpodautoscalers.autoscaling')).toMatchObject([
      { spec: { scaleTargetRef: { apiVersion: template.apiVersion, name: 'size' } } },
    ]);
  }),
);

test.concurrent(
  'scale passes the gate: it waits for the preparation, and a refusal starts no hold',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 2, cooldown: '1h' }));
    world.kubelet.answer('ingester-zone-a-1', { method: 'POST', delayMs: 14_000 });
    const shrink = (name, flag) => world.cli('scale', `sts/${name}`, '--replicas=1', flag);
    const { stderr } = await expectSuccess(shrink('ingester-zone-a', '--wait'));
    expect(stderr).toMatch(/^Waiting \(\d+s\): .*prepar/m);
    await eventually(() => {
      expect(world.kubelet.removals).toMatchObject([{ pod: 'ingester-zone-a-1', prepared: true }]);
    });

    expect(await shrink('ingester-zone-b', '--for=1h')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^error: Cannot shrink .*ingester-zone-a/m),
    });
    await expect(holdOf(world, 'statefulset/ingester-zone-b').describe()).rejects.toThrow(
      /not found/,
    );
  }),
);

test.concurrent(
  'a second hold replaces the first, and its release keeps an edit made meanwhile',
  withZonegate(async (world) => {
    await world.deploy(web, autoscaler(web, 2, 4));
    await expectSuccess(world.cli('scale', 'deploy/web', '--replicas=5', '--for=1h', QUEUE));
    await expectSuccess(world.cli('scale', 'deploy/web', '--replicas=6', '--for=2h'));
    await expectBounds(world, 6, 6);
    await expectCount(world, 6);
    await world.patch(HPA, { spec: { maxReplicas: 9 } });
    await expectSuccess(world.cli('scale', 'deploy/web', '--release'));
    const { metadata, spec } = await world.get(HPA);
    expect(spec).toMatchObject({ minReplicas: 2, maxReplicas: 9 });
    expect(metadata.labels).toBeUndefined();
    expect(await holdOf(world).result()).toMatchObject({ kind: 'released' });
  }),
);

test.concurrent(
  'a count that was moved before the pin is set again before the command says it is held',
  withZonegate(async (world) => {
    // The HPA cannot find its target by this version, so only the command can fix the count.
    await world.deploy(web, autoscaler({ ...web, apiVersion: 'extensions/v1beta1' }, 2, 4));
    const session = contextOf(world, TASK_QUEUE);
    const subject = await findSubject(session, world.namespace, 'deploy/web');
    const counts = [4, 6];
    await hold(session, subject, { replicas: 6, forMs: 3600_000 }, async () => {
      await world.patch('deployment/web', { spec: { replicas: counts.shift() } });
      return 3;
    });
    expect(await world.replicas('deployment/web')).toBe(6);
  }),
);

test.concurrent(
  'a hold at zero expires, so that the HPA does not stay suspended',
  withZonegate(async (world) => {
    await world.deploy(web, autoscaler(web, 2, 4));
    expect(await world.cli('scale', 'deploy/web', '--replicas=0', '--for=4s')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/No worker .* --task-queue/),
    });
    expect(await world.replicas('deployment/web')).toBe(3);
    await expectSuccess(world.cli('scale', 'deploy/web', '--replicas=0', '--for=4s', QUEUE));
    expect(await holdOf(world).result()).toMatchObject({ kind: 'expired' });
    await eventually(() => expect(world.kubelet.removals).toHaveLength(3));
    await expectCount(world, 3);
  }),
);

test.concurrent(
  'without an HPA, a cancelled hold goes back through the gate',
  withZonegate(async (world) => {
    await world.deploy(zone('ingester-zone-a', { replicas: 1 }));
    await expectSuccess(
      world.cli('scale', 'sts/ingester-zone-a', '--replicas=2', '--for=1h', QUEUE),
    );
    await world.settled();
    await holdOf(world, 'statefulset/ingester-zone-a').cancel();
    await expectCount(world, 1, 'ingester-zone-a');
    await eventually(() => expect(world.kubelet.removals).toMatchObject([{ prepared: true }]));
  }),
);

test.concurrent(
  "an HPA that KEDA owns is held through KEDA's pause annotation",
  withZonegate(async (world) => {
    const openAPIV3Schema = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
    await world.apply({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'scaledobjects.keda.sh' },
      spec: {
        ...{ group: 'keda.sh', scope: 'Namespaced' },
        names: { kind: 'ScaledObject', plural: 'scaledobjects' },
        versions: [{ name: 'v1alpha1', served: true, storage: true, schema: { openAPIV3Schema } }],
      },
    });
    const keda = { apiVersion: 'keda.sh/v1alpha1', kind: 'ScaledObject' };
    const spec = { scaleTargetRef: { name: 'web' } };
    await eventually(() => world.apply({ ...keda, metadata: { name: 'web' }, spec }));
    const scaledObject = async () => (await world.get('scaledobjects.keda.sh/web')).metadata;
    const owner = { ...keda, name: 'web', uid: (await scaledObject()).uid, controller: true };
    const metadata: any = { name: 'web', ownerReferences: [owner] };
    await world.deploy(web, { ...autoscaler(web, 1, 9), metadata });

    await expectSuccess(world.cli('scale', 'deploy/web', '--replicas=5', '--for=1h', QUEUE));
    const pause = { 'autoscaling.keda.sh/paused-replicas': '5' };
    expect((await scaledObject()).annotations).toMatchObject(pause);
    await expectBounds(world, 1, 9);
    await holdOf(world).signal('release');
    await holdOf(world).result();
    expect((await scaledObject()).annotations).toBeUndefined();
  }),
);

test.concurrent(
  'a hold outlives kill -9, the termination of its workflow and a change of queue, and still expires',
  withOwnZonegate({ webhooks: 0 }, async (world) => {
    const api = deployment('api', { replicas: 1, prepare: false });
    const size = replicaTemplate('size', 2);
    await world.deploy(web, autoscaler(web, 2, 4), api, size);
    const held = await Promise.all([
      expectSuccess(world.cli('scale', 'deploy/web', '--replicas=6', '--for=15s')),
      expectSuccess(world.cli('scale', 'deploy/api', '--replicas=2', '--for=15s')),
    ]);
    expect(held[0].stdout).toMatch(/held at 6 until/);
    await world.worker.kill();
    await holdOf(world, 'deployment/api').terminate();
    // The pin needs no worker. Only an HPA that has seen it raises a count of 3.
    await world.patch('deployment/web', { spec: { replicas: 3 } });
    await expectCount(world, 6);

    // Temporal still lists the dead worker.
    const { namespace } = world;
    const context = contextOf(world, `zonegate:${namespace}`);
    const target = { apiVersion: size.apiVersion, kind: size.kind, name: 'size' };
    const expectNoWorker = () =>
      expect(connectToWorker(context.settings, { namespace, target })).rejects.toThrow(/No worker/);
    await expectNoWorker();

    const order = { replicas: 2, replicasBefore: 1, untilMs: Date.now(), by: 'a test' };
    await pinHold(context, { namespace, target }, order);
    await ensureHoldWorkflow(contextOf(world, 'unserved'), { namespace, target });
    await world.worker.start();
    await expectBounds(world, 2, 4);
    await expectCount(world, 4);
    await expectCount(world, 1, 'deployment/api');
    await expectCount(world, 1, 'replicatemplate/size');

    // The same with no workflow left to ask.
    const targets = ['deployment/web', 'deployment/api', 'replicatemplate/size'];
    await Promise.all(targets.map((each) => holdOf(world, each).result()));
    await world.worker.kill();
    await expectNoWorker();
  }),
);

test.concurrent(
  'an uninstall releases a hold with no worker left, and waits no longer than its timeout',
  withCluster(async (world) => {
    await world.deploy(web, autoscaler(web, 2, 4));
    const { kube, namespace } = world;
    const context = contextOf(world, 'unserved');
    const target = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
    const order = { replicas: 5, replicasBefore: 3, untilMs: Date.now() + 3600_000, by: 'a test' };
    await pinHold(context, { namespace, target }, order);
    await expectCount(world, 5);

    const delaying = Object.create(kube);
    delaying.patch = () => Promise.reject(new ApiError(429, 'not yet'));
    const told: string[] = [];
    const tell = (line) => told.push(line);
    expect(await releaseHolds({ ...context, kube: delaying }, Date.now() + 1500, tell)).toEqual({
      done: [],
      left: [expect.stringMatching(/Deployment\/web .* stays: not yet$/)],
    });
    expect(told).toEqual([expect.stringMatching(/^Waiting to release .*: not yet$/)]);

    expect(await releaseHolds(context, Date.now())).toEqual({
      done: [expect.stringMatching(/^Released Deployment\/web .* allows 2 to 4 replicas$/)],
      left: [],
    });
    await expectCount(world, 4);

    // A kind that is no longer served must not leave its HPA pinned.
    const gone = { apiVersion: 'gone.example/v1', kind: 'Gone', name: 'web' };
    await world.patch(HPA, { spec: { scaleTargetRef: gone } });
    await pinHold(context, { namespace, target: gone }, order);
    await expectBounds(world, 5, 5);
    await releaseHolds(context, Date.now());
    await expectBounds(world, 2, 4);
  }),
);
