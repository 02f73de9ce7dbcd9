import { expect, test } from '@jest/globals';
import { A, B, C, expectOutcomes, lastDownscaleOf, scaleTo } from '../support/gate.ts';
import { sharedZonegate, threeZones } from '../support/index.ts';

// With no resync, only its timer can end a cooldown.
const withZonegate = sharedZonegate({ spareNamespaces: 0, workerFlags: ['--resync-interval=24h'] });

test(
  'follows down a chain, a cooldown apart, each step with its history',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ chained: true, cooldown: '6s' }));
    expect(await scaleTo(world, A, 2)).toMatchObject({ status: 200 });
    await expectOutcomes(world, 'follow', ['followed', 'followed']);
    await expectOutcomes(world, 'downscale', ['done', 'done', 'done']);

    expect(world.kubelet.removals).toMatchObject(
      [A, B, C].map((name) => ({ pod: `${name}-2`, prepared: true })),
    );
    const calledAtMs = world.kubelet.calls.map(({ atMs }) => atMs);
    for (const [index, before] of [A, B].entries()) {
      const lastDownscaleMs = Date.parse((await lastDownscaleOf(world, before))!);
      expect(calledAtMs[index + 1] - lastDownscaleMs).toBeGreaterThanOrEqual(6000);
    }
  }),
);
