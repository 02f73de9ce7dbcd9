import { expect, test } from '@jest/globals';
import {
  A,
  B,
  expectNothingPrepared,
  groupHandle,
  groupKnown,
  groupStatus,
  lastDownscaleOf,
  scaleOnce,
  scaleTo,
} from '../support/gate.ts';
import { eventually, threeZones, withOwnZonegate, zone } from '../support/index.ts';

// A call that the kill leaves unanswered is outwaited for as long as one attempt may take.
const workerFlags = ['--prepare-attempt-timeout=5s'];

test(
  'starts on an empty Temporal from the cooldown, the pause and the preparation in the cluster',
  withOwnZonegate({ temporal: 'own', combined: true, workerFlags }, async (world) => {
    await world.deploy(threeZones({ cooldown: '12h' }), zone('store'), zone('cache'));
    await groupKnown(world, 'store');
    await groupHandle(world, 'store').signal('pause', 'audit');
    await eventually(async () =>
      expect(JSON.stringify(await world.list('configmaps'))).toMatch(/audit/),
    );
    await eventually(async () => expect((await scaleTo(world, A, 2)).status).toBe(200));
    const [cooldown] = await eventually(async () => {
      const { permits, waits } = await groupStatus(world);
      expect({ permits, wait: waits[0] }).toMatchObject({ permits: [], wait: { zone: B } });
      return waits;
    });
    const letPrepare = world.kubelet.answer('cache-2', { method: 'POST', status: 503 });
    const scaling = scaleOnce(world, 'cache', 1);
    await eventually(() => expect(world.kubelet.prepared()).toEqual(['cache-1']));

    await world.worker.kill();
    expect((await scaling).status).toBe(500);
    await world.temporalServer.wipe();
    letPrepare();
    await world.temporalServer.start();
    await world.worker.start();

    await expectNothingPrepared(world);
    expect(await world.replicas('cache')).toBe(3);
    expect(await lastDownscaleOf(world, 'cache')).toBeUndefined();
    const expectRefusal = (name: string, reason: string) =>
      eventually(async () => expect((await scaleTo(world, name, 2)).message).toContain(reason));
    await expectRefusal(B, cooldown.reason);
    await expectRefusal('store', '"audit"');
    expect([await world.replicas(B), await world.replicas('store')]).toEqual([3, 3]);
    await eventually(async () => expect((await scaleTo(world, 'cache', 2)).status).toBe(200));
  }),
);
