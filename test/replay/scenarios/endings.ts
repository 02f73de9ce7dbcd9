import { expect, test } from '@jest/globals';
import {
  A,
  B,
  expectOutcomes,
  groupHandle,
  groupKnown,
  groupStatus,
  scaleOnce,
  scaleTo,
  vetoShrinks,
  workflows,
} from '../../support/gate.ts';
import {
  autoscaler,
  budget,
  eventually,
  replicaTemplate,
  sharedZonegate,
  uniqueName,
  withOwnZonegate,
  type World,
  zone,
} from '../../support/index.ts';
import {
  ConfigFile,
  controller,
  expectStatus,
  expectVerdict,
  openPaths,
  probes,
  ref,
  workflowOf,
} from '../../watchdog/support.ts';
import { deployZones, mirrorKeys, save, setEndpointReady } from './steps.ts';

// Whole runs, one for each way to end. Each scenario saves the histories that it is named for.

const config = new ConfigFile();
const QUEUE = `--task-queue=${uniqueName('record')}`;
const withZonegate = sharedZonegate({
  spareNamespaces: 0,
  flags: [QUEUE],
  workerFlags: [config.flag, '--write-timeout=6s', '--resync-interval=5s'],
});

/** Waits until the workflows of one type have ended in these ways, and saves them in that order. */
async function expectAndSave(world: World, type: string, outcomes: Record<string, string>) {
  await expectOutcomes(world, type, Object.values(outcomes));
  const runs = await workflows(world, type);
  for (const [index, name] of Object.keys(outcomes).entries()) {
    const { workflowId, runId } = runs[index];
    await save(`${type}-${name}`, world.client.workflow.getHandle(workflowId, runId));
  }
}

/** Leaves a downscale of zone a in mid-preparation. */
async function stuckDownscale(world: World) {
  await deployZones(world, zone(A));
  world.kubelet.answer(`${A}-2`, { method: 'POST', status: 500, lands: true });
  return eventually(async () => {
    await scaleOnce(world, A, 2);
    expect(world.kubelet.prepared()).toEqual([`${A}-2`]);
    return world.client.workflow.getHandle((await groupStatus(world)).permits[0].holder);
  });
}

function expectCount(world: World, target: string, replicas: number) {
  return eventually(async () => expect(await world.replicas(target)).toBe(replicas));
}

test.concurrent(
  'a group, with a shrink that is stored and a follower that waits out its cooldown',
  withZonegate(async (world) => {
    const options = { cooldown: '3s', replicas: 2 };
    await deployZones(world, zone(A, options), zone(B, { ...options, leader: A }), budget());
    await eventually(async () => expect((await scaleTo(world, A, 1)).status).toBe(200));
    await expectAndSave(world, 'downscale', { stored: 'done', 'of-a-follower': 'done' });
    await groupKnown(world);
    await scaleTo(world, A, 2);
    await expectAndSave(world, 'follow', { down: 'followed', up: 'grown' });

    await groupHandle(world).signal('pause', { reason: 'audit', for: '1s' });
    await eventually(async () => expect((await world.evict(`${A}-0`)).status).toBe(201));
    await world.settled();
    for (const name of [A, B]) await world.remove(name);
    await groupHandle(world).result();
    await save('group', groupHandle(world));
  }),
);

test.concurrent(
  'a downscale that is never stored',
  withZonegate(async (world) => {
    await deployZones(world, zone(A));
    await vetoShrinks(world, A);
    await eventually(async () => expect((await scaleTo(world, A, 2)).status).toBe(422));
    await expectAndSave(world, 'downscale', { 'not-stored': 'not-stored' });
  }),
);

test.concurrent(
  'a downscale whose pod refuses',
  withZonegate(async (world) => {
    await deployZones(world, zone(A));
    world.kubelet.answer(`${A}-1`, { method: 'POST', status: 404 });
    expect((await scaleOnce(world, A, 1)).status).toBe(403);
    await expectAndSave(world, 'downscale', { failed: 'failed' });
  }),
);

test.concurrent(
  'a downscale that a pause withdraws',
  withZonegate(async (world) => {
    await stuckDownscale(world);
    await groupHandle(world).signal('pause');
    await expectAndSave(world, 'downscale', { paused: 'withdrawn' });
  }),
);

test.concurrent(
  'a downscale that is cancelled',
  withZonegate(async (world) => {
    await (await stuckDownscale(world)).cancel();
    await expectAndSave(world, 'downscale', { cancelled: 'withdrawn' });
  }),
);

test.concurrent(
  'a downscale that is terminated, and its recovery',
  withZonegate(async (world) => {
    await (await stuckDownscale(world)).terminate('by hand');
    await expectAndSave(world, 'downscale', { terminated: 'TERMINATED', recovery: 'recovered' });
  }),
);

test.concurrent(
  'a mirror with a delay, which stands down once and then follows',
  withZonegate(async (world) => {
    const DELAY = 'grafana.com/rollout-delayed-downscale';
    const annotations = mirrorKeys('ingester', '1h');
    const askFor = (replicas: number) => world.apply(replicaTemplate('ingester', replicas));
    await askFor(3);
    await deployZones(world, zone(A, { annotations }));
    await askFor(2);
    await eventually(() => expect(world.kubelet.pod(`${A}-2`).retiring).toBe(true));
    await askFor(3);
    await expectOutcomes(world, 'follow', ['stood-down']);

    await world.patch(A, { metadata: { annotations: { [DELAY]: '4s' } } });
    await askFor(2);
    await expectAndSave(world, 'follow', { 'stood-down': 'stood-down', delayed: 'followed' });
  }),
);

test.concurrent(
  'a rotation with pacing',
  withZonegate(async (world) => {
    const annotations = {
      'zonegate.io/rotation-batch-wait': '2s',
      'zonegate.io/rotation-zone-soak': '3s',
      'zonegate.io/rotation-window': '0 * * * *',
      'zonegate.io/rotation-window-length': '2h',
    };
    await deployZones(world, zone(A, { replicas: 2, annotations }), zone(B, { replicas: 1 }));
    await Promise.all([A, B].map((name) => world.setImage(name, 'ingester:2')));
    await expectAndSave(world, 'rotation', { paced: 'done' });
  }),
);

test.concurrent(
  'a watchdog through an outage',
  withZonegate(async (world) => {
    await world.deploy(controller('manager', 2));
    const { outside } = await openPaths(world);
    config.set(world, probes([{ scaleRef: ref('manager'), replicas: null }]));
    await expectVerdict(world, 'healthy');
    outside.cut();
    await expectCount(world, 'deployment/manager', 0);
    outside.restore();
    await expectCount(world, 'deployment/manager', 2);
    await expectStatus(world, { lowered: [] });
    await save('watchdog', workflowOf(world));
  }),
);

test.concurrent(
  'a restarter whose Service comes back',
  withZonegate(async (world) => {
    await world.deploy(controller('api', 1));
    world.kubelet.keepCrashing(world.kubelet.pod(/^api/).name);
    await setEndpointReady(world, false);
    const podSelectors = [{ matchLabels: { name: 'api' } }];
    config.set(world, { servicesAndDependantSelectors: { etcd: { podSelectors } } });
    await expectStatus(world, { service: 'unready' }, 'service/etcd');
    await setEndpointReady(world, true);
    await expectStatus(world, { restarted: 1 }, 'service/etcd');
    await save('restarter', workflowOf(world, 'service/etcd'));
  }),
);

test.concurrent(
  'a hold that expires',
  withZonegate(async (world) => {
    const web = controller('web', 3);
    await world.deploy(web, autoscaler(web, 2, 4));
    const held = await world.cli('scale', 'deploy/web', '--replicas=5', '--for=10s', QUEUE);
    expect(held).toMatchObject({ code: 0 });
    const handle = world.client.workflow.getHandle(`hold:${world.namespace}:deployment/web`);
    expect(await handle.result()).toMatchObject({ kind: 'expired' });
    await save('hold', handle);
  }),
);

test.concurrent(
  'an observation',
  withOwnZonegate({ combined: true, flags: ['--observe-only'] }, async (world) => {
    await world.deploy(zone(A));
    await world.setImage(A, 'ingester:2');
    const handle = await eventually(async () => {
      const [{ workflowId }] = await workflows(world, 'observation');
      return world.client.workflow.getHandle(workflowId);
    });
    expect(await handle.result()).toBeDefined();
    await save('observation', handle);
  }),
);
