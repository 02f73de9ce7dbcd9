import { expect, test } from '@jest/globals';
import { continueAsNewByPause, startInDelay, takeBackSlowly } from './steps.ts';
import { eventually, withGroup } from './support.ts';

test.concurrent(
  'drops the old wait of a follow that continues as new',
  withGroup(async (group) => {
    await continueAsNewByPause(group, await startInDelay(group));
    await eventually(async () => {
      expect((await group.status()).waits).toMatchObject([{ cause: 'pause' }]);
    });
  }),
);

test.concurrent(
  'drops the wait of a follow once its pods are reactivated',
  withGroup(async (group) => {
    const follow = await startInDelay(group);
    await takeBackSlowly(group);
    expect(await follow.result()).toMatchObject({ kind: 'stood-down' });
    await eventually(async () => expect((await group.status()).waits).toEqual([]));
  }),
);
