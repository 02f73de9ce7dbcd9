import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { pathOf, WORKLOAD_RESOURCES } from '../../../kube/resources.ts';
import { TcpProxy } from '../../../sandbox/tcp-proxy.ts';
import {
  A,
  B,
  callsOf,
  groupHandle,
  groupStatus,
  responseOf,
  scaleOnce,
  scaleTo,
  vetoShrinks,
} from '../../support/gate.ts';
import {
  budget,
  eventually,
  servers,
  sharedZonegate,
  withOwnZonegate,
  type World,
  zone,
} from '../../support/index.ts';
import { deployZones, expectContinued, expectRecorded } from './steps.ts';

// The waits of a group and of its downscales.

const withZonegate = sharedZonegate({ spareNamespaces: 0, workerFlags: ['--write-timeout=20s'] });

function downscaleOf(world: World) {
  return eventually(async () =>
    world.client.workflow.getHandle((await groupStatus(world)).permits[0].holder),
  );
}

/** A policy that denies what `rule` matches unless `expression` holds. `probe` must be denied. */
async function forbid(world: World, rule: object, expression: string, probe: () => Promise<any>) {
  const apiVersion = 'admissionregistration.k8s.io/v1';
  const metadata = { name: `${world.namespace}-forbid` };
  const matchConstraints = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': world.namespace } },
    resourceRules: [{ apiGroups: ['*'], apiVersions: ['v1'], ...rule }],
  };
  const policy = { matchConstraints, validations: [{ expression }] };
  const binding = { policyName: metadata.name, validationActions: ['Deny'] };
  await world.apply(
    { apiVersion, kind: 'ValidatingAdmissionPolicy', metadata, spec: policy },
    { apiVersion, kind: 'ValidatingAdmissionPolicyBinding', metadata, spec: binding },
  );
  await eventually(async () => expect((await responseOf(probe())).status).toBe(422));
}

test.concurrent(
  'a group whose permit for an eviction lapses',
  withZonegate(async (world) => {
    await deployZones(world, zone(A, { replicas: 1 }), zone(B, { replicas: 1 }), budget());
    // The API server asks a PodDisruptionBudget after us, so the pod stays though it has a permit.
    await world.apply({
      apiVersion: 'policy/v1',
      kind: 'PodDisruptionBudget',
      metadata: { name: 'keep' },
      spec: { selector: { matchLabels: { name: A } }, maxUnavailable: 0 },
    });
    await eventually(async () => {
      await world.evict(`${A}-0`);
      expect((await groupStatus(world)).permits).toHaveLength(1);
    });
    await expectRecorded(groupHandle(world), 'with-pod-permit');
    await expectRecorded(groupHandle(world), 'after-permit-lapse');
  }),
);

test.concurrent(
  'a downscale that may not fence, and outlives the write',
  withZonegate(async (world) => {
    await deployZones(world, zone(A, { replicas: 2 }));
    const path = pathOf(WORKLOAD_RESOURCES.StatefulSet, world.namespace, A);
    const fence = { metadata: { annotations: { 'zonegate.io/fence': 'probe' } } };
    await forbid(
      world,
      { operations: ['UPDATE'], resources: ['statefulsets'] },
      `!('zonegate.io/fence' in object.metadata.annotations)`,
      () => world.kube.patch(path, fence, { query: { dryRun: 'All' } }),
    );
    await vetoShrinks(world, A);
    await eventually(async () => expect((await scaleTo(world, A, 1)).status).toBe(422));
    const downscale = await downscaleOf(world);
    await expectRecorded(downscale, 'awaiting-write');
    await expectRecorded(downscale, 'fencing');
    await expectRecorded(downscale, 'after-outliving-write');
  }),
);

test.concurrent(
  'a group that is paused, and continues as new',
  withZonegate(async (world) => {
    await deployZones(world, zone(A, { replicas: 1 }));
    const group = groupHandle(world);
    await group.signal('pause', 'audit');
    await expectRecorded(group, 'in-open-pause');
    await group.signal('pause', { reason: 'audit', for: '5s' });
    await expectRecorded(group, 'in-timed-pause');
    await expectRecorded(group, 'after-timed-pause');
    await group.signal('pause', { reason: 'audit', for: '12h' });
    await expectContinued(world, group, () => group.signal('changed'));
  }),
);

test.concurrent(
  'a slow preparation, a pod that restarts, a pod that is slow to go, and the cooldown',
  withZonegate(async (world) => {
    const options = { cooldown: '12h', replicas: 2 };
    await deployZones(world, zone(A, options), zone(B, { ...options, leader: A }));
    const letPrepare = world.kubelet.answer(`${A}-1`, { method: 'POST', hang: true });
    const letGo = world.kubelet.keepTerminating(`${A}-1`);
    const firstTry = scaleOnce(world, A, 1);
    const downscale = await downscaleOf(world);
    await expectRecorded(downscale, 'preparing-with-caller');
    await firstTry;
    await expectRecorded(downscale, 'preparing-alone');

    letPrepare();
    await eventually(async () => {
      expect((await downscale.query<any>('status')).doing).toMatch(/^Admitting/);
    });
    await world.kubelet.pod(`${A}-1`).restartContainer();
    await eventually(async () => expect((await scaleTo(world, A, 1)).status).toBe(200));
    await expectRecorded(downscale, 'awaiting-pods');
    letGo();
    await expectRecorded(downscale, 'after-preparing-again');
    await expectRecorded(groupHandle(world), 'in-cooldown');
    const follow = world.client.workflow.getHandle(`follow:${world.namespace}:${B}:down`);
    await expectRecorded(follow, 'in-cooldown');
  }),
);

test.concurrent(
  'a downscale whose undo is tried again',
  withZonegate(async (world) => {
    await deployZones(world, zone(A, { replicas: 2 }));
    world.kubelet.answer(`${A}-1`, { method: 'POST', status: 500, lands: true });
    world.kubelet.answer(`${A}-1`, { method: 'DELETE', status: 500 });
    await scaleOnce(world, A, 1);
    const downscale = await downscaleOf(world);
    await downscale.cancel();
    await eventually(() => expect(callsOf(world, 'DELETE').length).toBeGreaterThan(1));
    await expectRecorded(downscale, 'undoing');
  }),
);

test.concurrent(
  'a downscale that fails while its caller is between two tries',
  withZonegate(async (world) => {
    await deployZones(world, zone(A, { replicas: 2 }));
    const refuse = world.kubelet.answer(`${A}-1`, { method: 'POST', hang: true, status: 404 });
    const firstTry = scaleOnce(world, A, 1);
    const downscale = await downscaleOf(world);
    expect((await firstTry).status).toBe(429);
    refuse();
    await expectRecorded(downscale, 'after-waiting-to-tell');
  }),
);

test(
  'a group that cannot be read for a while',
  withOwnZonegate({ webhooks: 0, start: false }, async (world) => {
    const kubeconfig = parse(readFileSync(world.kubeconfig, 'utf8'));
    const [{ cluster }] = kubeconfig.clusters;
    const proxy = await TcpProxy.start([Number(new URL(cluster.server).port)]);
    world.cleanup.add(() => proxy.stop());
    cluster.server = `https://${proxy.address}`;
    const file = join(servers().dataFolder, `${world.namespace}.kubeconfig`);
    writeFileSync(file, stringify(kubeconfig));
    world.worker.args.push(`--kubeconfig=${file}`);
    await world.zonegate.start();
    await deployZones(world, zone(A, { replicas: 1 }));

    proxy.cut();
    await groupHandle(world).signal('changed');
    await expectRecorded(groupHandle(world), 'unreadable');
    proxy.restore();
    await expectRecorded(groupHandle(world), 'after-unreadable');
  }),
);
