import { expect, test } from '@jest/globals';
import { budget, withCluster } from '../support/index.ts';

const podNamePartitionRegex = '.*-([0-9]+)';

const INVALID: [object, string][] = [
  [{ maxUnavailable: 1, maxUnavailablePercentage: 10 }, 'not both'],
  [{ maxUnavailable: -1 }, 'spec.maxUnavailable'],
  [{ maxUnavailablePercentage: 101 }, 'spec.maxUnavailablePercentage'],
  [{ maxUnavailablePercentage: 10, podNamePartitionRegex }, 'cannot be used with'],
  [{ crossZoneEvictionDelay: '20m' }, 'needs podNamePartitionRegex'],
  [{ crossZoneEvictionDelay: '20', podNamePartitionRegex }, 'must be a duration'],
  [{ crossZoneEvictionDelay: '-1m', podNamePartitionRegex }, 'must be a duration'],
  [{ podNamePartitionRegex: '.*-([0-9]+' }, 'must be an RE2 pattern'],
  [{ podNamePartitionRegex: '(a)\\1' }, 'must be an RE2 pattern'],
  [{ podNamePartitionRegex: '.*-[0-9]+' }, 'needs a group'],
  [{ podNamePartitionRegex, podNameRegexGroup: 0 }, 'spec.podNameRegexGroup'],
  [{ selector: {} }, 'spec.selector.matchLabels'],
];

const VALID = [
  {},
  { maxUnavailable: 0 },
  { maxUnavailablePercentage: 100 },
  { crossZoneEvictionDelay: '0s', podNamePartitionRegex: '' },
  { crossZoneEvictionDelay: '1h30m', podNamePartitionRegex, maxUnavailablePercentage: 0 },
];

test(
  'the CRD refuses bad budgets with no webhook, and takes good ones',
  withCluster(async (world) => {
    for (const [spec, complaint] of INVALID) {
      await expect(world.apply(budget('bad', spec))).rejects.toThrow(complaint);
    }
    await world.apply(VALID.map((spec, index) => budget(`good-${index}`, spec)));
    expect(await world.list('zoneawarepoddisruptionbudgets')).toHaveLength(VALID.length);
  }),
);
