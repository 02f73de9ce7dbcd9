import { expect, test } from '@jest/globals';
import { expectNothingPrepared, workflows } from '../support/gate.ts';
import { OPERATIONS } from './operations.ts';
import { type Version, withVersions } from './versions.ts';

test(
  'finishes all that the release began, though its workflows pass from old to new workers twice',
  withVersions('old', async (world, versions) => {
    const operations = await Promise.all(OPERATIONS.map((begin) => begin(world)));
    const handleOf = (id: string, runId?: string) => world.client.workflow.getHandle(id, runId);
    const workflowIds = operations.flatMap((operation) => operation.workflowIds);
    const runs = await Promise.all(workflowIds.map((id) => handleOf(id).describe()));
    const handles = runs.map(({ workflowId, runId }) => handleOf(workflowId, runId));

    async function expectCarriedOnBy(version: Version) {
      await Promise.all(handles.map((handle) => versions.expectServedBy(version, handle)));
      await Promise.all(operations.map((operation) => operation.expectUnderWay()));
    }

    // A new worker behind the old webhook.
    await versions.rollTo('worker', 'new');
    await expectCarriedOnBy('new');

    // An old worker takes the workflows back, behind the new webhook.
    await Promise.all([versions.rollTo('worker', 'old'), versions.rollTo('webhook', 'new')]);
    await expectCarriedOnBy('old');

    // All four run side by side, and Temporal gives each task to whichever worker asks.
    await Promise.all([versions.start('worker', 'new'), versions.start('webhook', 'old')]);
    await Promise.all(operations.map((operation) => operation.expectUnderWay()));

    await Promise.all([versions.stop('worker', 'old'), versions.stop('webhook', 'old')]);
    await expectCarriedOnBy('new');
    await Promise.all(operations.map((operation) => operation.expectEnding()));
    await world.settled();
    await expectNothingPrepared(world);

    for (const { workflowId, runId, type } of runs) {
      const latest = await handleOf(workflowId).describe();
      expect({ workflowId, runId: latest.runId, status: latest.status.name }).toEqual({
        workflowId,
        runId,
        status: type === 'group' ? 'RUNNING' : 'COMPLETED',
      });
    }
    const downscaleIds = (await workflows(world, 'downscale')).map(({ workflowId }) => workflowId);
    expect(downscaleIds.filter((id) => id.includes(':recovery-'))).toEqual([]);
    await versions.expectNoFailedTask();
  }),
);
