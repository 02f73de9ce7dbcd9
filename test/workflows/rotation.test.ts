import { expect, test } from '@jest/globals';
import { nextOpeningMs } from '../../activities/rotation.ts';
import { valid } from '../../rules/parsed.ts';
import { HOUR_MS } from '../../rules/time.ts';
import type { Pacing } from '../../rules/workload.ts';
import { MARKED, OUTDATED } from '../rules/builders.ts';
import { consistently, eventually, padHistory, type TestGroup, withGroup } from './support.ts';

/** Zones a and b are to be rotated, and c is not. */
function startRelease(group: TestGroup, replicas: number, pacing: Pacing): Promise<void> {
  return group.start({
    a: { replicas, everyPod: OUTDATED, settings: { pacing: valid(pacing) } },
    b: { replicas, everyPod: OUTDATED },
    c: { replicas },
  });
}

const replacedIn = (group: TestGroup) => group.cluster.replaced.map(({ name }) => name).sort();

/** Holds the rotation by disrupting a zone, and lets it go again. */
async function disturb(group: TestGroup, pod: string): Promise<void> {
  await group.cluster.setReady(pod, false);
  await eventually(async () => {
    expect((await group.rotation.query<any>('status')).doing).toMatch(/be available|disrupted/);
  });
  await group.cluster.setReady(pod, true);
}

test.concurrent(
  'waits between batches and between zones',
  withGroup(async (group) => {
    const pacing = valid({ batchWaitMs: 2000, zoneSoakMs: 3000 });
    await group.start({
      a: { replicas: 2, everyPod: MARKED, settings: { pacing } },
      b: { replicas: 1, everyPod: MARKED },
    });
    await eventually(() => expect(replacedIn(group)).toEqual(['a-0', 'a-1', 'b-0']));

    const [first, second, third] = group.cluster.replaced;
    expect(third.name).toBe('b-0');
    expect(second.atMs - first.atMs).toBeGreaterThanOrEqual(2000);
    expect(third.atMs - second.atMs).toBeGreaterThanOrEqual(3000);
  }),
);

test.concurrent(
  'keeps the end of a soak through other changes and continue-as-new, until its own zone falters',
  withGroup(async (group) => {
    await startRelease(group, 1, { zoneSoakMs: 12 * HOUR_MS });
    const soak = { cause: 'soak', reason: expect.stringContaining('soak after a (12h)') };
    const { until } = await group.expectWait(soak);
    const { workflowId, runId } = await group.rotation.describe();

    await padHistory(group.rotation);
    await disturb(group, 'c-0');
    expect((await group.expectWait(soak)).until).toBe(until);
    const earlierRun = group.client.workflow.getHandle(workflowId, runId);
    expect((await earlierRun.describe()).status.name).toBe('CONTINUED_AS_NEW');

    await disturb(group, 'a-0');
    await eventually(async () => {
      const restarted = await group.expectWait(soak);
      expect(Date.parse(restarted.until)).toBeGreaterThan(Date.parse(until));
    });
    expect(replacedIn(group)).toEqual(['a-0']);
  }),
);

test.concurrent(
  'waits for its window, and in a hurry skips all pacing but not the budget, for that rotation only',
  withGroup(async (group) => {
    group.activities.findWindow = async ({ window }) => nextOpeningMs(window, Date.now());
    group.activities.checkHealth = async () => ({ kind: 'failed', reason: 'it is 0' });
    const hour = (new Date().getUTCHours() + 12) % 24;
    const cron = `30 ${(hour + 5) % 24} * * *`;
    const window = { cron, lengthMs: HOUR_MS, timeZone: 'Asia/Kolkata' };
    const pacing = { window, batchWaitMs: HOUR_MS, zoneSoakMs: HOUR_MS, healthQuery: '0' };
    await startRelease(group, 2, pacing);
    const { until } = await group.expectWait({ cause: 'window' });
    expect(until).toContain(`T${String(hour).padStart(2, '0')}:00:00`);

    await group.cluster.setReady('c-0', false);
    await group.expectWait({ cause: 'zone-disrupted' });
    await group.handle.signal('hurry', 'rolling back');
    await consistently(() => expect(replacedIn(group)).toEqual([]), 1000);
    await group.cluster.setReady('c-0', true);
    await group.rotation.result();
    const { memo } = await group.rotation.describe();
    expect(memo?.reason).toBe('replaced 4 pods, hurried because "rolling back"');

    await group.cluster.changePod('c-0', MARKED);
    await group.expectWait({ cause: 'window' });
    const always = { ...pacing, window: { ...window, cron: '* * * * *' } };
    await group.cluster.configure('a', { pacing: valid(always) });
    await eventually(() => expect(replacedIn(group)).toEqual(['a-0', 'a-1', 'b-0', 'b-1', 'c-0']));
  }),
);
