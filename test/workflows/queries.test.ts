import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { Client } from '@temporalio/client';
import { NativeConnection, Worker, type WorkerOptions } from '@temporalio/worker';
import { sleep } from '../../runtime/wait.ts';
import { PACKAGE_ROOT } from '../../sandbox/paths.ts';
import { queryWorkflow } from '../../temporal/calls.ts';
import { groupStatusQuery } from '../../workflows/contract/messages.ts';
import { replayAll } from '../replay/failures.ts';
import { sharedTemporalAddress, uniqueName } from '../support/servers.ts';
import { eventually, TestGroup } from './support.ts';

let connection: NativeConnection;
beforeAll(async () => {
  connection = await NativeConnection.connect({ address: sharedTemporalAddress() });
});
afterAll(() => connection.close());

/** Runs a new worker, whose cache is empty, until the work is done. */
async function withWorker<T>(
  { taskQueue, activities }: TestGroup,
  options: Partial<WorkerOptions>,
  work: () => Promise<T>,
): Promise<T> {
  const workflowBundle = { codePath: join(PACKAGE_ROOT, 'dist/workflow-bundle.js') };
  const all = { connection, taskQueue, activities, workflowBundle, ...options };
  return (await Worker.create(all)).runUntil(work);
}

async function groupWithoutWorker(): Promise<TestGroup> {
  const group = new TestGroup(new Client({ connection }), uniqueName('queries'));
  await withWorker(group, { maxCachedWorkflows: 0 }, () => group.start({ a: {} }));
  return group;
}

/** A worker with these options takes one task, and no more until `open` is called. */
function oneTaskFirst() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  let polls = 0;
  const plenty = { type: 'fixed-size', numSlots: 10 } as const;
  const tuner: WorkerOptions['tuner'] = {
    workflowTaskSlotSupplier: {
      type: 'custom',
      async reserveSlot({ isSticky }) {
        if (isSticky || polls++ > 0) await opened;
        return {};
      },
      tryReserveSlot: () => null,
      markSlotUsed: () => undefined,
      releaseSlot: () => undefined,
    },
    activityTaskSlotSupplier: plenty,
    localActivityTaskSlotSupplier: plenty,
    nexusTaskSlotSupplier: plenty,
  };
  return { options: { tuner }, open };
}

async function eventTypes(group: TestGroup): Promise<string[]> {
  const { events } = await group.handle.fetchHistory();
  return events!.map((event) => Object.keys(event).find((key) => key.endsWith('Attributes'))!);
}

/** One signal arrives between a query and its worker, and another before the workflow task. */
async function overtakeTask() {
  const group = await groupWithoutWorker();
  const answer = queryWorkflow(group.handle, groupStatusQuery);
  // Temporal does not show when a query has reached the task queue.
  await sleep(500);
  await group.handle.signal('changed');
  const { options, open } = oneTaskFirst();
  const status = await withWorker(group, options, async () => {
    await Promise.race([answer, sleep(1000)]);
    await group.handle.signal('changed');
    open();
    await answer;
    return group.status();
  });
  // Both signals are in one task only if the worker took the query first.
  const hasOvertaken = /Signaled\w+,workflowTaskScheduled\w+,\w+Signaled/.test(
    (await eventTypes(group)).join(),
  );
  return hasOvertaken ? { group, answers: [await answer, status] } : undefined;
}

test('writes a history that replays although a query overtook a workflow task', async () => {
  let overtaken;
  // Temporal hands out the query before the task in about one try of three.
  while (!overtaken) overtaken = await overtakeTask();
  const { group, answers } = overtaken;
  expect(answers).toMatchObject([{ zones: [{ name: 'a' }] }, { zones: [{ name: 'a' }] }]);
  const { workflowId } = group.handle;
  const replayed = await eventually(async () => {
    const found = await replayAll(group.client, `WorkflowId = "${workflowId}"`);
    expect(found.workflowIds).toEqual([workflowId]);
    return found;
  });
  expect(replayed.failures).toEqual([]);
});

test.each<[string, (group: TestGroup) => Promise<unknown>]>([
  ['whose last task had commands', (group) => group.handle.signal('changed')],
  ['whose last task had none', (group) => group.handle.signal('unknown')],
  ['that was terminated', (group) => group.handle.terminate()],
  [
    'that has completed',
    async (group) => {
      const emptied = { ...group.cluster.snapshot(), zones: [] };
      group.cluster.snapshot = () => emptied;
      await group.handle.signal('changed');
      await group.handle.result();
    },
  ],
])('answers the first query after a replay of a workflow %s', async (_, end) => {
  const group = await groupWithoutWorker();
  await withWorker(group, { maxCachedWorkflows: 0 }, async () => {
    await end(group);
    // The first query may travel with the last task. The second needs a replay of its own.
    await group.status();
    expect(await group.status()).toHaveProperty('zones');
  });
});
