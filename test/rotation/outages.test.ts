import { expect, test } from '@jest/globals';
import { expectEvicted, expectRefused } from '../drains/steps.ts';
import { A, B } from '../support/gate.ts';
import { budget, eventually, threeZones, withOwnZonegate, zone } from '../support/index.ts';
import { refereed } from './referee.ts';
import { expectRolledOut, podsOf, release, ZONES } from './steps.ts';

test.concurrent(
  'replaces each pod exactly once though the worker is killed twice',
  withOwnZonegate(
    { webhooks: 0 },
    refereed({ perZone: 2 }, async (world, referee) => {
      const annotations = { 'rollout-max-unavailable': '2' };
      await world.deploy(threeZones({ annotations }));
      await release(world);
      for (const victim of [`${A}-0`, `${B}-0`]) {
        await eventually(
          () => expect(world.kubelet.removals.map(({ pod }) => pod)).toContain(victim),
          { intervalMs: 5 },
        );
        await world.worker.restart();
      }
      await expectRolledOut(world);
      expect((await referee.taken()).toSorted()).toEqual(podsOf(ZONES, 3));
    }),
  ),
);

test.concurrent(
  'refuses budgeted evictions with 429 while Temporal is down, and answers the others',
  withOwnZonegate(
    { combined: true, temporal: 'proxied' },
    refereed({}, async (world) => {
      await world.deploy(threeZones({ replicas: 1 }), budget(), zone('cache', { replicas: 1 }));
      await world.temporalProxy.cut();
      await expectRefused(world, `${A}-0`, /Temporal at .* gave no verdict/);
      expect((await world.evict('cache-0')).status).toBe(201);

      await world.remove('cache');
      await eventually(() => expect(world.kubelet.pods(/^cache/)).toEqual([]));
      await world.temporalProxy.restore();
      await expectEvicted(world, `${A}-0`);
    }),
  ),
);
