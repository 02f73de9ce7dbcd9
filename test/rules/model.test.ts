import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { run, sequences } from './model-run.ts';

const SEED = Number(process.env.MODEL_SEED ?? 1);
const RUNS = Number(process.env.MODEL_RUNS ?? 700);

// A model in which one of these never came about would prove nothing of it.
const OUTCOMES = [
  // What was granted and stored.
  ...['downscale free', 'eviction free', 'eviction granted', 'rotation granted'],
  ...['gated shrink', 'free shrink', 'overridden shrink', 'delay served'],
  ...['gated deletion', 'free deletion', 'overridden deletion', 'overdue pod'],
  ...['eviction by partition', 'rollback past the query'],
  // Why something was refused.
  ...['zone-disrupted', 'cooldown', 'cooldown beside an orphaned zone', 'budget', 'pause'],
  ...['busy', 'stale', 'bad-value', 'unreadable', 'delay', 'unclean', 'preparation-failed'],
  ...['release', 'health-failed', 'health-unknown'],
  // How downscales and their pods ended.
  ...['ended done', 'ended unclean', 'ended failed', 'ended withdrawn', 'ended by force'],
  ...['pod left', 'pod killed', 'exit unseen', 'flush failed', 'kill acknowledged'],
  ...['undone', 'undone in the background', 'restarted to undo', 'taken back after a shrink'],
  // What else the group went through.
  ...['stale read', 'Temporal lost', 'version 1', 'orphaned', 'repaired', 'converged'],
  ...['held by the ring', 'Deployment shrunk', 'write failed by mishap'],
];

test('loses no write and keeps every promise in a random sequence, and then converges', () => {
  const counts = new Map<string, number>();
  const count = (outcome: string) => counts.set(outcome, (counts.get(outcome) ?? 0) + 1);
  fc.assert(
    fc.property(sequences, (sequence) => run(sequence, count)),
    { seed: SEED, numRuns: RUNS, unbiased: true },
  );
  expect(OUTCOMES.filter((outcome) => (counts.get(outcome) ?? 0) < RUNS / 200)).toEqual([]);
});
