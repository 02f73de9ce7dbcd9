import { expect, test } from '@jest/globals';
import { markerKeys } from '../../kube/watchdog/markers.ts';
import { sleep } from '../../runtime/wait.ts';
import { expectEvent } from '../support/gate.ts';
import {
  consistently,
  eventually,
  replicaTemplate,
  sharedZonegate,
  zone,
} from '../support/index.ts';
import {
  ConfigFile,
  controller,
  DWD,
  expectCounts,
  expectCountsNow,
  expectStatus,
  expectUnmarked,
  expectVerdict,
  openPath,
  openPaths,
  probes,
  ref,
  workflowOf,
} from './support.ts';

const config = new ConfigFile();
const withZonegate = sharedZonegate({ workerFlags: [config.flag], spareNamespaces: 0 });

/** One controller of 2 replicas under a healthy probe. */
async function watchOne(world, scale = {}, settings = {}) {
  await world.deploy(controller('kcm', 2));
  const paths = await openPaths(world);
  config.set(world, probes([{ scaleRef: ref('kcm'), ...scale }], settings));
  await expectVerdict(world, 'healthy');
  return paths;
}

test.concurrent(
  "takes Gardener's chain down at once and brings it back in order, with the third absent",
  withZonegate(async (world) => {
    await world.deploy(controller('kcm', 2), controller('mcm', 3));
    const { outside } = await openPaths(world);
    const chain = [
      { scaleRef: ref('kcm'), replicas: null, scaleUpDelaySeconds: 2 },
      { scaleRef: ref('mcm'), replicas: null, scaleRefDependsOn: [ref('kcm')] },
      { scaleRef: ref('autoscaler'), replicas: null, scaleRefDependsOn: [ref('mcm')] },
    ];
    config.set(world, probes(chain));
    await expectVerdict(world, 'healthy');

    outside.cut();
    await expectCounts(world, { kcm: 0, mcm: 0 });
    expect((await world.get('deployment/mcm')).metadata.annotations).toMatchObject({
      [`${DWD}/replicas`]: '3',
      [`${DWD}/meltdown-protection-active`]: '',
    });

    const letStart = world.kubelet.keepUnready(/^kcm-/);
    const healedAtMs = Date.now();
    outside.restore();
    await expectCounts(world, { kcm: 2 });
    expect(Date.now() - healedAtMs).toBeGreaterThanOrEqual(2000);
    await expectStatus(world, { waits: [{ reason: 'Deployment/kcm must first be available' }] });
    await consistently(() => expectCountsNow(world, { mcm: 0 }), 1500);
    letStart();
    await expectCounts(world, { kcm: 2, mcm: 3 });
    await expectUnmarked(world, 'mcm');
    const lines = world.worker.log().split('\n');
    expect(lines.filter((line) => line.includes('Deployment/autoscaler'))).toEqual([
      expect.stringContaining('"level":"info"'),
    ]);
  }),
);

test.concurrent(
  'a steady probe and a flapping one scale nothing and add nothing to history',
  withZonegate(async (world) => {
    const { outside } = await watchOne(world, {}, { failureThreshold: 4 });
    const before = await eventually(async () => {
      const { raw, historyLength } = await workflowOf(world).describe();
      expect(raw.pendingWorkflowTask).toBeFalsy();
      expect(raw.pendingActivities).toHaveLength(2);
      return historyLength;
    });
    for (let flap = 0; flap < 3; flap++) {
      outside.cut();
      await sleep(1300);
      outside.restore();
      await sleep(2000);
    }
    await expectCountsNow(world, { kcm: 2 });
    expect((await workflowOf(world).fetchHistory()).events.slice(before)).toEqual([]);
  }),
);

test.concurrent(
  'a verdict that flips during a delay cancels it',
  withZonegate(async (world) => {
    const { outside } = await watchOne(world, { scaleDownDelaySeconds: 8 });
    outside.cut();
    await expectStatus(world, { waits: [{ reason: 'its delay is running' }] });
    const { waits }: any = await workflowOf(world).query('status');
    outside.restore();
    await expectStatus(world, { verdict: { kind: 'healthy' }, waits: [] });
    await consistently(
      () => expectCountsNow(world, { kcm: 2 }),
      waits[0].untilMs + 1000 - Date.now(),
    );
  }),
);

test.concurrent(
  'a dead API server, a rotated Secret and a refused one scale nothing and leak nothing',
  withZonegate(async (world) => {
    const { inside, outside } = await watchOne(world);
    inside.cut();
    outside.cut();
    await expectVerdict(world, 'unknown', 'api-server-down');
    await outside.setUser({ token: 'a-token-that-has-expired' });
    outside.restore();
    inside.restore();
    await expectVerdict(world, 'unknown', 'credentials-refused');
    await outside.setUser({ exec: { command: 'a-plugin-that-must-not-run' } });
    const reason = 'Secret external is refused: it names an exec plugin';
    await expectStatus(world, { verdict: { reason } });
    await outside.setUser(outside.user);
    await expectVerdict(world, 'healthy');

    expect((await world.get('deployment/kcm')).metadata.generation).toBe(1);
    const { events } = await workflowOf(world).fetchHistory();
    const decoded = JSON.stringify(events).replace(/"data":"([^"]*)"/g, (_, data) => atob(data));
    expect(decoded).toContain(reason);
    for (const secret of [outside.user.token, 'a-token-that-has-expired']) {
      expect(decoded + world.worker.log()).not.toContain(secret);
    }
  }),
);

test.concurrent(
  'scales any kind, by name or label, and leaves alone what is zeroed, ignored or guarded',
  withZonegate(async (world) => {
    await world.deploy(
      controller('extension', 2, { labels: { meltdown: 'protect' } }),
      controller('zeroed', 0, { annotations: { [`${DWD}/replicas`]: '4' } }),
      controller('ignored', 1, { annotations: { [`${DWD}/ignore-scaling`]: 'true' } }),
      controller('guarded', 1, { prepare: true }),
      zone('etcd-zone-a', { replicas: 1, prepare: false }),
      replicaTemplate('custom', 5),
    );
    const { outside } = await openPaths(world);
    const selector = { matchLabels: { meltdown: 'protect' } };
    const refs = [
      ...['zeroed', 'ignored', 'guarded'].map((name) => ref(name)),
      ref('etcd-zone-a', 'StatefulSet'),
      { apiVersion: 'apps/v1', kind: 'Deployment', selector },
      { apiVersion: 'rollout-operator.grafana.com/v1', kind: 'ReplicaTemplate', name: 'custom' },
    ];
    outside.cut();
    config.set(world, probes(refs.map((scaleRef) => ({ scaleRef }))));
    await expectCounts(world, { extension: 0, ignored: 1, guarded: 1 });
    await eventually(async () => expect(await world.replicas('replicatemplate/custom')).toBe(0));
    await expectEvent(world, 'guarded', 'WatchdogRefused', /annotations guard it/);
    await expectEvent(world, 'etcd-zone-a', 'WatchdogRefused', /in rollout group/);

    outside.restore();
    await expectStatus(world, { verdict: { kind: 'healthy' }, lowered: [] });
    await expectCountsNow(world, { extension: 2, zeroed: 0, ignored: 1, guarded: 1 });
    expect(await world.replicas('replicatemplate/custom')).toBe(5);
    expect(await world.replicas('etcd-zone-a')).toBe(1);
    expect(world.kubelet.calls).toEqual([]);
  }),
);

test.concurrent(
  "undoes and reports another controller's raise, ever more slowly",
  withZonegate(async (world) => {
    const { outside } = await watchOne(world);
    outside.cut();
    await expectCounts(world, { kcm: 0 });
    const firstRaiseAtMs = Date.now();
    for (let round = 0; round < 4; round++) {
      await world.patch('deployment/kcm', { spec: { replicas: 1 } });
      await expectCounts(world, { kcm: 0 });
    }
    expect(Date.now() - firstRaiseAtMs).toBeGreaterThan(1000 + 2000 + 4000);
    await expectEvent(world, 'kcm', 'WatchdogRaiseUndone', /raised Deployment\/kcm to 1/);
    outside.restore();
    await expectCounts(world, { kcm: 2 });
  }),
);

test.concurrent(
  'takes over from a workflow on a task queue that no worker serves',
  withZonegate(async (world) => {
    const { workflowId } = workflowOf(world);
    await world.client.workflow.start('watchdog', { workflowId, taskQueue: 'unserved' });
    await world.deploy(controller('kcm', 0));
    await world.patch('deployment/kcm', { metadata: markerKeys(['api'], 2) });
    await openPaths(world);
    config.set(world, probes([{ scaleRef: ref('kcm') }]));
    await expectCounts(world, { kcm: 2 });
  }),
);

test.concurrent(
  'restores the counts when its probe is removed while they are lowered',
  withZonegate(async (world) => {
    const { outside } = await watchOne(world, { scaleUpDelaySeconds: 3600 });
    outside.cut();
    await expectCounts(world, { kcm: 0 });
    config.set(world, { probes: [] });
    expect(await workflowOf(world).result()).toMatch(/retired.*restored Deployment\/kcm to 2/);
    await expectCountsNow(world, { kcm: 2 });
    await expectUnmarked(world, 'kcm');
  }),
);

test.concurrent(
  'a pause stops lowering, outlives its workflow, and ends on resume or by itself',
  withZonegate(async (world) => {
    const { outside } = await watchOne(world);
    await workflowOf(world).signal('pause', 'moving the load balancer');
    await eventually(() => world.get('configmap/zonegate-state'));
    await workflowOf(world).terminate();
    outside.cut();
    const pause = { reason: 'moving the load balancer' };
    await eventually(async () => {
      expect((await workflowOf(world).describe()).status.name).toBe('RUNNING');
    });
    await expectStatus(world, { verdict: { kind: 'unhealthy' }, pause });
    await consistently(() => expectCountsNow(world, { kcm: 2 }), 1000);
    await workflowOf(world).signal('resume');
    await expectCounts(world, { kcm: 0 });

    await workflowOf(world).signal('pause', { for: '3s' });
    await world.patch('deployment/kcm', { spec: { replicas: 1 } });
    await expectCounts(world, { kcm: 0 });
    expect(await workflowOf(world).query('status')).not.toHaveProperty('pause');
  }),
);

test.concurrent(
  'node leases drive the levels, and those of deleted nodes are not counted',
  withZonegate(async (world) => {
    await world.deploy(controller('kcm', 1), controller('mcm', 2));
    const nodes = world.kubelet.nodeNames().slice(0, 3);
    const gone = [1, 2, 3, 4, 5, 6].map((number) => `${world.namespace}-gone-${number}`);
    const renew = (names, agoMs) =>
      world.apply(
        names.map((name) => ({
          apiVersion: 'coordination.k8s.io/v1',
          kind: 'Lease',
          metadata: { name, namespace: 'kube-node-lease' },
          spec: { renewTime: new Date(Date.now() - agoMs).toISOString().replace('Z', '000Z') },
        })),
      );
    await renew(nodes, 0);
    await renew(gone, 3600_000);
    await openPath(world, 'api');
    config.set(world, {
      ...{ kubeConfigSecretName: 'api', probeInterval: '500ms', initialDelay: '1s' },
      kcmNodeMonitorGraceDuration: '20m',
      dependentResourceInfos: [
        { ref: ref('kcm'), scaleUp: { level: 0 }, scaleDown: { level: 1 } },
        { ref: ref('mcm'), scaleUp: { level: 1 }, scaleDown: { level: 0 } },
        { ref: ref('optional'), optional: true, scaleUp: { level: 0 }, scaleDown: { level: 0 } },
      ],
    });
    await expectStatus(world, {
      verdict: { kind: 'healthy', reason: '0 of 3 node leases expired' },
    });

    await renew(nodes.slice(0, 2), 3600_000);
    await expectCounts(world, { kcm: 0, mcm: 0 });
    await eventually(() => {
      expect(world.kubelet.removals.map(({ pod }) => pod.slice(0, 3))).toEqual([
        'mcm',
        'mcm',
        'kcm',
      ]);
    });

    const letStart = world.kubelet.keepUnready(/^kcm-/);
    await renew(nodes, 0);
    await expectCounts(world, { kcm: 1 });
    await consistently(() => expectCountsNow(world, { mcm: 0 }), 1500);
    letStart();
    await expectCounts(world, { mcm: 2 });
  }),
);

test.concurrent(
  'restarts crash-looping dependants once their Service is ready, five at a time',
  withZonegate(async (world) => {
    const podLabels = { role: 'dependant' };
    await world.deploy(controller('api', 7, { podLabels }), controller('stranger', 1));
    await world.deploy(controller('well', 1, { podLabels }));
    const broken = world.kubelet.pods(/^(api|stranger)-/).map(({ uid }) => uid);
    world.kubelet.keepCrashing(({ uid }) => broken.includes(uid));
    const slice = (ready) => ({
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: { name: 'etcd-1', labels: { 'kubernetes.io/service-name': 'etcd' } },
      addressType: 'FQDN',
      endpoints: [{ addresses: ['etcd-0.etcd.invalid'], conditions: { ready } }],
    });
    await world.apply(slice(false));
    const podSelectors = [{ matchLabels: podLabels }];
    config.set(world, { servicesAndDependantSelectors: { etcd: { podSelectors } } });
    await expectStatus(world, { service: 'unready' }, 'service/etcd');
    const { removals } = world.kubelet;
    await consistently(() => expect(removals).toEqual([]), 1000);

    const readyAtMs = Date.now();
    await world.apply(slice(true));
    await expectStatus(world, { restarted: 7 }, 'service/etcd');
    await eventually(() => expect(removals).toHaveLength(7));
    expect(removals.filter(({ pod }) => !pod.startsWith('api-'))).toEqual([]);
    expect(removals[5].atMs - readyAtMs).toBeGreaterThan(5000);
  }),
);
