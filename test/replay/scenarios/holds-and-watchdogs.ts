import { expect, test } from '@jest/globals';
import { A } from '../../support/gate.ts';
import { autoscaler, sharedZonegate, uniqueName, type World, zone } from '../../support/index.ts';
import {
  ConfigFile,
  controller,
  expectCounts,
  expectStatus,
  openPaths,
  probes,
  ref,
  workflowOf,
} from '../../watchdog/support.ts';
import { deployZones, expectContinued, expectRecorded, setEndpointReady } from './steps.ts';

// The waits of holds, probes and restarters.

const config = new ConfigFile();
const QUEUE = `--task-queue=${uniqueName('record')}`;
const withZonegate = sharedZonegate({
  spareNamespaces: 0,
  flags: [QUEUE],
  workerFlags: [config.flag, '--resync-interval=5s'],
});

function holdOf(world: World, target: string) {
  return world.client.workflow.getHandle(`hold:${world.namespace}:${target}`);
}

test.concurrent(
  'a hold whose release the gate refuses for a while',
  withZonegate(async (world) => {
    await deployZones(world, zone(A, { replicas: 1 }));
    const held = await world.cli('scale', `sts/${A}`, '--replicas=2', '--for=12h', QUEUE);
    expect(held).toMatchObject({ code: 0 });
    const hold = holdOf(world, `statefulset/${A}`);
    await expectRecorded(hold, 'holding');
    await world.settled();
    const setNoDownscale = (value: string | null) =>
      world.patch(A, { metadata: { labels: { 'grafana.com/no-downscale': value } } });
    await setNoDownscale('true');
    await hold.signal('release');
    await expectRecorded(hold, 'refused');
    await setNoDownscale(null);
    await expectRecorded(hold, 'released');
  }),
);

test.concurrent(
  'a hold that is replaced as it continues as new, is lost, taken up, and cancelled',
  withZonegate(async (world) => {
    const web = controller('web', 1);
    await world.deploy(web, autoscaler(web, 1, 4));
    const holdAt = async (replicas: string) =>
      expect(await world.cli('scale', 'deploy/web', replicas, '--for=12h', QUEUE)).toMatchObject({
        code: 0,
      });
    await holdAt('--replicas=2');
    const hold = holdOf(world, 'deployment/web');
    await expectContinued(world, hold, () => holdAt('--replicas=3'));
    await hold.terminate();
    await expectRecorded(hold, 'taken-up');
    await hold.cancel();
    await expectRecorded(hold, 'cancelled');
  }),
);

test.concurrent(
  'a watchdog that waits to lower its target, is paused, continues as new and is retired',
  withZonegate(async (world) => {
    await world.deploy(controller('manager', 1));
    const { outside } = await openPaths(world);
    const scale = { scaleRef: ref('manager'), replicas: null, scaleDownDelaySeconds: 6 };
    config.set(world, probes([scale]));
    const watchdog = workflowOf(world);
    await expectRecorded(watchdog, 'probing');
    await watchdog.signal('pause', 'audit');
    await expectRecorded(watchdog, 'in-open-pause');
    await watchdog.signal('pause', { for: '4s' });
    await expectRecorded(watchdog, 'in-timed-pause');
    outside.cut();
    await expectRecorded(watchdog, 'in-move-delay');
    await expectCounts(world, { manager: 0 });
    await expectContinued(world, watchdog);
    config.set(world, { probes: [] });
    await expectRecorded(watchdog, 'retired');
  }),
);

test.concurrent(
  'a watchdog in its initial delay',
  withZonegate(async (world) => {
    await world.deploy(controller('manager', 1));
    await openPaths(world);
    const step = { level: 0 };
    config.set(world, {
      kubeConfigSecretName: 'internal',
      initialDelay: '1h',
      kcmNodeMonitorGraceDuration: '40s',
      dependentResourceInfos: [
        { ref: ref('manager'), optional: false, scaleUp: step, scaleDown: step },
      ],
    });
    await expectRecorded(workflowOf(world, 'internal'), 'in-initial-delay');
  }),
);

test.concurrent(
  'a restarter in its window, which is paused, continues as new and is retired',
  withZonegate(async (world) => {
    await world.deploy(controller('api', 1));
    world.kubelet.keepCrashing(world.kubelet.pod(/^api/).name);
    await setEndpointReady(world, false);
    const podSelectors = [{ matchLabels: { name: 'api' } }];
    config.set(world, { servicesAndDependantSelectors: { etcd: { podSelectors } } });
    await expectStatus(world, { service: 'unready' }, 'service/etcd');
    const restarter = workflowOf(world, 'service/etcd');
    await expectRecorded(restarter, 'awaiting-service');
    await setEndpointReady(world, true);
    await expectRecorded(restarter, 'between-batches');
    await expectRecorded(restarter, 'in-window');
    await restarter.signal('pause', 'audit');
    await expectRecorded(restarter, 'in-open-pause');
    await restarter.signal('pause', { for: '12h' });
    await expectRecorded(restarter, 'in-timed-pause');
    await expectContinued(world, restarter);
    config.set(world, { probes: [] });
    await expectRecorded(restarter, 'retired');
  }),
);
