import { expect, test } from '@jest/globals';
import { KEYS } from '../../rules/keys.ts';
import { Release } from '../install/release.ts';
import {
  budget,
  deployment,
  eventually,
  replicaTemplate,
  threeZones,
  withCluster,
  type World,
} from '../support/index.ts';
import { PATIENT, untilStatus, zonegate } from './support.ts';

async function levelsOf(world: World): Promise<Record<string, string>> {
  const { kubeconfig, temporalAddress, namespace } = world;
  const connection = [`--kubeconfig=${kubeconfig}`, `--temporal-address=${temporalAddress}`];
  const { stdout } = await zonegate(['check', '-ojson', '-n', namespace, PATIENT, ...connection]);
  const levels: Record<string, string> = {};
  for (const { level, subject, message } of JSON.parse(stdout).items) {
    if ((levels[subject] ?? 'ok') === 'ok') levels[subject] = level === 'ok' ? level : message;
  }
  return levels;
}

test(
  "asks for no right that the chart does not grant, and passes the chart's installation",
  withCluster(async (world) => {
    const annotations = {
      [KEYS.mirrorName]: 'ingester',
      [KEYS.mirrorKind]: 'ReplicaTemplate',
      [KEYS.mirrorApiVersion]: 'rollout-operator.grafana.com/v1',
    };
    await world.deploy(
      replicaTemplate('ingester', 1),
      threeZones({ replicas: 1, a: { annotations } }),
      budget(),
      deployment('querier', { replicas: 1 }),
    );
    const release = await Release.create(world);
    const values = { zoneTracker: 'tracker', rotation: { taints: [world.namespace] } };
    await release.apply({ ...values, observeOnly: true });
    expect(await levelsOf(world)).toMatchObject({
      Installation: 'ok',
      RBAC: 'ok',
      Webhooks: 'ok',
      Workers: expect.stringContaining('none was found'),
      Certificate: expect.stringContaining('holds no certificate'),
    });

    await release.apply(values);
    await release.start();
    await untilStatus(world, ({ zones }) => expect(zones).toHaveLength(3));
    await eventually(async () => {
      expect(await levelsOf(world)).toEqual({
        Kubernetes: 'ok',
        Temporal: 'ok',
        Workloads: 'ok',
        Installation: 'ok',
        Workers: 'ok',
        Webhooks: 'ok',
        Certificate: 'ok',
        RBAC: 'ok',
      });
    });
  }),
);
