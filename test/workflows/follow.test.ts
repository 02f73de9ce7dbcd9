import { expect, test } from '@jest/globals';
import { valid } from '../../rules/parsed.ts';
import { HOUR_MS } from '../../rules/time.ts';
import { ENDPOINT } from './fake-cluster.ts';
import { eventually, padHistory, type TestGroup, withGroup } from './support.ts';

const DELAY_MS = 13 * HOUR_MS;

/** Zone a mirrors a lower count, and its top pod has begun its delay. */
async function startInDelay(group: TestGroup): Promise<void> {
  const untilMs = Date.now() + DELAY_MS;
  const next = { cause: 'delay', reason: 'the delay of a-2 ends later', untilMs } as const;
  group.activities.retirePods = async () => ({
    answers: {},
    elapsedCount: 3,
    next: { ...next, waitMs: DELAY_MS },
  });
  const reference = { group: 'example.com', kind: 'Count', name: 'a' };
  const source = valid({ kind: 'mirror', reference, writeBack: false } as const);
  const delay = valid({ lengthMs: DELAY_MS, endpoint: ENDPOINT });
  await group.start({ a: { settings: { source, delay }, mirrored: valid(2) } });
  await group.expectWait({ cause: 'delay' });
}

test.concurrent(
  'drops the old wait of a follow that continues as new',
  withGroup(async (group) => {
    await startInDelay(group);
    const follow = group.follow('a');
    const { runId } = await follow.describe();
    await padHistory(follow);

    await group.handle.signal('pause', 'audit');
    await eventually(async () => {
      expect((await follow.describe()).runId).not.toBe(runId);
      expect((await group.status()).waits).toMatchObject([{ cause: 'pause' }]);
    });
  }),
);
