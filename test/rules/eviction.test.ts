import { expect, test } from '@jest/globals';
import { emptyLedger } from '../../rules/ledger.ts';
import { invalid } from '../../rules/parsed.ts';
import { reconcile } from '../../rules/reconcile.ts';
import type { PreparationRecord } from '../../rules/snapshot.ts';
import {
  budget,
  byOrdinal,
  eviction,
  MISSING,
  NOW_MS,
  PENDING,
  situation,
  type SituationSketch,
  TERMINATING,
  UNREADY,
} from './builders.ts';

const byPartition = (rule = {}) => ({ budgets: [budget({ partitionOf: byOrdinal, ...rule })] });

/** For each pod in turn, the verdict's kind or the reason of its refusal. */
function evict(sketch: SituationSketch, ...pods: string[]): string[] {
  const { verdicts } = reconcile(situation({ budgets: [budget()], ...sketch }), pods.map(eviction));
  return verdicts.map((verdict) => (verdict.kind === 'refused' ? verdict.reason : verdict.kind));
}

test.each<[string, SituationSketch, string]>([
  ['in a healthy group', {}, 'granted'],
  ['that is itself unready', { a: { pods: { 0: UNREADY } } }, 'granted'],
  ['that is terminating', { all: { everyPod: TERMINATING } }, 'free'],
  ['that is pending', { all: { everyPod: PENDING } }, 'free'],
  ['beside one that is down', { a: { pods: { 1: UNREADY } } }, 'taken by a-1'],
  ['beside one that is missing', { a: { pods: { 1: MISSING } } }, 'taken by a-1'],
  ['with another zone down', { b: { pods: { 1: UNREADY } } }, 'b-1 is not ready'],
  ['that has been replaced', { a: { pods: { 0: { uid: 'new' } } } }, 'just deleted or replaced'],
  [
    'that is being prepared',
    { a: { pods: { 0: { preparationRecord: {} as PreparationRecord } } } },
    'downscale',
  ],
  ['in a pause', { ledger: { pause: { sinceMs: 0, reason: 'why' } } }, 'resumed ("why")'],
  ['under a budget of 0', { budgets: [budget({ maxUnavailable: { pods: 0 } })] }, 'no evictions'],
  ['under 0%', { budgets: [budget({ maxUnavailable: { percent: 0 } })] }, 'no evictions'],
  ['under unknown budgets', { snapshot: { budgets: invalid('forbidden') } }, 'forbidden'],
  ['under an invalid budget', { budgets: [budget({}, { rule: invalid('typo') })] }, 'typo'],
  ['under a budget of one zone', { budgets: [budget({}, { zones: ['a'] })] }, 'two zones'],
  ['under a budget of two groups', { budgets: [budget({}, { otherGroups: ['x'] })] }, 'spans'],
  ['whose zone is not selected', { budgets: [budget({}, { zones: ['b', 'c'] })] }, 'but not its'],
  ['with another partition down', { ...byPartition(), b: { pods: { 1: UNREADY } } }, 'granted'],
  ['with its peer down', { ...byPartition(), b: { pods: { 0: UNREADY } } }, 'b-0 is down'],
  ['with its peer missing', { ...byPartition(), b: { pods: { 0: MISSING } } }, 'b-0 is down'],
  ['that has no peer', { ...byPartition(), b: { replicas: 0 } }, 'b has no such pod'],
  ['of no partition', byPartition({ partitionOf: () => undefined }), 'does not match a-0'],
  [
    'whose peer is in the cross-zone delay',
    {
      ...byPartition({ crossZoneDelayMs: 60_000 }),
      b: { pods: { 0: { readySinceMs: NOW_MS - 60_000 } } },
    },
    'b-0 is in its cross-zone delay',
  ],
  [
    'whose peer is past the cross-zone delay',
    {
      ...byPartition({ crossZoneDelayMs: 60_000 }),
      b: { pods: { 0: { readySinceMs: NOW_MS - 61_000 } } },
    },
    'granted',
  ],
])('the eviction of a pod %s', (_, sketch, answer) => {
  expect(evict(sketch, 'a-0')).toEqual([expect.stringContaining(answer)]);
});

test.each<[string, SituationSketch, string[], string[]]>([
  ['one zone', {}, ['b-0', 'a-0', 'b-1', 'b-0'], ['b-0', 'b-0']],
  [
    'a percentage, rounded down',
    { all: { replicas: 5 }, budgets: [budget({ maxUnavailable: { percent: 50 } })] },
    ['a-0', 'a-1', 'a-2'],
    ['a-0', 'a-1'],
  ],
  ['one pod of each partition', byPartition(), ['a-0', 'b-0', 'b-1', 'a-2'], ['a-0', 'b-1', 'a-2']],
  [
    'two pods of each partition',
    byPartition({ maxUnavailable: { pods: 2 } }),
    ['a-0', 'b-0', 'c-0'],
    ['a-0', 'b-0'],
  ],
])('evictions that arrive together get %s', (_, sketch, asked, granted) => {
  const answers = evict(sketch, ...asked);
  expect(asked.filter((_, index) => answers[index] === 'granted')).toEqual(granted);
});

test('a permit ends once its pod is seen to go, or lapses after 40 s', () => {
  const { ledger, recheckAtMs } = reconcile(situation({ budgets: [budget()] }), [eviction('a-0')]);
  expect(recheckAtMs).toBe(NOW_MS + 40_000);
  expect(evict({ ledger, nowMs: NOW_MS + 39_999 }, 'b-0')[0]).toContain('was just allowed');
  expect(evict({ ledger, nowMs: NOW_MS + 40_000 }, 'b-0')).toEqual(['granted']);
  expect(evict({ ledger, a: { pods: { 0: { uid: 'new' } } } }, 'b-0')).toEqual(['granted']);
});

/** Drains that ask every 5 s in a fixed order, and whose pods never go. */
function turnsOf(pods: string[]): string[] {
  let ledger = emptyLedger();
  const turns: string[] = [];
  for (let nowMs = NOW_MS; nowMs < NOW_MS + 300_000; nowMs += 5000) {
    const result = reconcile(situation({ budgets: [budget()], ledger, nowMs }), pods.map(eviction));
    ledger = result.ledger;
    const granted = pods.find((_, index) => result.verdicts[index].kind === 'granted');
    if (granted && granted !== turns.at(-1)) turns.push(granted);
  }
  return turns;
}

test('zones whose evictions something else blocks take turns, and none is left out', () => {
  expect(turnsOf(['a-0', 'b-0', 'c-0']).slice(0, 4)).toEqual(['a-0', 'b-0', 'c-0', 'a-0']);
});

test.each([
  ['selects one zone', [budget({}, { zones: ['a'] })], 'needs at least two zones'],
  ['spans groups', [budget({}, { otherGroups: ['x'] })], 'spans several groups'],
  ['overlaps another', [budget(), budget({}, { name: 'second' })], 'overlap on a'],
])('a budget that %s is reported', (_, budgets, message) => {
  expect(reconcile(situation({ budgets }), []).zones[0].problems).toEqual([
    { reason: 'InvalidBudget', message: expect.stringContaining(message) },
  ]);
});
