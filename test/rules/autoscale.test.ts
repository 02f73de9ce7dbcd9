import { expect, test } from '@jest/globals';
import { overrideWarning, unpinnedBounds } from '../../rules/autoscale/hold.ts';
import { refersTo } from '../../rules/autoscale/references.ts';

test.each([
  ['no edit', [5, 5], [2, 8]],
  ['a higher maximum', [5, 20], [2, 20]],
  ['a lower minimum', [1, 5], [1, 8]],
  ['both bounds edited', [6, 7], [6, 7]],
])('the end of a hold at 5 after %s keeps the edit and drops the pin', (_, now, after) => {
  const bounds = unpinnedBounds({ min: now[0], max: now[1] }, 5, { min: 2, max: 8 });
  expect(bounds).toEqual({ min: after[0], max: after[1] });
});

test('a bound goes back only as far as an edit of the other allows', () => {
  expect(unpinnedBounds({ min: 1, max: 2 }, 1, { min: 4, max: 8 })).toEqual({ min: 2, max: 2 });
  expect(unpinnedBounds({ min: 9, max: 12 }, 12, { min: 4, max: 8 })).toEqual({ min: 9, max: 9 });
});

test.each([
  ['apps/v1', true],
  ['apps/v1beta2', true],
  ['extensions/v1beta1', true],
  ['', true],
  ['example.com/v1', false],
])('a reference with apiVersion "%s" means the Deployment: %s', (apiVersion, expected) => {
  const web = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
  expect(refersTo({ ...web, apiVersion }, web)).toBe(expected);
});

test.each([
  [0, /suspends/],
  [1, /will move the count to 2/],
  [4, /may change the count/],
  [9, /will move the count to 8/],
])('scaling to %i under an HPA says what the HPA will do', (replicas, warning) => {
  expect(overrideWarning('HPA web', { min: 2, max: 8 }, replicas)).toMatch(warning);
});
