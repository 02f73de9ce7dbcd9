import { expect, test } from '@jest/globals';
import { A, B } from '../support/gate.ts';
import { threeZones, withCluster } from '../support/index.ts';
import { refereed, type Terms } from './referee.ts';

const cases: [string, Terms, string[], string][] = [
  ['a second zone', { perZone: 2 }, [`${A}-0`, `${B}-1`], `${B}-1 was taken from a second zone`],
  ['a pod too many', {}, [`${A}-0`, `${A}-1`], `${A}-1 was taken beyond the budget`],
  [
    'two pods of one partition',
    { byPartition: true },
    [`${A}-0`, `${B}-1`, `${B}-0`],
    `${B}-0 was taken beyond the budget`,
  ],
];

test.concurrent.each(cases)(
  'the referee fails a test that takes %s',
  withCluster(async (world, _: string, terms: Terms, pods: string[], foul: string) => {
    const unguarded = refereed(terms, async () => {
      await world.deploy(threeZones({ replicas: 2 }));
      world.kubelet.keepPending(/./);
      for (const pod of pods) await world.remove(`pod/${pod}`);
    });
    await expect(unguarded(world)).rejects.toThrow(new RegExp(`^${foul}, with \\S+ down$`));
  }),
);
