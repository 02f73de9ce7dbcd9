import { expect, test } from '@jest/globals';
import { startShrinkThatTimesOut } from './steps.ts';
import { withGroup } from './support.ts';

const UNREACHABLE = 'a-2 could not be reached';

test.concurrent(
  'names the pod where the prepare timeout ends in the middle of a retry',
  withGroup(async (group) => {
    const downscale = await startShrinkThatTimesOut(group, UNREACHABLE);
    expect(await downscale.result()).toMatchObject({
      kind: 'failed',
      reason: `a-2 could not be prepared in 10s: ${UNREACHABLE}`,
    });
  }),
);
