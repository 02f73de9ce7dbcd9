import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { Meter } from '../bench/meter.ts';
import { valueOf } from '../monitoring/scrape.ts';
import { A, groupHandle, scaleTo } from '../support/gate.ts';
import { eventually, withOwnZonegate, type ZonegateWorld } from '../support/index.ts';
import {
  ConfigFile,
  controller,
  expectCounts,
  expectVerdict,
  openPaths,
  probes,
  ref,
  workflowOf,
} from '../watchdog/support.ts';
import { chartZones, expectStatus, ingesters } from '../zonegroup/steps.ts';

async function startMetered(world: ZonegateWorld): Promise<Meter> {
  const meter = await Meter.start(world.temporalAddress);
  world.cleanup.add(() => meter.stop());
  for (const { args } of world.zonegate.processes) args.push(`--temporal-address=${meter.address}`);
  await world.zonegate.start();
  return meter;
}

/** Waits for a stretch in which the workers look at the workflow this often, and pay nothing. */
function expectFreeLooks(world: ZonegateWorld, meter: Meter, workflowId: string, looks: number) {
  return eventually(async () => {
    const fromMs = Date.now();
    const looked = () => meter.count('DescribeWorkflowExecution', workflowId, fromMs);
    await eventually(() => expect(looked()).toBeGreaterThanOrEqual(looks));
    const usage = await meter.usage(world.client, workflowId, fromMs);
    expect(usage).toMatchObject({ total: 0, events: 0 });
  });
}

test.concurrent(
  'a paused group in a cooldown costs no action in a resync, and its changes still show',
  withOwnZonegate(
    { combined: true, start: false, workerFlags: ['--resync-interval=200ms'] },
    async (world) => {
      const { namespace, worker } = world;
      const group = groupHandle(world);
      const expectPaused = (value: number) =>
        eventually(async () => {
          expect(await valueOf(worker, 'zonegate_group_paused', { namespace })).toBe(value);
        });
      await world.deploy(chartZones({ replicas: 2 }), ingesters({ downscale: { cooldown: '1h' } }));
      const meter = await startMetered(world);
      await eventually(async () => expect((await scaleTo(world, A, 1)).status).toBe(200));
      await group.signal('pause');
      await expectStatus(world, { phase: 'Paused' });
      await expectPaused(1);

      await expectFreeLooks(world, meter, group.workflowId, 40);

      await group.signal('resume');
      await expectPaused(0);
    },
  ),
);

const CHAIN = probes([{ scaleRef: ref('kcm'), replicas: null }]);

function withProbe(body: (world: ZonegateWorld, cutOff: () => void) => Promise<void>) {
  const config = new ConfigFile();
  const options = { workers: 2, webhooks: 0, start: false, workerFlags: [config.flag] };
  return withOwnZonegate(options, async (world) => {
    await world.deploy(controller('kcm', 2));
    const { outside } = await openPaths(world);
    config.set(world, CHAIN);
    await body(world, () => outside.cut());
  });
}

/** Gives the workers a namespace for their Leases, as a pod's token does. */
function keepLeasesIn(world: ZonegateWorld, namespace: string): void {
  const kubeconfig = parse(readFileSync(world.kubeconfig, 'utf8'));
  kubeconfig.contexts[0].context.namespace = namespace;
  const path = `${world.kubeconfig}-${world.namespace}`;
  writeFileSync(path, stringify(kubeconfig));
  for (const { args } of world.zonegate.workers) args.push(`--kubeconfig=${path}`);
}

/** Kills the worker that probes. Its heartbeat timeout is longer than this test may take. */
async function expectTakeover(world: ZonegateWorld, cutOff: () => void): Promise<void> {
  const prober = await eventually(async () => {
    const { pendingActivities } = (await workflowOf(world).describe()).raw;
    const wait = pendingActivities!.find((it) => it.activityType!.name === 'awaitVerdict')!;
    expect(Number(wait.activityOptions!.heartbeatTimeout!.seconds)).toBeGreaterThan(600);
    const pid = Number(wait.lastWorkerIdentity!.split('@')[0]);
    const found = world.zonegate.workers.filter((worker) => worker.pid === pid);
    expect(found).toHaveLength(1);
    return found[0];
  });
  await prober.kill();
  cutOff();
  await expectCounts(world, { kcm: 0 });
}

test.concurrent(
  'a steady probe costs no action, and another worker takes it over from a dead one',
  withProbe(async (world, cutOff) => {
    keepLeasesIn(world, world.namespace);
    const meter = await startMetered(world);
    await expectVerdict(world, 'healthy');
    await expectFreeLooks(world, meter, workflowOf(world).workflowId, 3);
    await expectTakeover(world, cutOff);
  }),
);

test.concurrent(
  'workers that can keep no Lease send heartbeats, and take a probe over by those',
  withProbe(async (world, cutOff) => {
    keepLeasesIn(world, 'missing');
    const meter = await startMetered(world);
    await expectVerdict(world, 'healthy');
    const [fromMs, { workflowId }] = [Date.now(), workflowOf(world)];
    await eventually(() => {
      expect(meter.count('RecordActivityTaskHeartbeat', workflowId, fromMs)).toBeGreaterThan(6);
    });
    const { pendingActivities } = (await workflowOf(world).describe()).raw;
    expect(pendingActivities!.map(({ attempt }) => attempt)).toEqual([1, 1]);
    await expectTakeover(world, cutOff);
  }),
);
