import { expect, jest, test } from '@jest/globals';
import { reportProblems } from '../../activities/watchdog/events.ts';

test('logs a problem once, though the activity that found it was cancelled and runs again', async () => {
  const log = { info: jest.fn() };
  const ref = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'autoscaler' };
  const problems: any = [{ kind: 'skipped', ref, reason: 'it does not exist' }];
  for (const namespace of ['one', 'one', 'another']) {
    const request: any = { namespace, probe: { name: 'api' }, known: { remarks: [] } };
    await reportProblems({ log } as any, request, { listed: [], earlier: [] }, problems);
  }
  expect(log.info.mock.calls.map(([fields]) => fields)).toEqual([
    { namespace: 'one' },
    { namespace: 'another' },
  ]);
});
