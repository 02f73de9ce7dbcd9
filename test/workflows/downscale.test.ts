import { expect, test } from '@jest/globals';
import { ApplicationFailure, cancelled, Context } from '@temporalio/activity';
import { withGroup } from './support.ts';

const UNREACHABLE = 'a-2 could not be reached';

test.concurrent(
  'names the pod where the prepare timeout ends in the middle of a retry',
  withGroup(async (group) => {
    group.limits.prepareLimitMs = 10_000;
    group.activities.preparePods = async () => {
      if (Context.current().info.attempt > 1) await cancelled();
      throw ApplicationFailure.retryable(UNREACHABLE);
    };
    await group.start({ a: {} });
    const downscale = await group.startShrink('a', 2);
    expect(await downscale.result()).toMatchObject({
      kind: 'failed',
      reason: `a-2 could not be prepared in 10s: ${UNREACHABLE}`,
    });
  }),
);
