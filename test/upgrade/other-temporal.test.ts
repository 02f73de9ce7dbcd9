import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { outputOf, runCommand } from '../../sandbox/command.ts';
import { ZONEGATE_MAIN } from '../../sandbox/paths.ts';
import { TemporalServer } from '../../sandbox/temporal.ts';
import { CHART, Release, TWO_PODS } from '../install/release.ts';
import { mirrorKeys } from '../replay/scenarios/steps.ts';
import { A, B, groupHandle, groupKnown, groupStatus, scaleOnce, scaleTo } from '../support/gate.ts';
import {
  autoscaler,
  eventually,
  replicaTemplate,
  servers,
  withCluster,
  zone,
} from '../support/index.ts';
import { World } from '../support/world.ts';
import {
  controller,
  expectCountsNow,
  openPaths,
  probes,
  ref,
  workflowOf,
} from '../watchdog/support.ts';
import { chartZones, ingesters } from '../zonegroup/steps.ts';

async function startTemporal(world: World, name: string): Promise<TemporalServer> {
  const folder = join(servers().dataFolder, `${world.namespace}-${name}`);
  mkdirSync(folder);
  const server = await TemporalServer.create({ dataFolder: folder, logFolder: folder });
  world.cleanup.add(() => server.kill());
  await server.start();
  return server;
}

/** The same namespace, with a client of another Temporal. */
function through(world: World, address: string): World {
  const other = new World(world.namespace, world.kubeconfig, address);
  world.cleanup.add(() => other.cleanup.run());
  return other;
}

/** All that must be the same on both servers. */
function stateOf(world: World) {
  const waitIn = async (group: string, cause: string) => {
    const { waits } = await groupStatus(world, group);
    const wait = waits.find((one: any) => one.cause === cause);
    expect({ group, wait }).toMatchObject({ group, wait: { cause } });
    return wait;
  };
  return eventually(async () => {
    const hold = world.client.workflow.getHandle(`hold:${world.namespace}:deployment/web`);
    const { phase, terms } = await hold.query<any>('status');
    const { lowered, pause } = await workflowOf(world).query<any>('status');
    const { paused } = await groupStatus(world, 'paused');
    const { release } = await groupStatus(world, 'approved');
    expect({ phase, lowered, pause, paused, release }).toMatchObject({
      phase: 'holding',
      lowered: [{ replicas: 2 }],
      pause: { reason: 'by hand' },
      paused: { reason: 'an audit' },
      release: { isApproved: true },
    });
    expect((await groupStatus(world)).permits).toEqual([]);
    return {
      cooldown: await waitIn('ingester', 'cooldown'),
      delay: await waitIn('delayed', 'delay'),
      soak: await waitIn('approved', 'soak'),
      approval: await waitIn('asking', 'approval'),
      hold: [terms.replicas, terms.untilMs],
      ...{ lowered, pause, paused, release },
    };
  });
}

// The numbers are those of the steps in docs/production-temporal.md.
test(
  'moves from the bundled Temporal to an empty one, and every wait goes on where it was',
  withCluster(async (world) => {
    const { kubelet, namespace } = world;
    const release = await Release.create(world);
    const prober = probes([{ scaleRef: ref('kcm'), replicas: null }]);
    await release.apply({ ...TWO_PODS, holds: { enabled: true }, watchdog: { prober } });
    const { outside } = await openPaths(world);
    const web = controller('web', 1);
    const withCanary = (name: string, soak: string) => [
      ...chartZones({ name, replicas: 2 }).slice(0, 1),
      { ...ingesters({ rotation: { canary: { soak }, approval: 'Manual' } }), metadata: { name } },
    ];
    await world.deploy(
      [A, B].map((name) => zone(name, { replicas: 2, cooldown: '12h' })),
      [zone('paused-zone-a', { replicas: 1 }), zone('busy-zone-a')],
      replicaTemplate('delayed', 2),
      zone('delayed-zone-a', { replicas: 2, annotations: mirrorKeys('delayed', '12h') }),
      [...withCanary('approved', '12h'), ...withCanary('asking', '0s')],
      [web, autoscaler(web, 1, 2), controller('kcm', 2)],
    );
    // The same dev server stands in for the bundled pod.
    const temporal = await startTemporal(world, 'bundled');
    const bundled = through(world, temporal.address);
    const toBundled = `--temporal-address=${temporal.address}`;
    const webhookAddress = await release.serviceAddress();
    const first = await release.run('run', webhookAddress, toBundled);
    for (const group of ['ingester', 'paused', 'busy', 'delayed', 'approved', 'asking']) {
      await groupKnown(bundled, group);
    }

    outside.cut();
    await eventually(async () => expect((await scaleTo(world, A, 1)).status).toBe(200));
    await groupHandle(bundled, 'paused').signal('pause', { reason: 'an audit', for: '12h' });
    await world.apply(replicaTemplate('delayed', 1));
    for (const name of ['approved', 'asking']) await world.setImage(`${name}-zone-a`, 'ingester:2');
    const hold = ['scale', 'deploy/web', '--replicas=3', '--for=12h', toBundled];
    const scope = [`--kubeconfig=${world.kubeconfig}`, `--namespace=${namespace}`];
    outputOf('scale', await runCommand(process.execPath, [ZONEGATE_MAIN, ...hold, ...scope]));
    await eventually(() =>
      expect(kubelet.removals.map(({ pod }) => pod)).toContain('approved-zone-a-0'),
    );
    await groupHandle(bundled, 'approved').signal('approve');
    await eventually(() => expectCountsNow(world, { kcm: 0 }));
    await workflowOf(bundled).signal('pause', 'by hand');
    const before = await stateOf(bundled);
    const letPrepare = kubelet.answer('busy-zone-a-2', { method: 'POST', status: 503 });
    await scaleOnce(world, 'busy-zone-a', 1);
    await eventually(() => expect(kubelet.prepared()).toEqual(['busy-zone-a-1']));
    const removals = kubelet.removals.length;

    // Steps 3 and 4.
    const empty = await startTemporal(world, 'empty');
    const upgrade = (...values: string[]) =>
      release.helm(['upgrade', 'zonegate', CHART, '--reuse-values', `--set=${values.join()}`]);
    await upgrade('run.replicas=0');
    await eventually(() => expect(kubelet.pods(/^zonegate-run-/)).toEqual([]));
    await first.terminate(120_000);
    await upgrade(
      'run.replicas=1',
      'temporal.bundled.enabled=false',
      `temporal.address=${empty.address}`,
    );
    await eventually(() => expect(kubelet.pods('zonegate-temporal-0')).toEqual([]));
    await temporal.kill();
    rmSync(join(servers().dataFolder, `${namespace}-run`), { recursive: true });
    await release.run('run', webhookAddress);

    const moved = through(world, empty.address);
    expect(await stateOf(moved)).toEqual(before);
    await eventually(() => expect(kubelet.prepared()).toEqual([]));
    letPrepare();
    expect((await scaleTo(world, B, 1)).message).toContain(before.cooldown.reason);
    expect((await scaleTo(world, 'paused-zone-a', 0)).message).toContain('"an audit"');
    expect(kubelet.pod('delayed-zone-a-1').retiring).toBe(true);
    const since = kubelet.removals.slice(removals).map(({ pod }) => pod);
    expect(since.filter((pod) => !pod.startsWith('zonegate-'))).toEqual([]);
    outside.restore();
    await eventually(() => expectCountsNow(world, { kcm: 2, web: 3 }));
    await eventually(async () => expect((await scaleTo(world, 'busy-zone-a', 2)).status).toBe(200));
    // Step 5.
    outputOf('delete', await world.kubectl('delete', 'pvc', 'data-zonegate-temporal-0'));
  }),
);
