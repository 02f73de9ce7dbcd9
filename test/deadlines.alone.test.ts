import { expect, test } from '@jest/globals';
import { refereed } from './rotation/referee.ts';
import { PATIENCE, podsOf, ZONES } from './rotation/steps.ts';
import { A, B, C, expectOutcomes, lastDownscaleOf, scaleTo } from './support/gate.ts';
import { budget, deployment, eventually, sharedZonegate, threeZones } from './support/index.ts';

// These promises hold a deadline, so no other test runs beside them.
const withZonegate = sharedZonegate({ spareNamespaces: 0 });

test(
  'follows down a chain, each zone 6 to 8 s after the one before, each step with its history',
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
      expect(world.kubelet.removals[index + 1].atMs - lastDownscaleMs).toBeLessThanOrEqual(8000);
    }
  }),
);

test(
  'answers over 200 evictions at once with yes or 429, and serves others meanwhile',
  withZonegate(
    refereed({ perZone: 6 }, async (world, referee) => {
      const tenth = budget('ingester', { maxUnavailablePercentage: 10 });
      await world.apply(threeZones({ replicas: 67 }), tenth, deployment('querier'));
      await world.settled(PATIENCE);
      world.kubelet.keepTerminating(/^ingester/);
      const flood = () => Promise.all(podsOf(ZONES, 67).map((pod) => world.evict(pod)));

      const [answers, unbudgeted] = await Promise.all([
        flood(),
        world.evict(world.kubelet.pod(/^querier/).name),
      ]);
      expect(unbudgeted.status).toBe(201);
      // A busy machine may need several rounds to use the budget up.
      await eventually(async () => {
        if ((await referee.taken()).length >= 6) return;
        answers.push(...(await flood()));
        throw new Error('The budget is not used up.');
      }, PATIENCE);
      expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([201, 429]));
      const zones = (await referee.judge()).map(({ zone }) => zone);
      expect(zones).toEqual(Array(6).fill(zones[0]));
    }),
  ),
);
