import { describe, expect, test } from '@jest/globals';
import { withRing } from '../../rules/application.ts';
import { valid } from '../../rules/parsed.ts';
import { reconcile } from '../../rules/reconcile.ts';
import { planRotation } from '../../rules/rotation.ts';
import type { RingMismatches } from '../../rules/snapshot.ts';
import { budget, byOrdinal, eviction, situation, uidOf } from './builders.ts';

const ROTATING_A = { rotation: { zone: 'a', replacing: {}, exempt: [] } };

function withMismatches(ring: RingMismatches, rule = {}) {
  const snapshot = { application: { ring: valid(ring), queries: {} } };
  const seen = situation({ snapshot, budgets: [budget(rule)], ledger: ROTATING_A });
  return { ...seen, snapshot: withRing(seen.snapshot, []) };
}

// kubectl shows such a pod as Ready, or not at all, so its name alone explains nothing.
describe.each<[string, RingMismatches, string]>([
  [
    'a Ready pod that is not ACTIVE',
    { inactive: { [uidOf('a-1')]: 'JOINING in the ring' }, podless: [] },
    '; a-1 is JOINING in the ring',
  ],
  [
    'a member whose pod is gone',
    { inactive: {}, podless: [{ name: 'a-7', zone: 'a' }] },
    '; a-7 is gone but in the ring; have the ring forget a member whose pod is gone, or run "zonegate acknowledge ingester"',
  ],
])('%s', (_, ring, hint) => {
  test("is explained in the wait of its own zone's rotation", () => {
    const reason = expect.stringContaining(`must be available first${hint}`);
    expect(planRotation(withMismatches(ring))).toMatchObject({ by: { reason } });
  });

  test('is explained where it has used up the budget of an eviction', () => {
    const { verdicts } = reconcile(withMismatches(ring), [eviction('a-0')]);
    expect(verdicts).toMatchObject([{ cause: 'budget', reason: expect.stringContaining(hint) }]);
  });

  test('is explained where it has used up its partition', () => {
    const partitionOf = (pod: string) => (pod === 'a-7' ? '1' : byOrdinal(pod));
    const { verdicts } = reconcile(withMismatches(ring, { partitionOf }), [eviction('b-1')]);
    expect(verdicts).toMatchObject([{ cause: 'budget', reason: expect.stringContaining(hint) }]);
  });
});
