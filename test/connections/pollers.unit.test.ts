import { expect, test } from '@jest/globals';
import { hasLiveWorker } from '../../temporal/pollers.ts';
import { QUERY_AHEAD_OF_TASK } from '../../workflows/contract/messages.ts';

/** Queries fail with these messages in turn. All polls lie in one second, at these nanoseconds. */
function isAlive(failures: string[], pollsAtNanos: number[]): Promise<boolean> {
  const query = async () => {
    if (failures.length > 0) throw new Error(failures.shift());
  };
  const describeTaskQueue = async () => ({
    pollers: [{ lastAccessTime: { seconds: 100, nanos: pollsAtNanos.shift() } }],
  });
  const temporal: any = {
    target: { namespace: 'default' },
    before: (_, work) => work(),
    client: { workflowService: { describeTaskQueue }, workflow: { getHandle: () => ({ query }) } },
  };
  return hasLiveWorker(temporal, { workflowId: 'group', taskQueue: 'queue' });
}

test('asks again after a query that overtook a workflow task', async () => {
  expect(await isAlive([QUERY_AHEAD_OF_TASK], [0, 0])).toBe(true);
});

test('knows a worker that fails the query by its next poll, even within the second', async () => {
  expect(await isAlive(['no such workflow type'], [1e8, 2e8])).toBe(true);
  expect(await isAlive(['deadline exceeded'], [1e8, 1e8])).toBe(false);
});
