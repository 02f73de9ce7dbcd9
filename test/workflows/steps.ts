import { expect } from '@jest/globals';
import { ApplicationFailure, cancelled, Context } from '@temporalio/activity';
import type { WorkflowHandle } from '@temporalio/client';
import { valid } from '../../rules/parsed.ts';
import { HOUR_MS } from '../../rules/time.ts';
import { ENDPOINT } from './fake-cluster.ts';
import { eventually, padHistory, type TestGroup } from './support.ts';

// Steps that the tests share with the recorder of histories.

const DELAY_MS = 13 * HOUR_MS;

/** Zone a mirrors a lower count, and its top pod has begun its delay. Returns the follow. */
export async function startInDelay(group: TestGroup): Promise<WorkflowHandle> {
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
  return group.follow('a');
}

/** A pause wakes the follow, which finds its history long. */
export async function continueAsNewByPause(group: TestGroup, follow: WorkflowHandle) {
  const { runId } = await follow.describe();
  await padHistory(follow);
  await group.handle.signal('pause', 'audit');
  await eventually(async () => expect((await follow.describe()).runId).not.toBe(runId));
}

/** The mirror asks for its pod again, which is reactivated only after a wait has been shown. */
export async function takeBackSlowly(group: TestGroup): Promise<void> {
  const { activities, cluster } = group;
  const { reactivatePods } = activities;
  activities.reactivatePods = async () => ({ answers: {}, pending: ['a-2'] });
  cluster.zone('a').mirrored = valid(3);
  await group.handle.signal('changed');
  await group.expectWait({ cause: 'unanswered' });
  activities.reactivatePods = reactivatePods;
}

/** The first attempt to prepare fails with `message`, and the second outlasts the 10 s timeout. */
export async function startShrinkThatTimesOut(group: TestGroup, message: string) {
  group.limits.prepareLimitMs = 10_000;
  group.activities.preparePods = async () => {
    if (Context.current().info.attempt > 1) await cancelled();
    throw ApplicationFailure.retryable(message);
  };
  await group.start({ a: {} });
  return group.startShrink('a', 2);
}
