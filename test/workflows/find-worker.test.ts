import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { createLog } from '../../runtime/log.ts';
import { PACKAGE_ROOT } from '../../sandbox/paths.ts';
import { Temporal } from '../../temporal/connection.ts';
import { connectToWorker } from '../../temporal/find-worker.ts';
import { hasLiveWorker } from '../../temporal/pollers.ts';
import { endIfStranded } from '../../temporal/stranded.ts';
import { sharedTemporalAddress, uniqueName } from '../support/servers.ts';
import { eventually } from '../support/waiting.ts';

Runtime.install({ logger: new DefaultLogger('ERROR') });

const log = createLog('silent');
const target = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };

/** The queue has a worker, and one workflow, whose task never reached it. */
async function withLostTask(work: (name: string, elsewhere: Temporal) => Promise<void>) {
  const name = uniqueName('lost');
  const address = sharedTemporalAddress();
  const temporal = new Temporal({ temporalAddress: address, taskQueue: 'elsewhere' }, log);
  const { workflow, workflowService } = temporal.client;
  const queue = { namespace: 'default', taskQueue: { name } };
  const handle = await workflow.start('hold', {
    workflowId: name,
    taskQueue: name,
    args: [{ namespace: name, target }],
    // As if Temporal's 10 s had begun a moment after the query was sent.
    workflowTaskTimeout: '12s',
  });
  await eventually(async () => {
    const { count } = await workflow.count(`TaskQueue = "${name}"`);
    expect(count).toBe(1);
  });
  const connection = await NativeConnection.connect({ address });
  try {
    const worker = await Worker.create({
      connection,
      taskQueue: name,
      workflowBundle: { codePath: join(PACKAGE_ROOT, 'dist/workflow-bundle.js') },
      activities: { readHold: () => ({ kind: 'read' }) },
    });
    await temporal.before(Date.now() + 60_000, () =>
      workflowService.pollWorkflowTaskQueue({ ...queue, identity: 'lost' }),
    );
    await worker.runUntil(async () => {
      // A first poll during the query would give the worker away.
      await eventually(async () => {
        expect((await workflowService.describeTaskQueue(queue)).pollers).toHaveLength(2);
      });
      await work(name, temporal);
    });
  } finally {
    await handle.terminate().catch(() => undefined);
    await Promise.all([connection.close(), temporal.close()]);
  }
}

test.concurrent('finds a worker although a workflow task was lost', () =>
  withLostTask(async (name) => {
    const settings = { temporalAddress: sharedTemporalAddress(), taskQueue: name };
    const found = await connectToWorker(settings as any, { namespace: name, target });
    await found.close();
    expect(found.taskQueue).toBe(name);
  }),
);

test.concurrent("outwaits a lost workflow task beyond a command's --request-timeout", () =>
  withLostTask(async (name, temporal) => {
    expect(await hasLiveWorker(temporal, { workflowId: name, taskQueue: name }, 8000)).toBe(true);
  }),
);

test.concurrent('does not take a lost workflow task for a queue without a worker', () =>
  withLostTask(async (workflowId, temporal) => {
    expect(await endIfStranded({ temporal, log }, { workflowId, cluster: undefined })).toBe(false);
  }),
);
