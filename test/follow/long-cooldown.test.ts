import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import { defaultPayloadConverter } from '@temporalio/common';
import {
  bundleWorkflowCode,
  DefaultLogger,
  NativeConnection,
  Runtime,
  Worker,
} from '@temporalio/worker';
import { Command } from 'commander';
import { createActivities } from '../../activities/index.ts';
import { withWorkerOptions, workerSettingsFrom } from '../../cli/serve/options.ts';
import { closeContext, createContext } from '../../context/context.ts';
import { createLog } from '../../runtime/log.ts';
import { createWorkerContext } from '../../worker/main.ts';
import { Watcher } from '../../worker/watcher.ts';
import { A, B, groupHandle, groupKnown, groupStatus, scaleTo, stampOf } from '../support/gate.ts';
import { consistently, eventually, withCluster, type World, zone } from '../support/index.ts';

const HOUR_MS = 3_600_000;
const pathOf = (path: string) => fileURLToPath(new URL(path, import.meta.url));

/** The real worker, but with scaled timers and a clock that the test can put forward. */
async function startWorker(world: World, clock: { aheadMs: number }): Promise<void> {
  const logger = new DefaultLogger('ERROR');
  Runtime.install({ logger, shutdownSignals: [] });
  const { namespace, temporalAddress } = world;
  const connectionSettings = { namespaces: [namespace], temporalAddress, taskQueue: namespace };
  const context = createContext(connectionSettings, world.kube, createLog('silent'));
  const settings = workerSettingsFrom(
    withWorkerOptions(new Command()).parse([], { from: 'user' }).opts(),
  );
  const watcher = new Watcher(context, settings);
  const tools = {
    ...createWorkerContext(context, settings, watcher),
    now: () => Date.now() + clock.aheadMs,
  };
  const connection = await NativeConnection.connect({ address: temporalAddress });
  const worker = await Worker.create({
    connection,
    taskQueue: namespace,
    activities: createActivities(tools),
    workflowBundle: await bundleWorkflowCode({
      workflowsPath: pathOf('../../dist/workflows/index.js'),
      workflowInterceptorModules: [pathOf('./scaled-timers.mjs')],
      logger,
    }),
  });
  const running = worker.run();
  world.cleanup.add(async () => {
    watcher.stop();
    worker.shutdown();
    await running;
    await Promise.all([connection.close(), closeContext(context)]);
  });
}

test(
  'waits out a 12 h cooldown on a workflow timer',
  withCluster(async (world) => {
    const clock = { aheadMs: 0 };
    await startWorker(world, clock);
    await world.deploy(zone(A, { cooldown: '12h' }), zone(B, { cooldown: '12h', leader: A }));
    await groupKnown(world);
    await scaleTo(world, A, 2);
    await eventually(async () => {
      expect((await groupStatus(world)).waits).toMatchObject([
        { zone: B, operation: 'follow', cause: 'cooldown' },
      ]);
    });

    // A timer that fires while the clock says otherwise must not end the cooldown.
    await consistently(async () => expect(await world.replicas(B)).toBe(3), 7000);
    clock.aheadMs = 12 * HOUR_MS;
    const stamp = await eventually(async () => (await stampOf(world, B))!.toString());
    expect(await world.replicas(B)).toBe(2);
    expect(Date.parse(stamp) - Date.parse((await stampOf(world, A))!)).toBeGreaterThanOrEqual(
      12 * HOUR_MS,
    );

    const { events } = await groupHandle(world).fetchHistory();
    const timer = events!.find(
      ({ userMetadata, timerStartedEventAttributes }) =>
        timerStartedEventAttributes &&
        /^Cooldown: .* 12h/.test(defaultPayloadConverter.fromPayload(userMetadata!.summary!)),
    );
    const { seconds, nanos } = timer!.timerStartedEventAttributes!.startToFireTimeout!;
    expect((Number(seconds) + nanos! / 1e9) * 7200).toBeCloseTo(12 * 3600, -3);
  }),
);
