import { expect, test } from '@jest/globals';
import {
  A,
  B,
  expectEvent,
  expectNothingPrepared,
  groupHandle,
  groupKnown,
  groupStatus,
  lastDownscaleOf,
  responseOf,
  scaleOnce,
  scaleTo,
} from '../support/gate.ts';
import { eventually, threeZones, withOwnZonegate, zone } from '../support/index.ts';

const UNREACHABLE = {
  status: 403,
  message: expect.stringMatching(/Temporal at .* gave no verdict \(it cannot be reached\)/),
};
const UNANSWERED = {
  status: 429,
  message: expect.stringMatching(/Temporal at .* gave no verdict \(it did not answer in time\)/),
};

test.concurrent(
  'leaves no pod prepared when worker and webhook are killed in mid-preparation',
  withOwnZonegate(
    { workerFlags: ['--write-timeout=2s', '--prepare-attempt-timeout=8s'] },
    async (world) => {
      await world.deploy(threeZones({ cooldown: '12h' }));
      world.kubelet.answer(`${A}-2`, { method: 'POST', hang: true, times: 1 });
      const scaling = scaleOnce(world, A, 1);
      await eventually(() => expect(world.kubelet.prepared()).toHaveLength(2));
      await Promise.all([world.worker.kill(), world.webhook.kill()]);
      expect((await scaling).status).toBe(500);

      // An update that removes no pod needs no webhook, so an upgrade of the chart goes through.
      expect(
        await responseOf(world.patch(B, { metadata: { labels: { release: '2' } } })),
      ).toMatchObject({ status: 200 });
      expect(await scaleOnce(world, B, 4)).toMatchObject({ status: 200 });

      await Promise.all([world.worker.start(), world.webhook.start()]);
      await expectNothingPrepared(world);
      expect(await world.replicas(A)).toBe(3);
      expect(await lastDownscaleOf(world, A)).toBeUndefined();
    },
  ),
);

test.concurrent(
  'refuses guarded shrinks while Temporal is down, passes all else, and recovers',
  withOwnZonegate({ temporal: 'own', matchConditions: false }, async (world) => {
    await world.deploy(
      threeZones({ cooldown: '12h' }),
      zone('cache', { prepare: false, group: null }),
      zone('store'),
    );
    await groupKnown(world, 'store');
    await groupHandle(world, 'store').signal('pause', 'audit');
    expect(await scaleTo(world, A, 2)).toMatchObject({ status: 200 });
    await eventually(async () => expect(await groupStatus(world)).toMatchObject({ permits: [] }));
    await world.temporalServer.kill();

    expect(await scaleOnce(world, A, 1)).toMatchObject(UNREACHABLE);
    expect(await scaleOnce(world, 'cache', 1)).toMatchObject({ status: 200 });
    expect(await scaleOnce(world, B, 4)).toMatchObject({ status: 200 });
    expect((await fetch(`${world.webhook.httpUrl}/ready`)).status).toBe(200);
    // The cooldown holds only pods that have run.
    await world.settled();

    await world.temporalServer.start();
    await eventually(async () =>
      expect((await scaleOnce(world, B, 3)).message).toMatch(/12h cooldown/),
    );
    await eventually(async () =>
      expect((await scaleOnce(world, 'store', 2)).message).toMatch(/"audit"/),
    );
    await eventually(async () =>
      expect(await scaleOnce(world, A, 1)).toMatchObject({ status: 200 }),
    );
  }),
);

test.concurrent(
  'refuses while no worker runs, prepares nothing later, and honours the break-glass',
  withOwnZonegate({}, async (world) => {
    await world.deploy(threeZones({ cooldown: '12h' }), zone('store', { replicas: 1 }));
    await Promise.all([groupKnown(world), groupKnown(world, 'store')]);
    await world.worker.kill();
    await world.remove('store');
    expect(await scaleOnce(world, A, 2)).toMatchObject(UNANSWERED);

    const bypass = (until: string) =>
      world.patch(B, { metadata: { annotations: { 'zonegate.io/bypass-until': until } } });
    await bypass(new Date(Date.now() - 1000).toISOString());
    expect(await scaleOnce(world, B, 2, { timeout: '4s' })).toMatchObject(UNANSWERED);
    await bypass(new Date(Date.now() + 3600_000).toISOString());
    expect(await world.scale(B, 2)).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/Warning: .*pods leave unprepared/),
    });
    await expectEvent(world, B, 'Bypassed', /from 3 to 2/);

    await world.worker.start();
    await expectEvent(world, B, 'UngatedShrink', /The cooldown starts once they are gone/);
    await eventually(async () =>
      expect((await scaleOnce(world, A, 2)).message).toMatch(/12h cooldown/),
    );
    // The requests that timed out reach the group late, and must start nothing.
    expect(world.kubelet.calls).toEqual([]);
    await eventually(async () => {
      const { status } = await groupHandle(world, 'store').describe();
      expect(status.name).toBe('COMPLETED');
    });
  }),
);

test.concurrent(
  'takes over a group that was left on another task queue, pause and all',
  withOwnZonegate({ combined: true, workerFlags: ['--resync-interval=2s'] }, async (world) => {
    await world.deploy(zone(A));
    await groupKnown(world);
    await groupHandle(world).signal('pause', 'audit');
    await expectEvent(world, A, 'Paused', /"audit"/);

    world.worker.args.push(`--task-queue=${world.namespace}-next`);
    await world.worker.restart();
    await eventually(async () => {
      expect(await groupHandle(world).describe()).toMatchObject({
        taskQueue: `${world.namespace}-next`,
      });
    });
    expect((await scaleTo(world, A, 2)).message).toMatch(/"audit"/);
  }),
);
