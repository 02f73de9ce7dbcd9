import { writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { closeWatchdogs } from '../../cli/uninstall/watchdogs.ts';
import { createContext } from '../../context/context.ts';
import { IGNORE, markerKeys } from '../../kube/watchdog/markers.ts';
import { createLog } from '../../runtime/log.ts';
import { consistently, eventually, replicaTemplate, withOwnZonegate } from '../support/index.ts';
import {
  ConfigFile,
  controller,
  expectCounts,
  expectCountsNow,
  expectStatus,
  expectUnmarked,
  expectVerdict,
  openPaths,
  probes,
  ref,
  workflowOf,
} from './support.ts';

const chain = probes([
  { scaleRef: ref('kcm'), replicas: null },
  { scaleRef: ref('mcm'), replicas: null, scaleRefDependsOn: [ref('kcm')] },
]);

function duringOutage(options, body) {
  const config = new ConfigFile();
  const installation = { webhooks: 0, start: false, workerFlags: [config.flag], ...options };
  return withOwnZonegate(installation, async (world) => {
    await world.deploy(controller('kcm', 2), controller('mcm', 3));
    const { outside } = await openPaths(world);
    outside.cut();
    config.set(world, chain);
    await world.zonegate.start();
    await expectCounts(world, { kcm: 0, mcm: 0 });
    await body(world, outside, config);
  });
}

test.concurrent(
  'after kill -9 while scaled down, the exact counts come back in order',
  duringOutage({}, async (world, outside) => {
    await world.worker.kill();
    const letStart = world.kubelet.keepUnready(/^kcm-/);
    outside.restore();
    await world.worker.start();
    await expectCounts(world, { kcm: 2 });
    await consistently(() => expectCountsNow(world, { mcm: 0 }), 1500);
    letStart();
    await expectCounts(world, { kcm: 2, mcm: 3 });
  }),
);

test.concurrent(
  "the counts outlive Temporal's data, and a bad file changes nothing",
  duringOutage({ temporal: 'own' }, async (world, outside, config) => {
    writeFileSync(config.path, 'probes:\n  - name: api\n');
    await eventually(() => {
      expect(world.worker.log()).toMatch(/last good one stays.*probes\[0].probe: is missing/);
    });
    await world.temporalServer.kill();
    await world.temporalServer.wipe();
    await world.temporalServer.start();
    await expectStatus(world, { lowered: [{ replicas: 2 }, { replicas: 3 }] });
    await expectCountsNow(world, { kcm: 0, mcm: 0 });
    outside.restore();
    await expectCounts(world, { kcm: 2, mcm: 3 });
  }),
);

test.concurrent(
  'two workers share one watchdog, and retiring restores everything with no worker left',
  duringOutage({ workers: 2 }, async (world) => {
    const restored = async () =>
      (await world.events('kcm')).filter(({ reason }) => reason === 'WatchdogRestored');
    await expectVerdict(world, 'unhealthy');
    await workflowOf(world).cancel();
    await eventually(async () => expect(await restored()).toHaveLength(1));
    await expectCounts(world, { kcm: 0, mcm: 0 });

    await Promise.all(world.zonegate.workers.map((worker) => worker.kill()));
    const { kube, namespace, temporalAddress } = world;
    const settings = {
      namespaces: [namespace],
      taskQueue: `zonegate:${namespace}`,
      temporalAddress,
    };
    const context = createContext(settings, kube, createLog('silent'));
    world.cleanup.add(() => context.temporal.close());
    await world.apply(replicaTemplate('custom', 0));
    await world.patch('replicatemplate/custom', { metadata: markerKeys(['api'], 5) });
    await world.apply(replicaTemplate('ignored', 0));
    await world.patch('replicatemplate/ignored', { metadata: markerKeys(['api'], 5) });
    await world.patch('replicatemplate/ignored', {
      metadata: { annotations: { [IGNORE]: 'true' } },
    });
    const report = await closeWatchdogs(context, 500);
    expect(report.join('\n')).toMatch(/Left ReplicaTemplate\/ignored in \S+ at 0/);
    expect(report.join('\n')).toMatch(/Restored Deployment\/mcm/);
    await expectCountsNow(world, { kcm: 2, mcm: 3 });
    expect(await world.replicas('replicatemplate/custom')).toBe(5);
    await expectUnmarked(world, 'kcm');
    expect((await workflowOf(world).describe()).status.name).toBe('TERMINATED');
  }),
);

test.concurrent(
  '`zonegate restore` raises the targets while Temporal is down, and they stay up when it is back',
  duringOutage({ temporal: 'own' }, async (world) => {
    await world.temporalServer.kill();
    const { code, stdout } = await world.cli('restore', '--ignore-scaling');
    expect({ code, stdout }).toEqual({
      code: 0,
      stdout: expect.stringContaining(`Restored Deployment/mcm in ${world.namespace} to 3`),
    });
    await expectCountsNow(world, { kcm: 2, mcm: 3 });
    expect((await world.cli('restore')).stdout).toContain('has lowered nothing');

    await world.temporalServer.start();
    await expectStatus(world, { verdict: { kind: 'unhealthy' }, lowered: [] });
    await expectCountsNow(world, { kcm: 2, mcm: 3 });
  }),
);
