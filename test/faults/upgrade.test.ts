import { cp, mkdtemp, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { PACKAGE_ROOT, ZONEGATE_MAIN } from '../../sandbox/paths.ts';
import { bundleWith } from '../replay/bundle.ts';
import { A, B, groupHandle, groupStatus, scaleOnce, scaleTo, workflows } from '../support/gate.ts';
import { eventually, servers, withOwnZonegate, zone } from '../support/index.ts';

/** Returns the command of a build whose workflow code differs from ours. */
async function buildNextVersion(): Promise<string> {
  const root = await mkdtemp(join(servers().dataFolder, 'next-version-'));
  for (const name of ['dist', 'package.json']) {
    await cp(join(PACKAGE_ROOT, name), join(root, name), { recursive: true });
  }
  await symlink(join(PACKAGE_ROOT, 'node_modules'), join(root, 'node_modules'));
  const { code } = await bundleWith(new URL('patched-change.mjs', import.meta.url));
  await writeFile(join(root, 'dist/workflow-bundle.js'), code);
  return ZONEGATE_MAIN.replace(PACKAGE_ROOT, root);
}

test(
  'carries a cooldown and a preparation over to a worker with other workflow code',
  withOwnZonegate({}, async (world) => {
    const nextVersion = await buildNextVersion();
    await world.deploy(zone(A, { cooldown: '12h' }), zone(B, { leader: A }), zone('store'));
    await eventually(async () => expect((await scaleTo(world, A, 2)).status).toBe(200));
    const { waits } = await eventually(async () => {
      const status = await groupStatus(world);
      expect(status).toMatchObject({ permits: [], waits: [{ zone: B, cause: 'cooldown' }] });
      return status;
    });
    const letPrepare = world.kubelet.answer('store-2', { method: 'POST', status: 503 });
    const firstTry = scaleOnce(world, 'store', 1);
    await eventually(() => expect(world.kubelet.prepared()).toContain('store-1'));
    const [{ holder }] = (await groupStatus(world, 'store')).permits;
    const { runId } = await groupHandle(world).describe();

    await world.worker.terminate();
    expect((await firstTry).status).toBe(429);
    world.worker.args[0] = nextVersion;
    await world.worker.start();

    letPrepare();
    await eventually(async () => expect((await scaleTo(world, 'store', 1)).status).toBe(200));
    const downscale = world.client.workflow.getHandle(holder);
    expect(await downscale.result()).toMatchObject({ kind: 'done', undone: [] });
    expect((await downscale.describe()).memo).toMatchObject({ endedBy: 'the next version' });

    expect((await groupStatus(world)).waits).toEqual(waits);
    expect(await world.replicas(B)).toBe(3);
    const labels = { 'grafana.com/min-time-between-zones-downscale': '1s' };
    await world.patch(A, { metadata: { labels } });
    await eventually(async () => {
      const memo = { outcome: 'followed', endedBy: 'the next version' };
      expect(await workflows(world, 'follow')).toMatchObject([{ memo }]);
    });
    expect(await groupHandle(world).describe()).toMatchObject({ runId });
    expect(world.kubelet.removals.map(({ prepared }) => prepared)).toEqual(Array(4).fill(true));
  }),
);
