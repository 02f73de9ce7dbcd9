import { expect, test } from '@jest/globals';
import { replayAll } from '../replay/failures.ts';
import { podsOf, release, startRotationWithOvertakenGrant, ZONES } from '../rotation/steps.ts';
import { A, expectOutcomes, groupKnown } from '../support/gate.ts';
import { budget, eventually, threeZones, type World } from '../support/index.ts';
import { expectAdmitted } from './steps.ts';
import { withVersions } from './versions.ts';

async function expectReplayed(world: World, type: string): Promise<void> {
  const query = `WorkflowId STARTS_WITH '${type}:${world.namespace}:'`;
  // Temporal lists a workflow a moment after its start.
  const failures = await eventually(async () => {
    const replayed = await replayAll(world.client, query);
    expect(replayed.workflowIds).not.toEqual([]);
    return replayed.failures;
  });
  expect(failures).toEqual([]);
}

// The frozen histories each show one wait. These show how whole operations interleave.
test(
  'replays all that the release writes in a rollout, a drain and a shrink with followers',
  withVersions('old', async (world) => {
    await world.deploy(threeZones({ replicas: 2, chained: true, cooldown: '1s' }), budget());
    await groupKnown(world);
    await release(world);
    await expectOutcomes(world, 'rotation', ['done']);
    const evict = (pod: string) =>
      eventually(async () => expect((await world.evict(pod)).status).toBe(201));
    await Promise.all(podsOf(ZONES, 1).map(evict));
    await expectAdmitted(world, A, 1);
    await expectOutcomes(world, 'downscale', ['done', 'done', 'done']);

    for (const type of ['group', 'rotation', 'follow', 'downscale']) {
      await expectReplayed(world, type);
    }
  }),
);

test(
  "replays a rotation in which the release has passed over a newer group's granted step",
  withVersions('old', async (world) => {
    await world.deploy(threeZones({ replicas: 1 }));
    await groupKnown(world);
    await startRotationWithOvertakenGrant(world);
    await expectReplayed(world, 'rotation');
  }),
);
