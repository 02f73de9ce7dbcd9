import { expect, test } from '@jest/globals';
import { expectEvicted, expectRefused } from '../drains/steps.ts';
import { breakPods, expectRolledOut, mark, NEW_IMAGE, release } from '../rotation/steps.ts';
import { A, B, C, groupHandle, groupKnown, scaleOnce } from '../support/gate.ts';
import {
  budget,
  eventually,
  IMAGE,
  POD_PORT,
  sharedZonegate,
  threeZones,
  type World,
} from '../support/index.ts';
import {
  annotate,
  crash,
  expectNotReady,
  expectOnlyRemoved,
  expectWaiting,
  pause,
  removed,
  these,
} from './steps.ts';

const withZonegate = sharedZonegate({ spareNamespaces: 3 });

const FIXED_IMAGE = 'ingester:3';

function running(world: World, image: string): string[] {
  return world.kubelet.pods({ image }).map(({ name }) => name);
}

function expectRunning(world: World, image: string, pods: string[]): Promise<void> {
  return eventually(() => expect(running(world, image)).toEqual(pods));
}

test.concurrent(
  'stops no new pod that serves before it is ready, when a release follows a growth',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 1 }), budget());
    await groupKnown(world);
    const endFault = world.kubelet.keepServingUnready(/-1$/);
    for (const zone of [A, B, C]) await scaleOnce(world, zone, 2);
    await expectNotReady(world, `${A}-1`, `${B}-1`, `${C}-1`);
    await eventually(() => expect(world.kubelet.pods().every((pod) => pod.started)).toBe(true));
    await release(world);

    const { reason } = await expectWaiting(world, {
      operation: 'rotation',
      reason: expect.stringContaining('--force'),
    });
    expect(reason).toContain('zonegate.io/replace-unready-after');
    await expectRefused(world, `${A}-1`, /ingester-zone-[bc]/);
    await expectOnlyRemoved(world, []);

    endFault();
    await expectRolledOut(world);
  }),
);

test.concurrent(
  'keeps a crashing release from the unready and the dead pods of other zones, and rolls it back',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 2 }));
    await groupKnown(world);
    world.kubelet.keepCrashing({ image: NEW_IMAGE });
    await release(world);
    await expectRunning(world, NEW_IMAGE, [`${A}-0`]);
    await expectNotReady(world, `${A}-0`);

    const endFault = await breakPods(world, `${B}-0`, `${B}-1`, `${C}-0`);
    await expectWaiting(world, { operation: 'rotation' });
    await expectOnlyRemoved(world, [`${A}-0`]);

    endFault();
    await crash(world, `${B}-1`);
    await expectWaiting(world, { cause: 'release', reason: expect.stringContaining(`${A}-0`) });
    await expectOnlyRemoved(world, [`${A}-0`]);

    expect(await world.cli('rotate', `${B}-1`, '--force')).toMatchObject({ code: 0 });
    await expectRunning(world, NEW_IMAGE, [`${A}-0`, `${B}-1`]);
    await expectNotReady(world, `${B}-1`);

    await release(world, IMAGE);
    await expectRolledOut(world, IMAGE);
    expect(removed(world).sort()).toEqual([`${A}-0`, `${A}-0`, `${B}-1`, `${B}-1`]);
  }),
);

test.concurrent.each(['cannot be pulled', 'fails in an init container'])(
  'counts a late zone into a release that %s, and a second change as a new one',
  withZonegate(async (world, how: string) => {
    const podSpec = { initContainers: [{ name: 'migrate', image: 'migrate:1' }] };
    await world.deploy(threeZones({ replicas: 1, podSpec }));
    await groupKnown(world);
    if (how === 'cannot be pulled') world.kubelet.keepPulling({ image: NEW_IMAGE });
    else world.kubelet.keepCrashing({ image: NEW_IMAGE }, { container: 'migrate' });
    await release(world, NEW_IMAGE, [A]);
    await expectRunning(world, NEW_IMAGE, [`${A}-0`]);
    await expectNotReady(world, `${A}-0`);

    await crash(world, `${B}-0`);
    await release(world, NEW_IMAGE, [B, C]);
    await expectWaiting(world, { cause: 'release', reason: expect.stringContaining(`${A}-0`) });
    await expectOnlyRemoved(world, [`${A}-0`]);

    await release(world, FIXED_IMAGE);
    await expectRolledOut(world, FIXED_IMAGE);
    expect(removed(world).sort()).toEqual([`${A}-0`, `${A}-0`, `${B}-0`, `${C}-0`]);
  }),
);

test.concurrent(
  'lets dead pods of two zones go but no healthy one, unless the group is paused',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 2 }), budget());
    await groupKnown(world);
    await crash(world, `${A}-0`, `${B}-0`, `${C}-0`);
    await expectRefused(world, `${A}-1`, /ingester-zone-[bc]/);

    await pause(world);
    await expectRefused(world, `${A}-0`, /audit/);
    await mark(world, `${B}-0`);
    await expectWaiting(world, { operation: 'rotation', cause: 'pause' });
    await expectOnlyRemoved(world, []);

    await groupHandle(world).signal('resume');
    await expectEvicted(world, `${A}-0`);
    await expectOnlyRemoved(world, [`${A}-0`, `${B}-0`]);
  }),
);

test.concurrent(
  "lets unready pods go past their own zone's window while the other zones are well",
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 1, a: { replicas: 4 } }), budget());
    await groupKnown(world);
    // Their replacements stay unready too, so the window never has room.
    world.kubelet.keepServingUnready(/zone-a-[012]$/);
    await expectNotReady(world, `${A}-0`, `${A}-1`, `${A}-2`);

    await expectEvicted(world, `${A}-2`);
    await expectRefused(world, `${A}-3`, /ingester-zone-a-[012]/);
    await mark(world, `${A}-0`, `${A}-1`, `${A}-3`);
    await expectOnlyRemoved(world, [`${A}-0`, `${A}-1`, `${A}-2`]);
  }),
);

const app = { name: 'app', image: IMAGE, ports: [{ name: 'http', containerPort: POD_PORT }] };
const proxy = { name: 'proxy', image: 'proxy:1' };

test.concurrent.each([
  ['has the prepare port', { podSpec: { containers: [proxy, app] } }],
  [
    'is the default container',
    {
      prepare: false,
      podSpec: { containers: [proxy, app] },
      podAnnotations: { 'kubectl.kubernetes.io/default-container': 'app' },
    },
  ],
  [
    'is the first, beside a native sidecar',
    { prepare: false, podSpec: { initContainers: [{ ...proxy, restartPolicy: 'Always' }] } },
  ],
])(
  'takes a pod for dead only by the container that %s',
  withZonegate(async (world, _: string, options: object) => {
    await world.deploy(threeZones({ replicas: 1, ...options }), budget());
    await groupKnown(world);
    world.kubelet.keepCrashing(these(world, `${A}-0`), { container: 'proxy' });
    world.kubelet.keepCrashing(these(world, `${B}-0`), { container: 'app' });
    await expectNotReady(world, `${A}-0`, `${B}-0`);
    world.kubelet.keepPending(`${B}-0`);

    await expectRefused(world, `${A}-0`, /ingester-zone-b/);
    await expectEvicted(world, `${B}-0`);
    await mark(world, `${A}-0`);
    await expectWaiting(world, { operation: 'rotation', cause: 'zone-disrupted' });
    await expectOnlyRemoved(world, [`${B}-0`]);
  }),
);

test.concurrent(
  'replaces just the one unready pod that is forced, and not while the group is paused',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 2 }));
    await groupKnown(world);
    await breakPods(world, `${A}-0`, `${A}-1`, `${B}-0`);
    await release(world);
    await pause(world);

    expect(await world.cli('rotate', `${A}-1`, '--force')).toMatchObject({ code: 0 });
    await expectWaiting(world, { operation: 'rotation', cause: 'pause' });
    await expectOnlyRemoved(world, []);
    await groupHandle(world).signal('resume');
    await expectOnlyRemoved(world, [`${A}-1`]);
  }),
);

test.concurrent(
  'replaces pods that have been unready for long enough, one zone at a time',
  withZonegate(async (world) => {
    const after = (time: string) => ({ 'zonegate.io/replace-unready-after': time });
    await world.deploy(threeZones({ replicas: 1, c: { annotations: after('1h') } }));
    await groupKnown(world);
    await breakPods(world, `${A}-0`, `${B}-0`);
    await release(world);
    await expectWaiting(world, { operation: 'rotation', cause: 'zone-disrupted' });
    await expectOnlyRemoved(world, []);

    const letStop = world.kubelet.keepTerminating(/./);
    await annotate(world, C, after('6s'));
    await eventually(() => expect(removed(world)).not.toEqual([]));
    await expectOnlyRemoved(world, [removed(world)[0]]);
    letStop();
    await expectRolledOut(world);
    expect(removed(world).at(-1)).toBe(`${C}-0`);
  }),
);

test.concurrent(
  'evicts a pod that has been unready for long enough, but not beside a fresh failure',
  withZonegate(async (world) => {
    const annotations = { 'zonegate.io/replace-unready-after': '1h' };
    await world.deploy(threeZones({ replicas: 1, annotations }), budget());
    await groupKnown(world);
    await breakPods(world, `${A}-0`, `${B}-0`);
    const backdate = async (name: string) => {
      const pod = world.kubelet.pod(name);
      pod.readyChangedAtMs -= 2 * 3600_000;
      await pod.setReady(false);
    };

    await backdate(`${A}-0`);
    await expectRefused(world, `${A}-0`, /ingester-zone-b/);
    await backdate(`${B}-0`);
    await expectRefused(world, `${C}-0`, /ingester-zone-[ab]/);
    world.kubelet.keepTerminating(`${A}-0`);
    await expectEvicted(world, `${A}-0`);
    await expectRefused(world, `${B}-0`, /ingester-zone-a/);
  }),
);
