import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { newCluster } from './model-cluster.ts';
import { Gate } from './model-gate.ts';
import { converge, STEPS } from './model-steps.ts';

const SEED = Number(process.env.MODEL_SEED ?? 1);
const RUNS = Number(process.env.MODEL_RUNS ?? 2000);

const setups = fc.record({
  minTimesMs: fc.array(fc.constantFrom(0, 30_000, 120_000), { minLength: 3, maxLength: 3 }),
  maxUnavailable: fc.integer({ min: 1, max: 2 }),
  chained: fc.boolean(),
  volumes: fc.boolean(),
});

const names = Object.entries(STEPS).flatMap(([name, [weight]]) => Array(weight).fill(name));
const sequences = fc.array(fc.tuple(fc.constantFrom(...names), fc.nat(2), fc.nat(23)), {
  maxLength: 100,
  size: 'max',
});

// Running to the end costs several times as much as the sequence itself.
const isFinished = fc.constantFrom(true, false, false, false);

// A model in which one of these never came about would prove nothing of it.
const OUTCOMES = [
  ...['shrink stored', 'pod deleted', 'undone', 'terminated', 'stale read'],
  ...['downscale free', 'eviction free', 'eviction granted', 'rotation granted'],
  ...['zone-disrupted', 'cooldown', 'budget', 'pause', 'busy', 'stale', 'bad-value', 'unreadable'],
];

test('keeps every promise at each step of a random sequence, and then converges', () => {
  const counts = new Map<string, number>();
  const count = (outcome: string) => counts.set(outcome, (counts.get(outcome) ?? 0) + 1);
  fc.assert(
    fc.property(setups, sequences, isFinished, (setup, sequence, finish) => {
      const cluster = newCluster(setup);
      const gate = new Gate(cluster, count);
      for (const [name, zoneIndex, choice] of sequence) {
        cluster.nowMs++;
        STEPS[name][1]({ gate, cluster, zone: cluster.zones[zoneIndex], choice });
        gate.oracle.checkAfterStep();
      }
      if (finish) converge(gate);
    }),
    { seed: SEED, numRuns: RUNS, unbiased: true },
  );
  expect(OUTCOMES.filter((outcome) => (counts.get(outcome) ?? 0) < RUNS / 50)).toEqual([]);
});
