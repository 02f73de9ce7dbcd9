import { expect, test } from '@jest/globals';
import { measureHealth } from '../../activities/health.ts';
import { nextOpeningMs } from '../../activities/rotation.ts';
import { marksOn } from '../../kube/marks.ts';
import { HOUR_MS } from '../../rules/time.ts';

test.each([
  ['2030-01-07T07:59:59Z', '2030-01-07T08:00:00Z'],
  ['2030-01-07T08:00:00Z', null],
  ['2030-01-07T09:59:59Z', null],
  ['2030-01-07T10:00:00Z', '2030-01-08T08:00:00Z'],
  // Over a weekend on which the clocks go forward.
  ['2030-03-29T12:00:00Z', '2030-04-01T07:00:00Z'],
])('at %s, a window of two hours from 9 on Berlin weekdays opens at %s', (now, opening) => {
  const window = { cron: '0 9 * * MON-FRI', lengthMs: 2 * HOUR_MS, timeZone: 'Europe/Berlin' };
  expect(nextOpeningMs(window, Date.parse(now))).toBe(opening && Date.parse(opening));
});

test.each([
  [{ 'zonegate.io/rotate': ' True ' }, true],
  [{ 'zonegate.io/rotate': 'false' }, false],
  [{ cycle: '' }, true],
  [{ cycle: '2030-01-07' }, true],
  [{ state: 'retiring' }, true],
  [{ state: 'active' }, false],
  [{ other: 'true' }, false],
])('%j is a mark, as label or annotation: %s', (keys, isMark) => {
  const markers = [{ key: 'cycle' }, { key: 'state', value: 'retiring' }];
  const expected = isMark ? Object.keys(keys) : [];
  expect(marksOn({ labels: keys, annotations: {} }, markers)).toEqual(expected);
  expect(marksOn({ labels: {}, annotations: keys }, markers)).toEqual(expected);
});

test('a health gate holds where no Prometheus is configured', async () => {
  const reason = 'the worker has no --prometheus-url';
  expect(await measureHealth(undefined, 'up')).toEqual({ kind: 'unknown', reason });
});
