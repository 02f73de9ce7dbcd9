import { expect, test } from '@jest/globals';
import { LOOPBACK, reservePort } from '../../../sandbox/ports.ts';
import { startPrometheus } from '../../rotation/prometheus.ts';
import { mark, release, rotationOf } from '../../rotation/steps.ts';
import { A, B, callsOf, groupHandle } from '../../support/gate.ts';
import {
  eventually,
  replicaTemplate,
  sharedZonegate,
  type World,
  zone,
} from '../../support/index.ts';
import { deployZones, expectContinued, expectRecorded, mirrorKeys } from './steps.ts';

// The waits of follows and rotations.

const prometheusPort = await reservePort();
const withZonegate = sharedZonegate({
  spareNamespaces: 0,
  workerFlags: [`--prometheus-url=http://${LOOPBACK}:${prometheusPort}`],
});

function askFor(world: World, replicas: number) {
  return world.apply(replicaTemplate('ingester', replicas));
}

/** Returns the handle of the follow that a lower count will start. */
async function deployMirror(world: World) {
  await askFor(world, 2);
  await deployZones(world, zone(A, { replicas: 2, annotations: mirrorKeys('ingester', '12h') }));
  return world.client.workflow.getHandle(`follow:${world.namespace}:${A}:down`);
}

function deployPaced(world: World, replicas: number, pacing: Record<string, string>) {
  const keys = Object.entries(pacing).map(([key, value]) => [`zonegate.io/rotation-${key}`, value]);
  const annotations = Object.fromEntries(keys);
  return deployZones(world, zone(A, { replicas, annotations }), zone(B, { replicas: 1 }));
}

test.concurrent(
  'a follow that is paused, waits out its delay, continues as new and loses its reference',
  withZonegate(async (world) => {
    const follow = await deployMirror(world);
    await groupHandle(world).signal('pause');
    await askFor(world, 1);
    await expectRecorded(follow, 'paused');
    await groupHandle(world).signal('resume');
    await expectRecorded(follow, 'in-delay');
    await expectContinued(world, follow, () => askFor(world, 0));
    await world.remove('replicatemplate/ingester');
    await expectRecorded(follow, 'with-unknown-target');
  }),
);

test.concurrent(
  'a follow whose pod does not answer, either to retire or to stay',
  withZonegate(async (world) => {
    const follow = await deployMirror(world);
    const endFault = world.kubelet.answer(`${A}-1`, { status: 500 });
    await askFor(world, 1);
    await eventually(() => expect(callsOf(world, 'POST').length).toBeGreaterThan(1));
    await expectRecorded(follow, 'unanswered');
    await askFor(world, 2);
    await expectRecorded(follow, 'reactivating');
    endFault();
    await expectRecorded(follow, 'after-setbacks');
  }),
);

test.concurrent(
  'a rotation outside its window, which is paused and then hurried',
  withZonegate(async (world) => {
    const hour = (new Date().getUTCHours() + 12) % 24;
    await deployPaced(world, 1, { window: `0 ${hour} * * *`, 'window-length': '1h' });
    await release(world, 'ingester:2', [A]);
    await expectRecorded(rotationOf(world), 'outside-window');
    await groupHandle(world).signal('pause');
    await expectRecorded(rotationOf(world), 'paused');
    await groupHandle(world).signal('hurry', 'rolling back');
    await groupHandle(world).signal('resume');
    await expectRecorded(rotationOf(world), 'hurried');
  }),
);

test.concurrent(
  'a rotation between two batches, and in a soak through which it continues as new',
  withZonegate(async (world) => {
    await deployPaced(world, 2, { 'batch-wait': '6s', 'zone-soak': '12h' });
    await mark(world, `${A}-0`, `${A}-1`, `${B}-0`);
    await expectRecorded(rotationOf(world), 'in-batch-wait');
    await expectRecorded(rotationOf(world), 'in-soak');
    const annotations = { 'zonegate.io/rotation-zone-soak': '13h' };
    await expectContinued(world, rotationOf(world), () =>
      world.patch(A, { metadata: { annotations } }),
    );
  }),
);

test.concurrent(
  'a rotation at its health gate',
  withZonegate(async (world) => {
    await deployPaced(world, 1, { 'health-query': 'healthy', 'health-interval': '10s' });
    await release(world, 'ingester:2', [A, B]);
    await expectRecorded(rotationOf(world), 'health-unknown');
    let exposed = 'healthy 0';
    await startPrometheus(world, prometheusPort, () => exposed);
    await expectRecorded(rotationOf(world), 'health-failed');
    exposed = 'healthy 1';
    await expectRecorded(rotationOf(world), 'after-health-gate');
  }),
);

test.concurrent(
  'a rotation that stalls on a release that crashes, until the next release',
  withZonegate(async (world) => {
    await deployPaced(world, 2, { 'stall-after': '10s' });
    world.kubelet.keepCrashing({ image: 'ingester:2' });
    await release(world, 'ingester:2', [A]);
    await expectRecorded(rotationOf(world), 'awaiting-pod');
    await expectRecorded(rotationOf(world), 'stalled');
    await release(world, 'ingester:3', [A]);
    await expectRecorded(rotationOf(world), 'after-mending');
  }),
);
