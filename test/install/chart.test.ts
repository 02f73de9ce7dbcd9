import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import type { WorkflowHandle } from '@temporalio/client';
import { holdWorkflowId } from '../../rules/ids.ts';
import type { Reference } from '../../rules/autoscale/references.ts';
import { KEYS } from '../../rules/keys.ts';
import { runCommand } from '../../sandbox/command.ts';
import { CRD_FOLDER, ZONEGATE_MAIN } from '../../sandbox/paths.ts';
import { valueOf } from '../monitoring/scrape.ts';
import {
  A,
  B,
  C,
  expectEvent,
  groupHandle,
  lastDownscaleOf,
  responseOf,
  scaleOnce,
  scaleTo,
} from '../support/gate.ts';
import {
  budget,
  deployment,
  eventually,
  replicaTemplate,
  servers,
  threeZones,
  withCluster,
  withOwnZonegate,
  type World,
  zone,
} from '../support/index.ts';
import { temporalBehindMutualTls } from './mutual-tls.ts';
import { CHART, Release } from './release.ts';
import { expectSettled, ZONE_GROUP, zoneGroup } from '../zonegroup/steps.ts';

const DRY = { dryRun: 'All' };

function expectReplicas(world: World, target: string, replicas: number) {
  return eventually(async () => expect(await world.replicas(target)).toBe(replicas));
}

function expectEviction(world: World, pod: string, status: number, message = /^/) {
  return eventually(async () => {
    const response = await world.evict(pod, { dryRun: ['All'] });
    expect(response).toEqual({ status, message: expect.stringMatching(message) });
  });
}

/** The API server loads a configuration, and its CA, a moment after it stores it. */
function untilRefused(world: World, name: string, message: RegExp) {
  return eventually(async () =>
    expect((await scaleOnce(world, name, 0, DRY)).message).toMatch(message),
  );
}

/** Sends what `zonegate scale` does, without the cost of its process. */
async function signalHold(
  world: World,
  target: Reference,
  signal: string,
  ...signalArgs: unknown[]
) {
  const held = { namespace: world.namespace, target };
  const { taskQueue } = await groupHandle(world).describe();
  const options = { workflowId: holdWorkflowId(held), taskQueue, args: [held], signal, signalArgs };
  return world.client.workflow.signalWithStart('hold', options);
}

function expectHold(hold: WorkflowHandle, status: Record<string, unknown>) {
  return eventually(async () => expect(await hold.query('status')).toMatchObject(status));
}

const frozen = () =>
  zone('frozen', { replicas: 1, group: null, labels: { [KEYS.noDownscale]: 'true' } });

test.concurrent(
  "shrinks, follows, mirrors, holds, rotates, evicts and pauses with the chart's rights, rules and arguments",
  withCluster(async (world) => {
    const release = await Release.create(world);
    const values = {
      temporal: await temporalBehindMutualTls(world),
      zoneTracker: 'tracker',
      holds: { enabled: true },
      rotation: { taints: [world.namespace] },
      watchdog: {
        prober: {
          kubeConfigSecretName: 'probe',
          dependentResourceInfos: [
            {
              ref: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'kcm' },
              scaleUp: { level: 0 },
              scaleDown: { level: 0 },
            },
          ],
        },
        restarter:
          'servicesAndDependantSelectors: { etcd: { podSelectors: [{ matchLabels: { role: api } }] } }',
      },
    };
    await release.apply(values);
    const { worker, webhook } = await release.start();
    const mirror = {
      [KEYS.mirrorName]: 'store',
      [KEYS.mirrorKind]: 'ReplicaTemplate',
      [KEYS.mirrorApiVersion]: 'rollout-operator.grafana.com/v1',
    };
    await world.deploy(
      threeZones({ replicas: 2, chained: true, claims: true }),
      budget(),
      replicaTemplate('store', 2),
      zone('store-zone-a', { replicas: 2, annotations: mirror }),
      deployment('querier', { replicas: 2 }),
      frozen(),
    );
    await untilRefused(world, 'frozen', /Cannot shrink/);

    // An upgrade must leave alone the certificate and the CA that the webhook wrote.
    const { data } = await world.get('secret/zonegate-self-signed');
    await release.apply({ ...values, admission: { timeoutSeconds: 20 } });
    expect((await world.get('secret/zonegate-self-signed')).data).toEqual(data);

    expect(await scaleTo(world, A, 1)).toMatchObject({ status: 200 });
    expect(await world.scale('deployment/querier', 1)).toMatchObject({ code: 0 });
    await world.patch('replicatemplate/store', { spec: { replicas: 1 } });
    await eventually(async () => {
      expect(world.kubelet.removals.map(({ prepared }) => prepared)).toEqual(Array(5).fill(true));
      expect((await world.get('replicatemplate/store')).status.replicas).toBe(1);
      expect(await lastDownscaleOf(world, C)).toBeDefined();
      expect((await world.get('configmap/tracker')).data).toHaveProperty(C);
    });

    await world.setImage(B, 'ingester:2');
    await eventually(async () => {
      const { status } = await world.get(B);
      expect((await world.get(`pod/${B}-0`)).spec.containers[0].image).toBe('ingester:2');
      expect(status.currentRevision).toBe(status.updateRevision);
    });

    await groupHandle(world).signal('pause', 'audit');
    await expectEviction(world, `${A}-0`, 429, /audit/);
    await eventually(async () => {
      expect(JSON.stringify((await world.get('configmap/zonegate-state')).data)).toContain('audit');
    });
    await groupHandle(world).signal('resume');
    world.kubelet.keepTerminating(`${A}-0`);
    await eventually(async () => expect((await world.evict(`${A}-0`)).status).toBe(201));
    await expectEviction(world, `${B}-0`, 429, new RegExp(A));
    await expectEvent(world, A, 'Admitted', /shrink/);
    await expect(world.apply(budget('bad', { podNamePartitionRegex: '(' }))).rejects.toThrow(
      /invalid/,
    );

    await world.patch('replicatemplate/store', { spec: { replicas: 2 } });
    const store = {
      apiVersion: mirror[KEYS.mirrorApiVersion],
      kind: 'ReplicaTemplate',
      name: 'store',
    };
    const order = { replicas: 2, replicasBefore: 1, untilMs: Date.now() + 1000, by: 'a test' };
    const hold = await signalHold(world, store, 'hold', order);
    await expectHold(hold, { phase: 'ended', changes: ['ReplicaTemplate/store is back at 1'] });

    const preflight = await runCommand(process.execPath, [
      ZONEGATE_MAIN,
      'check',
      ...world.connectionFlags,
    ]);
    expect(preflight).toMatchObject({ code: 0, stdout: expect.stringContaining('0 errors') });

    const policy = { webhook: 'pod-eviction.zonegate.io', policy: 'Fail' };
    expect(await valueOf(webhook, 'kube_validating_webhook_failure_policy', policy)).toBe(1);
    expect(worker.log() + webhook.log()).not.toMatch(/forbidden|may not be read/i);
    expect(await worker.terminate()).toEqual({ code: 0, signal: null });
  }),
);

test.concurrent(
  'installs in one go with budgets and workloads, and asks a webhook that is down only about removals',
  withCluster(async (world) => {
    const release = await Release.create(world);
    const parent = join(servers().dataFolder, `${world.namespace}-chart`);
    mkdirSync(join(parent, 'templates'), { recursive: true });
    cpSync(CHART, join(parent, 'charts/zonegate'), { recursive: true });
    writeFileSync(join(parent, 'Chart.yaml'), 'apiVersion: v2\nname: mimir\nversion: 1.0.0\n');
    const objects = [
      ...threeZones({ replicas: 2 }),
      budget(),
      deployment('querier', { replicas: 1 }),
    ];
    const manifests = objects.map((object) => JSON.stringify(object)).join('\n---\n');
    writeFileSync(join(parent, 'templates/all.yaml'), manifests);
    await release.helm(['install', 'zonegate', parent, '--skip-crds'], {
      zonegate: release.valuesWith(),
    });
    await untilRefused(world, A, /failed calling webhook/);
    await expectEviction(world, `${A}-0`, 500, /failed calling webhook/);

    const update = async (spec: object) => (await responseOf(world.patch(A, { spec }))).status;
    expect(await update({ replicas: 1 })).toBe(500);
    expect(await update({ replicas: 3, ordinals: { start: 1 } })).toBe(500);
    expect(await update({ replicas: 3 })).toBe(200);
    expect(await scaleOnce(world, B, 3)).toMatchObject({ status: 200 });
    await world.apply(
      budget('another', { maxUnavailable: 2, selector: { matchLabels: { a: 'b' } } }),
    );

    await world.setImage('deployment/querier', 'querier:2');
    await eventually(() => expect(world.kubelet.removals[0]?.pod).toMatch(/^querier-/));

    await world.settled();
    await expectEviction(world, world.kubelet.pods(/^zonegate-webhook-/)[0].name, 201);
    await world.patch('deployment/zonegate-webhook', { spec: { replicas: 1 } });
    expect(await world.scale('deployment/zonegate-worker', 0)).toMatchObject({ code: 0 });
  }),
);

test.concurrent(
  'as an observer, allows everything and may write only Events and its certificate',
  withCluster(async (world) => {
    const release = await Release.create(world);
    await release.apply({ observeOnly: true });
    await world.deploy(frozen());
    expect(await scaleOnce(world, 'frozen', 0, DRY)).toMatchObject({ status: 200 });

    const { worker, webhook } = await release.start();
    await eventually(async () => {
      const { code, stderr } = await world.scale('frozen', 0, '--dry-run=server');
      expect({ code, stderr }).toEqual({
        code: 0,
        stderr: expect.stringContaining('only observes'),
      });
    });
    expect(worker.log() + webhook.log()).not.toMatch(/forbidden/i);

    const writable = new Set<string>();
    for (const role of ['worker', 'webhook']) {
      const account = `--as=system:serviceaccount:${world.namespace}:zonegate-${role}`;
      const { stdout } = await world.kubectl('auth', 'can-i', '--list', account);
      const lines = stdout
        .split('\n')
        .filter((line) => /\[[^[]*(create|patch|update|delete|\*)[^[]*\]$/.test(line));
      for (const line of lines.filter((each) => !each.startsWith('self'))) {
        writable.add(line.split(/[ .]/)[0]);
      }
    }
    expect([...writable].sort()).toEqual([
      'events',
      'mutatingwebhookconfigurations',
      'secrets',
      'validatingwebhookconfigurations',
    ]);
  }),
);

/** Takes a resource out of the Roles. Returns a function that puts it back. */
async function revoke(world: World, resource: string) {
  const undos = [];
  for (const role of ['worker', 'webhook']) {
    const target = `roles.rbac.authorization.k8s.io/zonegate.${world.namespace}:${role}`;
    const { rules } = await world.get(target);
    const others = rules.filter(({ resources }: any) => !resources[0].startsWith(resource));
    await world.patch(target, { rules: others });
    undos.push(() => world.patch(target, { rules }));
  }
  return () => Promise.all(undos.map((undo) => undo()));
}

test.concurrent(
  'works without the CRDs, finds them later, and never takes a forbidden budget for none',
  withOwnZonegate({ ownControlPlane: true, workers: 0, webhooks: 0 }, async (world) => {
    const release = await Release.create(world);
    await world.kubectl('delete', '-f', CRD_FOLDER);
    await release.apply();
    // The first release's Roles had no right to ZoneGroups.
    await revoke(world, 'horizontalpodautoscalers');
    const grantZoneGroups = await revoke(world, 'zonegroups');
    await release.start();
    await world.deploy(threeZones({ replicas: 2, b: { leader: A } }), frozen());
    await untilRefused(world, 'frozen', /Cannot shrink/);
    expect(await scaleTo(world, A, 1)).toMatchObject({ status: 200 });
    await expectReplicas(world, B, 1);
    await expectEviction(world, `${A}-0`, 201);

    const hold = await signalHold(
      world,
      { apiVersion: 'apps/v1', kind: 'StatefulSet', name: A },
      'release',
    );
    await expectHold(hold, {
      obstacle: expect.stringMatching(/horizontalpodautoscalers.* forbidden/),
    });

    // A release with nothing but defaults brings the CRDs, and leaves them behind.
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await world.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'other', labels } });
    await release.helm(['install', 'defaults', CHART], {}, 'other');
    await eventually(async () => {
      expect(await world.kube.list('/api/v1/namespaces/other/pods')).toHaveLength(4);
    });
    await release.helm(['uninstall', 'defaults'], {}, 'other');
    await untilRefused(world, C, /ZoneGroups in .* may not be read/);
    await grantZoneGroups();
    await eventually(() => world.apply(zoneGroup()));
    await expectSettled(world);
    await world.remove(ZONE_GROUP);
    await eventually(() => world.apply(budget('ingester', { maxUnavailable: 0 })));
    await expectEviction(world, `${A}-0`, 429, /ingester/);

    await revoke(world, 'zoneawarepoddisruptionbudgets');
    await world.remove('zpdb/ingester');
    await expectEviction(world, `${A}-0`, 429, /may not be read/);
  }),
);
