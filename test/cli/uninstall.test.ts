import { expect, test } from '@jest/globals';
import { scaleOnce } from '../support/gate.ts';
import { eventually, threeZones, uniqueName, withOwnZonegate } from '../support/index.ts';
import {
  ConfigFile,
  controller,
  expectCounts,
  expectCountsNow,
  expectStatus,
  openPaths,
  probes,
  ref,
} from '../watchdog/support.ts';
import { expectGolden, PATIENT, transcript } from './support.ts';

const config = new ConfigFile();
// Not the queue that the command's own flags suggest.
const flags = [`--task-queue=${uniqueName('queue')}`];

test.each(['uninstall', 'retire'])(
  '%s undoes and restores while the workers run, and closes the workflows only once they are gone',
  withOwnZonegate({ combined: true, flags, workerFlags: [config.flag] }, async (world, command) => {
    await world.deploy(threeZones({ replicas: 3 }), controller('querier', 1), controller('kcm', 2));
    (await openPaths(world)).outside.cut();
    config.set(world, probes([{ scaleRef: ref('kcm'), replicas: null }]));
    const held = await world.cli('scale', 'deploy/querier', '--replicas=2', '--for=2h', ...flags);
    expect(held).toMatchObject({ code: 0 });
    await expectCounts(world, { kcm: 0, querier: 2 });
    world.kubelet.answer('ingester-zone-a-1', { method: 'POST', status: 503 });
    const shrinking = scaleOnce(world, 'ingester-zone-a', 1);
    await eventually(() => expect(world.kubelet.prepared()).toEqual(['ingester-zone-a-2']));

    const first = await world.cli(command, PATIENT);
    const stdout = first.stdout.replace(world.kubeconfig, 'FILE');
    expectGolden('uninstall-with-workers', transcript({ ...first, stdout, stderr: '' }));
    await shrinking;
    expect(world.kubelet.prepared()).toEqual([]);
    expect(await world.replicas('ingester-zone-a')).toBe(3);
    // The worker starts the watchdog again, and the path is still cut.
    await eventually(async () => {
      const watchdog = world.client.workflow.getHandle(`watchdog:${world.namespace}:api`);
      expect((await watchdog.describe()).status.name).toBe('RUNNING');
    });
    await expectStatus(world, { pause: { reason: 'Zonegate is being retired' } });
    await expectCountsNow(world, { kcm: 2, querier: 1 });

    // Temporal goes on listing a killed worker as a poller.
    await world.worker.kill();
    const endpoint = { scheme: 'http', port: 8080, path: '/ingester/prepare-shutdown' };
    const record = JSON.stringify({
      owner: 'downscale:lost',
      sinceMs: 0,
      endpoint,
      openCallsMs: [],
    });
    const annotations = { 'zonegate.io/preparation': record };
    await world.patch('pod/ingester-zone-b-2', { metadata: { annotations } });
    const brief = '--request-timeout=4s';
    const commands = [['pause', '--all'], ['status'], [command]];
    const refused = await Promise.all(commands.map((args) => world.cli(...args, brief)));
    const group = world.client.workflow.getHandle(`group:${world.namespace}:ingester`);
    expect((await group.describe()).status.name).toBe('RUNNING');

    const forced = await world.cli(command, '--force', brief);
    expectGolden('uninstall-without-workers', [...refused, forced].map(transcript).join(''));
    expect((await group.describe()).status.name).toBe('TERMINATED');
    await expect(world.get('configmap/zonegate-state')).rejects.toThrow('not found');
  }),
);
