import { expect, test } from '@jest/globals';
import { parseBudget } from '../../kube/budget.ts';

function ruleOf(spec: object): any {
  const metadata = { namespace: 'mimir', name: 'ingester', uid: 'uid', resourceVersion: '1' };
  return parseBudget({ metadata, spec: { selector: { matchLabels: {} }, ...spec } }).rule;
}

test('a pattern must match the whole name, and its chosen group is the partition', () => {
  const { value } = ruleOf({ podNamePartitionRegex: '(a|b)-([0-9]+)', podNameRegexGroup: 2 });
  const names = ['a-12', 'xa-12', 'a-12x'];
  expect(names.map(value.partitionOf)).toEqual(['12', undefined, undefined]);
});

test('a pattern that would backtrack for ever is answered', () => {
  const { value } = ruleOf({ podNamePartitionRegex: '(?:a+)+(b)' });
  expect(value.partitionOf('a'.repeat(253))).toBeUndefined();
});

// An older CRD has no CEL, so any of these may be stored.
test.each([
  [{ maxUnavailable: -1 }, 'spec.maxUnavailable'],
  [{ maxUnavailable: 1, maxUnavailablePercentage: 1 }, 'not both'],
  [{ maxUnavailablePercentage: 1, podNamePartitionRegex: '(a)' }, 'cannot be used with'],
  [{ crossZoneEvictionDelay: '1m' }, 'needs spec.podNamePartitionRegex'],
  [{ crossZoneEvictionDelay: 'soon' }, 'is no duration'],
  [{ podNamePartitionRegex: '(?=a)(a)' }, 'is no RE2 pattern'],
  [{ podNamePartitionRegex: '((a{1000}){1000}){1000}' }, 'is no RE2 pattern'],
  [{ podNamePartitionRegex: '(?:a)' }, 'has no group'],
])('%j is invalid, and the error names the budget', (spec, cause) => {
  const { error } = ruleOf(spec);
  expect(error).toContain('mimir/ingester is invalid');
  expect(error).toContain(cause);
});
