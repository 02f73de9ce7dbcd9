import { expect, test } from '@jest/globals';
import { release, rotationOf, startRotationWithOvertakenGrant } from '../../rotation/steps.ts';
import { A, B, expectOutcomes, groupHandle, scaleTo, workflows } from '../../support/gate.ts';
import {
  eventually,
  replicaTemplate,
  sharedZonegate,
  threeZones,
  type World,
  zone,
} from '../../support/index.ts';
import { deployZones, expectPatched, mirrorKeys, save } from './steps.ts';

// The paths that format version 1 does not have. Those that need exact timing are in patches.ts.

const withZonegate = sharedZonegate({ spareNamespaces: 0 });

async function saveDownscale(world: World, name: string, index: number) {
  const { workflowId, runId } = (await workflows(world, 'downscale'))[index];
  await save(name, world.client.workflow.getHandle(workflowId, runId));
}

test.concurrent(
  'an unclean downscale, its acknowledgement, and a downscale that is unconfirmed',
  withZonegate(async (world) => {
    await deployZones(world, zone(A, { replicas: 2 }), zone(B, { replicas: 2 }));
    world.kubelet.exitWith(`${A}-1`, 137);
    world.kubelet.exitWith(`${B}-1`, 'unknown');
    await eventually(async () => expect((await scaleTo(world, A, 1)).status).toBe(200));
    await expectOutcomes(world, 'downscale', ['unclean']);
    await saveDownscale(world, 'downscale-unclean', 0);
    await eventually(async () => expect((await scaleTo(world, B, 1)).message).toMatch(/with 137/));
    await save('group-after-unclean-exit', groupHandle(world));

    await groupHandle(world).signal('acknowledge');
    await eventually(async () => expect((await scaleTo(world, B, 1)).status).toBe(200));
    await expectOutcomes(world, 'downscale', ['unclean', 'done']);
    await saveDownscale(world, 'downscale-unconfirmed', 1);
    await save('group-acknowledged', groupHandle(world));
  }),
);

test.concurrent(
  'a follow whose group is renamed during its delay',
  withZonegate(async (world) => {
    await world.apply(replicaTemplate('ingester', 2));
    await deployZones(world, zone(A, { replicas: 2, annotations: mirrorKeys('ingester', '20s') }));
    await world.apply(replicaTemplate('ingester', 1));
    await eventually(() => expect(world.kubelet.pod(`${A}-1`).retiring).toBe(true));
    await world.patch(A, { metadata: { labels: { 'rollout-group': 'renamed' } } });
    await eventually(async () => expect(await world.replicas(A)).toBe(1));
    const follow = world.client.workflow.getHandle(`follow:${world.namespace}:${A}:down`);
    expect(await follow.result()).toMatchObject({ kind: 'followed' });
    await save('follow-in-renamed-group', follow);
  }),
);

test.concurrent(
  'a rotation that is hurried past a health query',
  withZonegate(async (world) => {
    const annotations = { 'zonegate.io/health-query': '0' };
    await deployZones(world, zone(A, { replicas: 1, annotations }));
    await release(world, 'ingester:2', [A]);
    await eventually(async () => {
      expect((await rotationOf(world).query<any>('status')).doing).toMatch(/^Waiting.*health/);
    });
    await groupHandle(world).signal('hurry', 'rolling back');
    expect(await rotationOf(world).result()).toMatchObject({ kind: 'done', replaced: 1 });
    await save('rotation-hurried-past-query', rotationOf(world));
  }),
);

test.concurrent(
  "a group that answers a follow's request before it sends the next steps",
  withZonegate(async (world) => {
    await deployZones(world, threeZones({ replicas: 2, chained: true, cooldown: '0' }));
    await eventually(async () => expect((await scaleTo(world, A, 1)).status).toBe(200));
    await expectOutcomes(world, 'downscale', ['done', 'done', 'done']);
    await expectPatched('group-answering-first', groupHandle(world), 'answer-first');
  }),
);

test.concurrent(
  'a rotation that carries out a granted step before a newer one',
  withZonegate(async (world) => {
    await deployZones(world, zone(A, { replicas: 1 }));
    await startRotationWithOvertakenGrant(world);
    await expectPatched('rotation-granted-step-first', rotationOf(world), 'granted-step-first');
  }),
);
