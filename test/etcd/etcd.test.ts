import { expect, test } from '@jest/globals';
import type { Removal } from '../../sandbox/kubelet/kubelet.ts';
import { processPods } from '../../sandbox/kubelet/process/process-runner.ts';
import { reservePort } from '../../sandbox/ports.ts';
import { findProgram } from '../../sandbox/programs.ts';
import { budget, eventually, servers, withOwnZonegate, type World } from '../support/index.ts';
import { etcdZones, MEMBERS } from './members.ts';
import { keysAt, Writer } from './writer.ts';

/** The members that can vote: each has joined, its first process runs, and it has no SIGTERM. */
function voters(world: World): string[] {
  return world.kubelet
    .pods()
    .filter((pod) => pod.ready && pod.restartCount === 0 && pod.leavingSinceMs === undefined)
    .map(({ name }) => name);
}

async function expectMoreWrites(writer: Writer): Promise<void> {
  const before = writer.acknowledged.length;
  await eventually(() => expect(writer.acknowledged.length).toBeGreaterThan(before + 5));
}

test('keeps the quorum and every write of a real etcd through a rollout and a drain', async () => {
  const clientPort = await reservePort();
  const runnerFor = processPods({ etcd: await findProgram('etcd') }, servers());
  let recordStop: (removal: Removal) => void = () => undefined;
  const kubelet = { runnerFor, onRemoval: (removal: Removal) => recordStop(removal) };

  await withOwnZonegate({ combined: true, kubelet }, async (world) => {
    // Quorum is judged by who can vote, since an election also makes writes fail for a while.
    const stops: { pod: string; votersLeft: number }[] = [];
    recordStop = ({ pod }) => stops.push({ pod, votersLeft: voters(world).length });
    await world.deploy(await etcdZones(clientPort), budget('etcd'));
    const urls = () =>
      world.kubelet.pods().flatMap(({ ip }) => (ip ? `http://${ip}:${clientPort}` : []));
    const writer = new Writer(urls);
    world.cleanup.add(() => writer.stop());
    await expectMoreWrites(writer);

    await Promise.all(MEMBERS.map((name) => world.setImage(name, 'etcd:2')));
    await eventually(() => {
      expect(world.kubelet.pods({ image: 'etcd:2' })).toHaveLength(3);
      expect(voters(world)).toHaveLength(3);
    });
    await expectMoreWrites(writer);

    // One kubectl would drain its nodes one after another.
    const nodes = world.kubelet.pods().map(({ nodeName }) => nodeName!);
    const drains = await Promise.all(nodes.map((node) => world.kubectl('drain', node)));
    expect(drains).toMatchObject([{ code: 0 }, { code: 0 }, { code: 0 }]);
    await eventually(() => expect(voters(world)).toHaveLength(3));
    await expectMoreWrites(writer);
    await writer.stop();

    expect(stops.filter(({ votersLeft }) => votersLeft < 2)).toEqual([]);
    expect(stops.map(({ pod }) => pod).sort()).toEqual(
      MEMBERS.flatMap((name) => [`${name}-0`, `${name}-0`]),
    );
    for (const url of urls()) {
      const held = await eventually(() => keysAt(url));
      expect(writer.acknowledged.filter((key) => !held.has(key))).toEqual([]);
    }
  })();
}, 360_000);
