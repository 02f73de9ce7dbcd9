import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { ApplicationFailure, cancelled } from '@temporalio/activity';
import { type NativeConnection, Worker } from '@temporalio/worker';
import { PACKAGE_ROOT } from '../../../sandbox/paths.ts';
import { STILL_PREPARING } from '../../../workflows/contract/messages.ts';
import { specsIn } from '../../watchdog/sample-specs.ts';
import {
  continueAsNewByPause,
  startInDelay,
  startShrinkThatTimesOut,
  takeBackSlowly,
} from '../../workflows/steps.ts';
import { eventually, withGroup } from '../../workflows/support.ts';
import { expectPatched } from './steps.ts';

// Rare paths behind `patched()`. The workflows are real, and stand-in activities set the timing.

test.concurrent(
  'a downscale whose prepare timeout ends during a retry',
  withGroup(async (group) => {
    const downscale = await startShrinkThatTimesOut(group, 'a-2 could not be reached');
    expect(await downscale.result()).toMatchObject({ kind: 'failed' });
    await expectPatched('downscale-timed-out-in-retry', downscale, 'timeout-keeps-its-cause');
  }),
);

test.concurrent(
  'a downscale that fails after it has begun to reject its caller',
  withGroup(async (group) => {
    let fail!: (error: Error) => void;
    const preparing = new Promise<never>((_, reject) => (fail = reject));
    group.activities.preparePods = () => preparing;
    await group.start({ a: {} });
    const downscale = await group.startShrink('a', 2);
    // Ten at once share their workflow tasks, which keeps the history short.
    for (let round = 0; round < 10; round++) {
      await Promise.all(Array.from({ length: 10 }, () => group.admit(downscale, 1)));
    }
    await expect(group.admit(downscale, 1)).rejects.toHaveProperty('cause.type', STILL_PREPARING);
    fail(ApplicationFailure.nonRetryable('a-2 answered 404'));
    expect(await downscale.result()).toMatchObject({ kind: 'failed' });
    await expectPatched('downscale-after-many-waits', downscale, 'expects-a-rejected-caller');
  }),
);

test.concurrent(
  'a follow that carries its wait into a new run',
  withGroup(async (group) => {
    const follow = await startInDelay(group);
    await continueAsNewByPause(group, follow);
    await expectPatched('follow-carrying-its-wait', follow, 'follow-carries-its-wait');
  }),
);

test.concurrent(
  'a follow that stands down after a slow reactivation',
  withGroup(async (group) => {
    const follow = await startInDelay(group);
    await takeBackSlowly(group);
    expect(await follow.result()).toMatchObject({ kind: 'stood-down' });
    await expectPatched('follow-ending-its-wait', follow, 'follow-ends-its-wait');
  }),
);

test.concurrent(
  'a group that is told to cancel a shrink',
  withGroup(async (group) => {
    group.activities.preparePods = cancelled;
    await group.start({ a: {} });
    const downscale = await group.startShrink('a', 2);
    await group.handle.signal('cancel');
    expect(await downscale.result()).toMatchObject({ kind: 'withdrawn' });
    await expectPatched('group-cancelling-a-shrink', group.handle, 'cancel');
  }),
);

test.concurrent(
  'a group that is given an approval',
  withGroup(async (group) => {
    await group.start({ a: {} });
    await group.handle.signal('approve', { release: 'next' });
    await eventually(() =>
      expect(group.inputsOf('reviewGroup').at(-1)).toMatchObject({ approvedRelease: 'next' }),
    );
    await expectPatched('group-approved', group.handle, 'approve');
  }),
);

test.concurrent(
  "a watchdog that retires although another cluster's configuration follows",
  withGroup(async ({ client, id: { namespace } }) => {
    const [duty] = specsIn('probes');
    const input = { namespace, cluster: 'ours', duty, digest: 'first' };
    const taskQueue = namespace;
    const workflowId = `watchdog:${namespace}:${duty.name}`;
    const handle = await client.workflow.start('watchdog', {
      workflowId,
      taskQueue,
      args: [input],
    });
    await handle.signal('retire');
    await handle.signal('configure', { ...input, cluster: 'theirs', digest: 'next' });
    // The worker starts last, so that its first task has both signals.
    const worker = await Worker.create({
      connection: client.connection as NativeConnection,
      taskQueue,
      workflowBundle: { codePath: join(PACKAGE_ROOT, 'dist/workflow-bundle.js') },
      activities: { readDutyPause: async () => undefined, restoreTargets: async () => [] },
    });
    expect(await worker.runUntil(handle.result())).toBe('The probe was retired');
    await expectPatched('watchdog-retired-by-own-cluster', handle, 'retire-ignores-other-clusters');
  }),
);
