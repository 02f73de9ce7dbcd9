import { expect, test } from '@jest/globals';
import { eventually, sharedZonegate } from '../support/index.ts';
import { ConfigFile, controller, expectStatus } from './support.ts';

const config = new ConfigFile();
const withZonegate = sharedZonegate({ workerFlags: [config.flag], spareNamespaces: 0 });

test(
  'restarts dependants that crash-loop in an init container or a native sidecar',
  withZonegate(async (world) => {
    const podLabels = { role: 'dependant' };
    const initContainers = [
      { name: 'migrate', image: 'migrate:1' },
      { name: 'proxy', image: 'proxy:1', restartPolicy: 'Always' },
    ];
    const dependant = (name: string) =>
      controller(name, 1, { podLabels, podSpec: { initContainers } });
    const { kubelet } = world;
    await world.deploy(dependant('sidecar'), dependant('well'));
    kubelet.keepCrashing(kubelet.pod(/^sidecar-/).name, { container: 'proxy' });
    const letAllStart = kubelet.keepCrashing(/^init-/, { container: 'migrate' });
    await world.apply(dependant('init'));
    await eventually(async () => {
      const statuses = (await world.list('pod')).flatMap((pod) => pod.status.initContainerStatuses);
      const crashing = statuses.filter(({ state }) => state.waiting?.reason === 'CrashLoopBackOff');
      expect(crashing.map(({ name }) => name)).toEqual(['migrate', 'proxy']);
    });
    // Only this pod goes on crashing, and its replacement will start.
    kubelet.keepCrashing(kubelet.pod(/^init-/).name, { container: 'migrate' });
    letAllStart();

    await world.apply({
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: { name: 'etcd-1', labels: { 'kubernetes.io/service-name': 'etcd' } },
      addressType: 'FQDN',
      endpoints: [{ addresses: ['etcd-0.etcd.invalid'], conditions: { ready: true } }],
    });
    const podSelectors = [{ matchLabels: podLabels }];
    config.set(world, { servicesAndDependantSelectors: { etcd: { podSelectors } } });
    await expectStatus(world, { restarted: 2 }, 'service/etcd');
    await world.settled();
    const restarted = kubelet.removals.map(({ pod }) => pod.split('-')[0]);
    expect(restarted.sort()).toEqual(['init', 'sidecar']);
  }),
);
