import { expect, test } from '@jest/globals';
import {
  budget,
  deployment,
  eventually,
  replicaTemplate,
  threeZones,
  withOwnZonegate,
  zone,
  type ZonegateWorld,
} from '../support/index.ts';
import { expectGolden, PATIENT, masked, untilStatus } from './support.ts';

function operator(name: string, image: string, args: string[]) {
  const podSpec = { serviceAccountName: name, containers: [{ name: 'main', image, args }] };
  return deployment(name, { replicas: 1, prepare: false, podSpec });
}

/** What rollout-operator's chart grants over pods and StatefulSets. */
function theirRights(account: string) {
  const apiVersion = 'rbac.authorization.k8s.io/v1';
  const metadata = { name: account };
  const rules = [
    { apiGroups: [''], resources: ['pods'], verbs: ['get', 'list', 'watch', 'delete', 'patch'] },
    { apiGroups: ['apps'], resources: ['statefulsets'], verbs: ['get', 'list', 'watch', 'patch'] },
    { apiGroups: ['apps'], resources: ['statefulsets/status'], verbs: ['update'] },
  ];
  const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: account };
  return [
    { apiVersion, kind: 'Role', metadata, rules },
    {
      apiVersion,
      kind: 'RoleBinding',
      metadata,
      roleRef,
      subjects: [{ kind: 'ServiceAccount', name: account }],
    },
  ];
}

async function check(world: ZonegateWorld, ...flags: string[]) {
  const { code, stdout } = await world.cli('check', ...flags);
  const stable = masked(stdout).replace(/v1\.\d+\S*, in context \S+/, 'VERSION');
  return `${stable}--- exit ${code}\n`;
}

test(
  'passes a sound installation, and lists everything that is wrong with a broken one',
  withOwnZonegate({ combined: true }, async (world) => {
    await world.deploy(threeZones({ replicas: 2 }), budget('ingester', { maxUnavailable: 2 }));
    await untilStatus(world, ({ zones }) => expect(zones).toHaveLength(3));
    await eventually(async () => expectGolden('check-sound', await check(world, PATIENT)));

    const theirs = [`-kubernetes.namespace=${world.namespace}`, '-server-tls.enabled=true'];
    const selector = { matchLabels: { 'rollout-group': 'ingester' } };
    await world.apply(
      operator('rollout-operator', 'grafana/rollout-operator:v0.38.1', theirs),
      operator('zonegate', 'zonegate:0.1.0', ['worker', '-n', world.namespace]),
      theirRights('zonegate'),
      {
        apiVersion: 'policy/v1',
        kind: 'PodDisruptionBudget',
        metadata: { name: 'ingester' },
        spec: { selector, maxUnavailable: 1 },
      },
      {
        apiVersion: 'v1',
        kind: 'ConfigMap',
        metadata: { name: 'rollout-operator-zone-tracker' },
        data: { 'ingester-zone-a': '{"lastDownscaled":"2020-01-01T00:00:00Z"}' },
      },
    );
    await world.worker.kill();
    const report = await check(world, '--request-timeout=4s');
    expectGolden('check-broken', report.replace(/(failed to call webhook): .*/g, '$1'));
  }),
);

test(
  'warns, before the switch, of mirrors that rollout-operator ignores',
  withOwnZonegate({ start: false }, async (world) => {
    const mirror = 'grafana.com/rollout-mirror-replicas-from-resource';
    const template = replicaTemplate('size', 1);
    const annotations = {
      [`${mirror}-name`]: 'size',
      [`${mirror}-kind`]: template.kind,
      [`${mirror}-api-version`]: template.apiVersion,
    };
    await world.apply(
      template,
      operator('rollout-operator', 'grafana/rollout-operator:v0.38.1', [
        `-kubernetes.namespace=${world.namespace}`,
      ]),
      zone('grouped-zone-a', { replicas: 0, annotations }),
      zone('loose', { replicas: 0, group: null, annotations }),
      deployment('querier', { replicas: 0, group: 'querier', annotations }),
    );
    const { stdout } = await world.cli('check', PATIENT, '-o', 'json');
    const about = JSON.parse(stdout).items.filter(({ message }) => /count of Repl/.test(message));
    expect(about).toMatchObject([
      { level: 'warning', message: expect.stringMatching(/\/loose has .* no rollout-group/) },
      { level: 'warning', message: expect.stringMatching(/\/querier is no StatefulSet/) },
    ]);
  }),
);

test(
  'keeps the faults that a check found before it had to stop',
  withOwnZonegate({ start: false }, async (world) => {
    await world.deploy(threeZones({ replicas: 1 }));
    const report = await check(world, '-n', world.namespace, '-n', 'typo');
    expect(report).toMatch(/error +Webhooks: no prepare-downscale webhook covers/);
    expect(report).toMatch(/error +Webhooks: there is no namespace typo/);
  }),
);
