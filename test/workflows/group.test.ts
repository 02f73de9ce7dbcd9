import { expect, test } from '@jest/globals';
import { defaultPayloadConverter } from '@temporalio/common';
import { valid } from '../../rules/parsed.ts';
import { HOUR_MS } from '../../rules/time.ts';
import { consistently, eventually, padHistory, type TestGroup, withGroup } from './support.ts';

const COOLDOWN_MS = 12 * HOUR_MS;
const refusal = (text: string) => ({ kind: 'refused', reason: expect.stringContaining(text) });

/** Zone a shrank at that time, and its follower has yet to. */
async function startInCooldown(group: TestGroup, shrankAtMs: number): Promise<void> {
  const minTimeMs = valid(COOLDOWN_MS);
  const source = valid({ kind: 'leader', name: 'a', growOnlyWhenReady: false } as const);
  await group.start({
    a: { replicas: 2, settings: { minTimeMs, lastDownscaleMs: valid(shrankAtMs) } },
    b: { settings: { minTimeMs, source } },
  });
  await group.expectWait({ zone: 'b', operation: 'follow', cause: 'cooldown' });
}

test.concurrent(
  'waits out the rest of a 12 h cooldown on a workflow timer, to the millisecond',
  withGroup(async (group) => {
    const stoppedAtMs = Date.now();
    group.now = () => stoppedAtMs;
    await startInCooldown(group, stoppedAtMs - 1250);
    await eventually(async () => {
      const { events } = await group.handle.fetchHistory();
      const timer = events!.find(
        ({ userMetadata, timerStartedEventAttributes }) =>
          timerStartedEventAttributes &&
          /^Cooldown: .* 12h/.test(defaultPayloadConverter.fromPayload(userMetadata!.summary!)),
      );
      const { seconds, nanos } = timer!.timerStartedEventAttributes!.startToFireTimeout!;
      expect(Number(seconds) * 1000 + nanos! / 1e6).toBe(COOLDOWN_MS - 1250);
    });
  }),
);

test.concurrent(
  'ends a cooldown on its timer alone, and not while the clock says that it is too early',
  withGroup(async (group) => {
    const stoppedAtMs = Date.now();
    const endsAtMs = stoppedAtMs + 500;
    group.now = () => stoppedAtMs;
    await startInCooldown(group, endsAtMs - COOLDOWN_MS);
    const looks = () => group.inputsOf('reviewGroup').filter(({ requests }) => !requests.length);
    await eventually(() => expect(looks().length).toBeGreaterThan(3));
    expect(group.cluster.replicas('b')).toBe(3);

    group.now = Date.now;
    expect(await group.follow('b').result()).toMatchObject({ kind: 'followed' });
    expect(group.cluster.replicas('b')).toBe(2);
    expect(group.inputsOf('stampWorkload')[0].atMs).toBeGreaterThanOrEqual(endsAtMs);
  }),
);

test.concurrent(
  'ends a pause when its time runs out, and no earlier',
  withGroup(async (group) => {
    await group.start({ a: {} });
    const pausedAtMs = Date.now();
    await group.handle.signal('pause', { reason: 'lunch', for: '3s' });
    await eventually(() => group.startShrink('a', 2));

    const grantedAtMs = await eventually(() => group.inputsOf('preparePods')[0].order.grantedAtMs);
    expect(grantedAtMs).toBeGreaterThanOrEqual(pausedAtMs + 3000);
    await eventually(async () => expect((await group.status()).paused).toBeUndefined());
  }),
);

test.concurrent(
  'keeps a pause through continue-as-new',
  withGroup(async (group) => {
    await group.start({ a: {} });
    await group.handle.signal('pause', 'audit');
    const { runId } = await group.handle.describe();
    await padHistory(group.handle);
    await eventually(async () => {
      await group.handle.signal('changed');
      expect((await group.handle.describe()).runId).not.toBe(runId);
    });
    expect(await group.askToShrink('a', 2)).toMatchObject(refusal('"audit"'));
  }),
);

test.concurrent(
  'backs off a workload whose shrinks never hold, whatever retries arrive, until a resume',
  withGroup(async (group) => {
    group.limits.writeWindowMs = 2000;
    await group.start({ a: {} });
    for (let round = 0; round < 3; round++) {
      const downscale = await eventually(() => group.startShrink('a', 2));
      const answers = await Promise.all([group.admit(downscale), group.admit(downscale)]);
      expect(answers).toEqual([{ kind: 'admitted' }, { kind: 'admitted' }]);
      expect(await downscale.result()).toMatchObject({ kind: 'not-stored' });
    }
    const backOff = refusal('its last 3 downscales did not hold');
    await consistently(
      async () => expect(await group.askToShrink('a', 2)).toMatchObject(backOff),
      500,
    );
    expect(group.inputsOf('settlePods')).toHaveLength(3);

    group.limits.writeWindowMs = 30_000;
    await group.handle.signal('resume');
    await group.shrink('a', 2);
  }),
);

test.concurrent(
  'restores its pause from the copy when it is started by a report that the copy is lost',
  withGroup(async (group) => {
    await group.client.workflow.signalWithStart('group', {
      workflowId: group.handle.workflowId,
      taskQueue: group.taskQueue,
      args: [{ group: group.id }],
      signal: 'changed',
      signalArgs: [{ isCopyLost: true }],
    });
    await group.handle.result();
    // A stale copy at the start would mean that a resume had come with it.
    expect(group.inputsOf('reviewGroup')[0]).toMatchObject({ restored: false, backup: 'current' });
  }),
);
