import { expect, test } from '@jest/globals';
import { refereed } from './rotation/referee.ts';
import { podsOf, ZONES } from './rotation/steps.ts';
import { budget, deployment, eventually, sharedZonegate, threeZones } from './support/index.ts';

// The API server waits only 10 s for a webhook, so no other test runs beside this one.
const withZonegate = sharedZonegate({ spareNamespaces: 0 });

test(
  'answers over 200 evictions at once with yes or 429, and serves others meanwhile',
  withZonegate(
    refereed({ perZone: 6 }, async (world, referee) => {
      const tenth = budget('ingester', { maxUnavailablePercentage: 10 });
      await world.apply(threeZones({ replicas: 67 }), tenth, deployment('querier'));
      await world.settled();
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
      });
      expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([201, 429]));
      const zones = (await referee.judge()).map(({ zone }) => zone);
      expect(zones).toEqual(Array(6).fill(zones[0]));
    }),
  ),
);
