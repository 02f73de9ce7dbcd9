import { describe, expect, test } from '@jest/globals';
import { hasRolledOut } from '../../rules/candidates.ts';
import type { Situation } from '../../rules/ledger.ts';
import { invalid, valid } from '../../rules/parsed.ts';
import { reconcile } from '../../rules/reconcile.ts';
import { planRotation } from '../../rules/rotation.ts';
import type { PreparationRecord } from '../../rules/snapshot.ts';
import type { RotationRequest } from '../../rules/verdict.ts';
import {
  budget,
  byOrdinal,
  CRASHING as IN_BACK_OFF,
  eviction,
  MARKED,
  MISSING,
  NOW_MS,
  OUTDATED,
  PENDING,
  rotation,
  situation,
  type SituationSketch,
  TERMINATING,
  UNREADY,
  zone,
} from './builders.ts';

const ROLLOUT = { everyPod: OUTDATED };
const CRASHING = { ...OUTDATED, ...IN_BACK_OFF };
const atMost = (pods: number) => ({ maxUnavailable: valid({ pods }) });
const inHand = (name: string) => ({ rotation: { zone: name, replacing: {}, exempt: [] } });

/** The next batch's pods, the reason that there is none, or `done`. */
function next(sketch: SituationSketch): string[] | string {
  const plan = planRotation(situation(sketch));
  if (plan.kind === 'batch') return plan.candidates.map(({ pod }) => pod.name);
  return plan.kind === 'held' ? plan.by.reason : plan.kind;
}

function ask(seen: Situation, request: RotationRequest) {
  const { verdicts, ledger, rotation: nextStep } = reconcile(seen, [request]);
  const [verdict] = verdicts;
  const pods = verdict.kind === 'granted' ? verdict.pods.map(({ name }) => name) : verdict.kind;
  return { pods, ledger, nextStep };
}

describe('the next batch', () => {
  test.each<[string, SituationSketch, string[]]>([
    ['is one pod of the first zone', { all: ROLLOUT }, ['a-0']],
    ['skips zones that are up to date', { c: ROLLOUT }, ['c-0']],
    ['stays in the zone in hand', { all: ROLLOUT, ledger: inHand('b') }, ['b-0']],
    [
      'goes by ordinal, not by name',
      { a: { replicas: 11, pods: { 10: OUTDATED, 2: OUTDATED } } },
      ['a-2'],
    ],
    [
      'rounds a percentage down',
      { a: { ...ROLLOUT, replicas: 5, settings: { maxUnavailable: valid({ percent: 50 }) } } },
      ['a-0', 'a-1'],
    ],
    [
      'is at least one pod for any percentage',
      { a: { ...ROLLOUT, settings: { maxUnavailable: valid({ percent: 1 }) } } },
      ['a-0'],
    ],
    [
      'is one pod where the limit cannot be read',
      { a: { ...ROLLOUT, settings: { maxUnavailable: invalid('bad') } } },
      ['a-0'],
    ],
    [
      'fills what is left of the window',
      { a: { ...ROLLOUT, settings: atMost(2), pods: { 0: MISSING } } },
      ['a-1'],
    ],
    [
      'is in the one zone that is disrupted already',
      { all: { ...ROLLOUT, settings: atMost(2) }, c: { pods: { 0: TERMINATING } } },
      ['c-1'],
    ],
    [
      'keeps to a smaller budget',
      {
        a: { ...ROLLOUT, settings: atMost(3) },
        budgets: [budget({ maxUnavailable: { pods: 2 } })],
      },
      ['a-0', 'a-1'],
    ],
    [
      'is not held by a budget of 0',
      {
        a: { ...ROLLOUT, settings: atMost(2) },
        budgets: [budget({ maxUnavailable: { pods: 0 } })],
      },
      ['a-0', 'a-1'],
    ],
    [
      'passes over a partition that is in its cross-zone delay',
      {
        a: ROLLOUT,
        b: { pods: { 0: { readySinceMs: NOW_MS - 5000 } } },
        budgets: [budget({ partitionOf: byOrdinal, crossZoneDelayMs: 60_000 })],
      },
      ['a-1'],
    ],
    [
      'passes over a paused zone',
      { all: ROLLOUT, a: { settings: { rolloutPaused: valid(true) } } },
      ['b-0'],
    ],
    [
      'takes all outdated pods that are dead, whatever else is',
      { all: ROLLOUT, a: { pods: { 1: CRASHING, 2: PENDING } }, b: { pods: { 0: CRASHING } } },
      ['a-1', 'a-2'],
    ],
    [
      'takes a marked pod that is down first, and counts it once',
      { a: { pods: { 0: MARKED, 2: { ...MARKED, ...UNREADY } } } },
      ['a-2'],
    ],
    [
      'takes a marked pod of a RollingUpdate member',
      { a: { workload: { selfUpdatingFrom: 0 }, pods: { 1: MARKED } } },
      ['a-1'],
    ],
    [
      'takes a pod on a draining node',
      { snapshot: { drainingNodes: new Map([['node-of-b-2', 'cordoned']]) } },
      ['b-2'],
    ],
  ])('%s', (_, sketch, pods) => {
    expect(next(sketch)).toEqual(pods);
  });

  test.each([OUTDATED, CRASHING])('is at most 250 pods, however many may go', (everyPod) => {
    expect(next({ a: { replicas: 600, everyPod, settings: atMost(600) } })).toHaveLength(250);
  });

  const preparationRecord = { owner: 'downscale:x', preparedAs: 'it' } as PreparationRecord;

  test.each<[string, SituationSketch, string]>([
    ['a missing pod elsewhere', { a: ROLLOUT, b: { pods: { 1: MISSING } } }, 'b-1 is missing'],
    [
      'a terminating pod elsewhere, even beyond the count',
      { a: ROLLOUT, b: { pods: { 7: TERMINATING } } },
      'b-7 is terminating',
    ],
    [
      'minReadySeconds',
      { a: ROLLOUT, b: { workload: { minReadyMs: 9000 }, pods: { 0: { readySinceMs: NOW_MS } } } },
      'b-0 is not yet available',
    ],
    [
      'a paused zone that is down',
      { a: ROLLOUT, b: { settings: { rolloutPaused: valid(true) }, pods: { 0: CRASHING } } },
      'b-0 is not ready',
    ],
    [
      'a rolling update elsewhere',
      { a: ROLLOUT, b: { ...ROLLOUT, workload: { selfUpdatingFrom: 0 } }, ledger: inHand('a') },
      'b is in a rolling update',
    ],
    [
      'a rolling update in its own zone',
      { a: { ...ROLLOUT, workload: { selfUpdatingFrom: 0 }, pods: { 0: MARKED } } },
      'a is in a rolling update',
    ],
    [
      'a status that lags',
      { a: { ...ROLLOUT, workload: { statusIsCurrent: false } } },
      'has not caught up',
    ],
    [
      'a pause, even for a dead pod',
      { a: { pods: { 0: CRASHING } }, ledger: { pause: { sinceMs: 0 } } },
      'is paused',
    ],
    [
      'a downscale that has prepared the pod, even if it is dead',
      { a: { pods: { 2: { ...CRASHING, preparationRecord } } } },
      'a-2 must be available first',
    ],
    ['unknown budgets', { a: ROLLOUT, snapshot: { budgets: invalid('forbidden') } }, 'forbidden'],
    ['bad pacing', { a: ROLLOUT, c: { settings: { pacing: invalid('no duration') } } }, 'duration'],
    [
      'its last replacement',
      { c: { pods: { 2: PENDING } }, ledger: inHand('c') },
      'c-2 must be available first',
    ],
  ])('waits for %s', (_, sketch, reason) => {
    expect(next(sketch)).toEqual(expect.stringContaining(reason));
  });

  test.each<[string, SituationSketch]>([
    [
      'an outdated pod outside any rollout group',
      { a: { ...ROLLOUT, workload: { rolloutGroup: undefined } } },
    ],
    ['an outdated pod that is beyond the count', { a: { pods: { 3: OUTDATED } } }],
    [
      'a mark in the template',
      { a: { everyPod: MARKED, workload: { templateMarks: MARKED.marks } } },
    ],
  ])('is not needed for %s', (_, sketch) => {
    expect(next(sketch)).toBe('done');
  });
});

describe('a request', () => {
  const start = situation({ all: { ...ROLLOUT, settings: atMost(2) } });
  const { ledger } = ask(start, rotation('a'));
  const after = (sketch: SituationSketch) =>
    situation({ all: { ...ROLLOUT, settings: atMost(2) }, ledger, ...sketch });
  const REPLACED = { uid: 'new', revision: 'current' };

  test('that is repeated gets the pods that it has not deleted', () => {
    expect(ask(after({ a: { pods: { 0: TERMINATING } } }), rotation('a')).pods).toEqual(['a-1']);
  });

  test('that is repeated gets no second batch', () => {
    const seen = after({ a: { pods: { 0: REPLACED, 1: { ...REPLACED, uid: 'newer' } } } });
    expect(ask(seen, rotation('a')).pods).toEqual([]);
    expect(ask(seen, { ...rotation('a'), afterBatches: 1 }).pods).toEqual(['a-2']);
  });

  test('that is repeated gets less where more has gone down since', () => {
    const ownZone = after({ a: { pods: { 2: { ...REPLACED, ...UNREADY } } } });
    expect(ask(ownZone, rotation('a')).pods).toEqual(['a-0']);
    expect(ask(after({ b: { pods: { 0: MISSING } } }), rotation('a')).pods).toBe('refused');
  });

  test('that is repeated keeps to the budget with pods that have recovered meanwhile', () => {
    const replaced = ask(situation({ a: { everyPod: CRASHING } }), rotation('a', true));
    expect(replaced.pods).toHaveLength(3);
    const recovered = situation({ a: ROLLOUT, ledger: replaced.ledger });
    expect(ask(recovered, rotation('a', true)).pods).toEqual(['a-0']);
  });

  test('for another zone than the next gets nothing', () => {
    expect(ask(start, rotation('b')).pods).toEqual([]);
  });

  test('shares its budget with evictions', () => {
    const seen = situation({ all: ROLLOUT, budgets: [budget()] });
    const { verdicts } = reconcile(seen, [eviction('a-2'), rotation('a'), eviction('b-0')]);
    expect(verdicts.map(({ kind }) => kind)).toEqual(['granted', 'refused', 'refused']);
  });

  test('that replaces a dead zone leaves a soak owing, and one in a later zone does not end it', () => {
    const first = ask(situation({ all: ROLLOUT, a: { everyPod: CRASHING } }), rotation('a', true));
    expect(first.nextStep).toMatchObject({ lastZone: { name: 'a', isWell: false } });
    const b = { ...ROLLOUT, pods: { 0: CRASHING } };
    const second = ask(situation({ b, ledger: first.ledger }), rotation('b', true));
    expect(second.pods).toEqual(['b-0']);
    expect(second.nextStep).toMatchObject({ lastZone: { name: 'a', isWell: true }, batches: 0 });
  });
});

describe('a replacement', () => {
  const { ledger } = ask(situation({ a: { pods: { 0: MARKED } } }), rotation('a'));
  const seeing = (pod: object, known = ledger) =>
    reconcile(situation({ a: { pods: { 0: { uid: 'new', ...pod } } }, ledger: known }), []);

  test('that is born marked is reported, and never rotated', () => {
    const unscheduled = seeing({ ...MARKED, ...PENDING, node: undefined });
    expect(unscheduled.zones[0].toRotate).toBe(0);
    const later = seeing(MARKED, seeing(MARKED, unscheduled.ledger).ledger);
    expect(later.rotation).toEqual({ kind: 'done' });
    expect(later.zones[0].problems).toMatchObject([{ reason: 'NotRotated' }]);
  });

  test('from a plain rollout is rotated, however soon it is marked', () => {
    const rolled = ask(situation({ a: { pods: { 0: OUTDATED } } }), rotation('a'));
    expect(seeing(MARKED, rolled.ledger).rotation).toMatchObject({ pods: 'a-0' });
  });

  test('from a rollout is not rotated off a draining node that it lands on', () => {
    const snapshot = { drainingNodes: new Map([['doomed', 'cordoned']]) };
    const rolled = ask(situation({ a: { pods: { 0: OUTDATED } }, snapshot }), rotation('a'));
    const a = { pods: { 0: { uid: 'new', node: 'doomed' } } };
    const { rotation: nextStep } = reconcile(situation({ a, snapshot, ledger: rolled.ledger }), []);
    expect(nextStep).toEqual({ kind: 'done' });
  });

  test('that is marked later is rotated', () => {
    expect(seeing(MARKED, seeing({}).ledger).rotation).toMatchObject({ pods: 'a-0' });
  });
});

test("a zone's own pacing wins over the rest of the group's", () => {
  const a = { settings: { pacing: valid({ batchWaitMs: 1, zoneSoakMs: 2 }) } };
  const b = { ...ROLLOUT, settings: { pacing: valid({ batchWaitMs: 3 }) } };
  const { rotation: nextStep } = reconcile(situation({ a, b }), []);
  expect(nextStep).toMatchObject({ pacing: { batchWaitMs: 3, zoneSoakMs: 2 } });
});

test('the revision advances only once every pod is new and ready', () => {
  const workload = { currentRevision: 'old' };
  const states = [{}, OUTDATED, UNREADY, MISSING];
  const rolledOut = states.map((pod) => hasRolledOut(zone('a', { workload, pods: { 1: pod } })));
  expect(rolledOut).toEqual([true, false, false, false]);
});
