import { expect, test } from '@jest/globals';
import { A, groupHandle, groupKnown, scaleTo } from '../support/gate.ts';
import {
  eventually,
  sharedZonegate,
  threeZones,
  type World,
  zone,
  type ZonegateWorld,
} from '../support/index.ts';

const STATE = 'configmaps/zonegate-state';
const CONFIG_MAP_BYTES = 1024 * 1024;
const WATCHDOG_PAUSE = 'pause._watchdog_probe';

const workerFlags = ['--sweep-interval=1s', '--resync-interval=1s'];
const withZonegate = sharedZonegate({ workerFlags, spareNamespaces: 0 });

async function entries(world: World): Promise<Record<string, string>> {
  return (await world.get(STATE)).data ?? {};
}

function expectKeys(world: World, keys: string[]): Promise<void> {
  return eventually(async () => expect(Object.keys(await entries(world)).sort()).toEqual(keys));
}

function expectPauseCopied(world: World, reason: string): Promise<void> {
  return eventually(async () => {
    expect(JSON.parse((await entries(world))['pause.ingester'])).toMatchObject({ reason });
  });
}

async function problemsShown(world: ZonegateWorld): Promise<string[]> {
  const { stdout } = await world.cli('status', 'ingester', '-ojson', '--request-timeout=1m');
  return JSON.parse(stdout).problems.map(({ message }: any) => message);
}

/** Entries of groups that are long gone, every other one unreadable, of just that size in all. */
function leftovers(memory: string, bytes: number): Record<string, string> {
  const texts = Array.from({ length: 10 }, (_, index) => {
    const name = `gone-${index}`;
    const pod = { kind: 'rotation', zone: `${name}-zone-a`, pod: `${name}-zone-a-0`, uid: name };
    const permit = { ...pod, holder: 'a rotation', sinceMs: 1, lapsesAtMs: 2 };
    return Object.entries({
      pause: JSON.stringify({ reason: 'forgotten', since: '2020-01-01T00:00:00Z' }),
      permits: JSON.stringify({ downscales: [], pods: [permit] }),
      memory: memory.replaceAll('store', name),
    }).map(([part, text]) => [`${part}.${name}`, index % 2 === 0 ? text : 'damaged']);
  }).flat();
  const each = Math.floor(bytes / texts.length);
  const sizeOf = (index: number) => (index === 0 ? each + (bytes % texts.length) : each);
  return Object.fromEntries(texts.map(([key, text], index) => [key, text.padEnd(sizeOf(index))]));
}

test.concurrent(
  'keeps no permits after a rollout, and nothing once the group is deleted',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { annotations: { 'rollout-max-unavailable': '3' } }));
    await groupKnown(world);
    await world.setImage(A, 'ingester:2');
    await eventually(() => expect(world.kubelet.removals).toHaveLength(3));
    await world.settled();
    await expectKeys(world, ['memory.ingester']);

    await world.remove(A);
    await expectKeys(world, []);
  }),
);

test.concurrent(
  'keeps nothing of a group that is deleted while it is paused in the middle of a rollout',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 1 }));
    await groupKnown(world);
    world.kubelet.keepUnready({ image: 'ingester:2' });
    await world.setImage(A, 'ingester:2');
    await eventually(() => expect(world.kubelet.removals).toHaveLength(1));
    await groupHandle(world).signal('pause', 'audit');
    await expectPauseCopied(world, 'audit');

    for (const letter of 'abc') await world.remove(`ingester-zone-${letter}`);
    await expectKeys(world, []);
  }),
);

test.concurrent(
  'prunes a ConfigMap that is full of groups long gone, and keeps what is in use',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { replicas: 1 }), zone('store-zone-a'));
    await Promise.all([groupKnown(world), groupKnown(world, 'store')]);
    await groupHandle(world).signal('pause', 'audit');
    await expectKeys(world, ['memory.ingester', 'memory.store', 'pause.ingester']);
    const watchdogPause = JSON.stringify({ reason: 'moving', since: '2020-01-01T00:00:00Z' });
    await world.patch(STATE, { data: { [WATCHDOG_PAUSE]: watchdogPause } });
    await eventually(async () => {
      const inUse = await entries(world);
      const room = CONFIG_MAP_BYTES - Buffer.byteLength(Object.values(inUse).join(''));
      await world.patch(STATE, { data: leftovers(inUse['memory.store'], room) });
    });

    await eventually(async () => {
      expect(await scaleTo(world, 'store-zone-a', 2)).toEqual({ status: 200, message: '' });
    });
    await expectKeys(world, ['memory.ingester', 'memory.store', WATCHDOG_PAUSE, 'pause.ingester']);
    await expectPauseCopied(world, 'audit');
  }),
);

test.concurrent(
  'prunes a deleted group of which only the permits cannot be read',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { replicas: 1 }));
    await expectKeys(world, ['memory.ingester']);
    const memory = (await entries(world))['memory.ingester'].replaceAll('ingester', 'gone');
    await world.patch(STATE, { data: { 'memory.gone': memory, 'permits.gone': 'damaged' } });
    await expectKeys(world, ['memory.ingester']);
  }),
);

test.concurrent(
  'copies a pause again when its ConfigMap is deleted',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { replicas: 1 }));
    await groupKnown(world);
    await groupHandle(world).signal('pause', 'audit');
    await expectPauseCopied(world, 'audit');
    await world.remove(STATE);
    await expectPauseCopied(world, 'audit');
  }),
);

test.concurrent(
  'says in its status and in an Event that a pause cannot be copied, until it can',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { replicas: 1 }));
    await groupKnown(world);
    await expectKeys(world, ['memory.ingester']);
    await world.patch(STATE, { immutable: true });
    await groupHandle(world).signal('pause', 'audit');

    await eventually(async () => {
      const warning = expect.objectContaining({ type: 'Warning', reason: 'CopyFailed' });
      expect(await world.events(A)).toContainEqual(warning);
    });
    await eventually(async () => {
      expect(await problemsShown(world)).toEqual([expect.stringContaining('zonegate-state')]);
    });

    await world.remove(STATE);
    await expectPauseCopied(world, 'audit');
    await eventually(async () => expect(await problemsShown(world)).toEqual([]));
  }),
);
