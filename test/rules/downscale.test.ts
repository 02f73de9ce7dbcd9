import { expect, test } from '@jest/globals';
import { invalid, valid } from '../../rules/parsed.ts';
import { released } from '../../rules/permits.ts';
import { hasShrunk } from '../../rules/preparation.ts';
import { reconcile } from '../../rules/reconcile.ts';
import { HOUR_MS } from '../../rules/time.ts';
import { rankVictims } from '../../rules/victims.ts';
import {
  budget,
  eviction,
  MISSING,
  NOW_MS,
  OUTDATED,
  PENDING,
  pod,
  shrink,
  situation,
  type SituationSketch,
  TERMINATING,
  UNREADY,
  workload,
  zone,
} from './builders.ts';

const verdictOn = (sketch: SituationSketch, request = shrink('a')) =>
  reconcile(situation(sketch), [request]).verdicts[0];
const GRANTED = { kind: 'downscaling' };

test.each([
  ['is not ready', { pods: { 0: UNREADY } }],
  ['is missing', { pods: { 0: MISSING } }],
  ['is terminating beyond the range', { pods: { 7: TERMINATING } }],
  ['is still there beyond the range', { pods: { 3: {} } }],
  ['is not yet available', { workload: { minReadyMs: 2 * HOUR_MS } }],
  ['is outdated', { pods: { 0: OUTDATED } }],
  [
    'is about to be updated by the controller',
    { workload: { selfUpdatingFrom: 0 }, pods: { 0: OUTDATED } },
  ],
])("refuses a shrink while another zone's pod %s, and allows that zone's own", (_, b) => {
  expect(verdictOn({ b })).toMatchObject({ cause: 'zone-disrupted' });
  expect(verdictOn({ b }, shrink('b'))).toMatchObject(GRANTED);
});

test('is not held by outdated pods that nobody is going to roll', () => {
  expect(
    verdictOn({ b: { everyPod: OUTDATED, settings: { rolloutPaused: valid(true) } } }),
  ).toMatchObject(GRANTED);
  expect(
    verdictOn({ b: { workload: { selfUpdatingFrom: 1 }, pods: { 0: OUTDATED } } }),
  ).toMatchObject(GRANTED);
});

test("does not trust another zone's status while it lags behind the spec", () => {
  expect(verdictOn({ b: { workload: { statusIsCurrent: false } } })).toMatchObject({
    cause: 'busy',
  });
});

test('grants one zone of a batch, joins its repeat, and makes another target wait', () => {
  const { verdicts, ledger } = reconcile(situation(), [
    shrink('a'),
    shrink('b'),
    shrink('a'),
    shrink('a', 1),
  ]);
  expect(verdicts).toMatchObject([
    GRANTED,
    { cause: 'zone-disrupted' },
    verdicts[0],
    { cause: 'busy' },
  ]);
  expect(ledger.downscales).toHaveLength(1);
});

test('does not prepare a pod whose eviction has just been allowed', () => {
  const { verdicts } = reconcile(situation({ budgets: [budget()] }), [
    eviction('a-2'),
    shrink('a'),
  ]);
  expect(verdicts).toMatchObject([{ kind: 'granted' }, { cause: 'busy' }]);
});

test('starts nothing for a request whose deadline has passed', () => {
  expect(verdictOn({}, { ...shrink('a'), deadlineMs: NOW_MS })).toMatchObject({
    cause: 'overloaded',
  });
});

test.each([
  [1, 12],
  [12, 1],
  [0, 12],
])('cools down for the longer of %d h and %d h, to the millisecond', (own, other) => {
  const sketch = {
    a: { settings: { minTimeMs: valid(own * HOUR_MS) } },
    b: { settings: { minTimeMs: valid(other * HOUR_MS), lastDownscaleMs: valid(NOW_MS) } },
  };
  const untilMs = NOW_MS + 12 * HOUR_MS;
  expect(verdictOn({ ...sketch, nowMs: untilMs - 1 })).toMatchObject({
    cause: 'cooldown',
    untilMs,
  });
  expect(verdictOn({ ...sketch, nowMs: untilMs })).toMatchObject(GRANTED);
  expect(verdictOn(sketch, shrink('b'))).toMatchObject(GRANTED);
});

test('takes an unreadable last-downscale for a running cooldown, unless there is no min-time', () => {
  const lastDownscaleMs = invalid('b has a bad last-downscale');
  expect(verdictOn({ b: { settings: { lastDownscaleMs, minTimeMs: valid(1) } } })).toMatchObject({
    reason: 'b has a bad last-downscale',
  });
  expect(verdictOn({ b: { settings: { lastDownscaleMs } } })).toMatchObject(GRANTED);
});

test('starts the cooldown of a shrink that it did not grant, in the reconcile that notices it', () => {
  const all = { settings: { minTimeMs: valid(HOUR_MS) } };
  const { ledger } = reconcile(situation({ all }), []);
  const noticed = reconcile(situation({ all, ledger, b: { replicas: 2 } }), [shrink('a')]);
  expect(noticed).toMatchObject({ unrecorded: ['b'], verdicts: [{ cause: 'cooldown' }] });
});

test.each([
  ['a Pending pod with no volume', PENDING, valid(new Map()), 'free'],
  ['a missing pod with no volume', MISSING, valid(new Map()), 'free'],
  [
    'a Pending pod on its own new volume',
    PENDING,
    valid(new Map([[2, NOW_MS - 2 * HOUR_MS]])),
    'free',
  ],
  ['a Pending pod on an older volume', PENDING, valid(new Map([[2, 0]])), 'refused'],
  ['a missing pod that has a volume', MISSING, valid(new Map([[2, 0]])), 'refused'],
  ['a Pending pod whose volumes are unknown', PENDING, invalid('forbidden'), 'refused'],
])('judges the removal of %s while another zone is down', (_, top, claimedAtMs, kind) => {
  expect(
    verdictOn({ a: { pods: { 2: top }, claimedAtMs }, b: { pods: { 0: UNREADY } } }),
  ).toMatchObject({ kind });
});

test('takes back a count of two billion, and names the way out of a partial scale-up', () => {
  const a = { ...zone('a'), workload: workload('a', { range: { first: 0, count: 2e9 } }) };
  const zones = [a, zone('b', { pods: { 0: UNREADY } })];
  expect(verdictOn({ zones }, shrink('a', 3, 2e9))).toEqual({ kind: 'free' });
  expect(verdictOn({ zones }, shrink('a', 2, 2e9))).toMatchObject({
    reason: expect.stringContaining('Shrinking to 3 removes only'),
  });
  expect(verdictOn({ zones }, shrink('b'))).toMatchObject({
    reason: expect.stringContaining('more pods than'),
  });
});

test('hands the permit of a terminated downscale to a recovery, and holds the other zones', () => {
  const granted = reconcile(situation(), [shrink('a')]).ledger;
  const [{ holder }] = granted.downscales;
  const after = reconcile(situation({ ledger: released(granted, { holder }, NOW_MS) }), [
    shrink('b'),
  ]);
  expect(after.verdicts).toMatchObject([{ cause: 'zone-disrupted' }]);
  expect(after.ledger.downscales).toMatchObject([
    { holder: expect.stringContaining('recovery'), order: { owner: holder, recovery: true } },
  ]);
});

test('sees a shrink that was stored and reversed, but not a mere edit', () => {
  const [{ order }] = reconcile(situation(), [shrink('a')]).ledger.downscales;
  const twiceEdited = { workload: { generation: 3 } };
  expect(hasShrunk(zone('a', twiceEdited), order)).toBe(false);
  expect(
    hasShrunk(zone('a', { ...twiceEdited, pods: { 2: { createdAtMs: NOW_MS } } }), order),
  ).toBe(true);
  expect(hasShrunk(zone('a', { ...twiceEdited, pods: { 2: MISSING } }), order)).toBe(true);
});

test("ranks a ReplicaSet's victims as its controller does", () => {
  const ranked = [
    { ...PENDING, node: undefined },
    PENDING,
    UNREADY,
    { deletionCost: '-1' },
    { node: 'shared', readySinceMs: 2 },
    { node: 'shared', readySinceMs: 1 },
    { restarts: 3 },
    { createdAtMs: NOW_MS },
    {},
  ].map((state, index) => pod(workload('querier'), index, state));
  expect(rankVictims(ranked.toReversed())).toEqual(ranked);
});

test('lets no pod past a delay that started after its mirror had decided', () => {
  const delay = valid({
    lengthMs: HOUR_MS,
    endpoint: { scheme: 'http', port: 80, path: '/' } as const,
  });
  const reference = { group: '', kind: 'ReplicaTemplate', name: 'a' };
  const source = valid({ kind: 'mirror', reference, writeBack: false } as const);
  const a = { settings: { delay, source }, mirrored: valid(2) };
  const following = (mostDataHolders: number) => ({
    ...shrink('a'),
    byFollower: true,
    mostDataHolders,
  });
  expect(verdictOn({ a }, following(1))).toMatchObject(GRANTED);
  expect(verdictOn({ a }, following(0))).toMatchObject({ cause: 'stale' });
  expect(verdictOn({ a })).toMatchObject({ cause: 'delay' });
});
