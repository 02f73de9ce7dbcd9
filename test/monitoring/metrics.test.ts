import { expect, test } from '@jest/globals';
import proto from '@temporalio/proto';
import { KEYS } from '../../rules/keys.ts';
import { defaultTaskQueue } from '../../runtime/settings.ts';
import {
  budget,
  eventually,
  threeZones,
  withOwnZonegate,
  type ZonegateWorld,
} from '../support/index.ts';
import { scrapeText, valueOf } from './scrape.ts';

const QUICK = ['--resync-interval=500ms'];

function onEveryWorker(world: ZonegateWorld, name: string, labels: object, value?: number) {
  return eventually(async () => {
    for (const worker of world.zonegate.workers) {
      const found = await valueOf(worker, name, { namespace: world.namespace, ...labels });
      expect({ name, value: found }).toEqual({ name, value });
    }
  });
}

test.concurrent(
  "shows a group's waits, pause, stall and stuck pods on every replica, until the group is gone",
  withOwnZonegate({ workers: 2, workerFlags: [...QUICK, '--stall-after=2s'] }, async (world) => {
    const { namespace, webhook, kubelet } = world;
    const group = { group: 'ingester' };
    const zones = threeZones({ replicas: 2, cooldown: '1h', chained: true });
    await world.deploy(zones, budget());
    await onEveryWorker(world, 'zonegate_group_paused', group, 0);
    await onEveryWorker(world, 'zonegate_undos_total', { outcome: 'refused' }, 0);
    expect(await valueOf(webhook, 'zonegate_bypasses_total', { namespace })).toBe(0);

    expect(await world.scale('ingester-zone-a', 1)).toMatchObject({ code: 0 });
    const wait = { zone: 'ingester-zone-b', operation: 'follow', cause: 'cooldown' };
    await onEveryWorker(world, 'zonegate_waits', wait, 1);
    await onEveryWorker(world, 'zonegate_zone_replicas', { zone: 'ingester-zone-a' }, 1);
    const admitted = { webhook: 'prepare-downscale', outcome: 'admitted' };
    expect(await valueOf(webhook, 'zonegate_admissions_total', admitted)).toBe(1);

    const annotations = { [KEYS.undoRefused]: 'DELETE answered 405' };
    await world.patch('pod/ingester-zone-c-0', { metadata: { annotations } });
    await onEveryWorker(world, 'zonegate_undo_refused_pods', group, 1);

    kubelet.keepUnready({ image: 'ingester:2' });
    await world.setImage('ingester-zone-b', 'ingester:2');
    await onEveryWorker(world, 'zonegate_rotation_stalled', group, 1);

    const workflow = world.client.workflow.getHandle(`group:${namespace}:ingester`);
    await workflow.signal('pause');
    await onEveryWorker(world, 'zonegate_group_paused', group, 1);

    await onEveryWorker(world, 'zonegate_lost_workflows_total', {}, 0);
    await workflow.terminate();
    await onEveryWorker(world, 'zonegate_lost_workflows_total', {}, 1);

    for (const { metadata } of zones) await world.remove(metadata.name);
    await eventually(async () => {
      for (const worker of world.zonegate.workers) {
        expect(await scrapeText(worker)).not.toContain('group="ingester"');
      }
    });
  }),
);

/** Answers a new group workflow's first task as no version of the code would. */
async function startForeignHistory(world: ZonegateWorld) {
  const { namespace, client } = world;
  const taskQueue = defaultTaskQueue([namespace]);
  const workflow = await client.workflow.start('group', {
    workflowId: `group:${namespace}:foreign`,
    taskQueue,
    args: [{ group: { namespace, name: 'foreign' } }],
  });
  world.cleanup.add(() => workflow.terminate());
  const task = await client.withDeadline(Date.now() + 60_000, () =>
    client.workflowService.pollWorkflowTaskQueue({
      namespace: 'default',
      taskQueue: { name: taskQueue },
    }),
  );
  await client.workflowService.respondWorkflowTaskCompleted({
    namespace: 'default',
    taskToken: task.taskToken,
    commands: [
      {
        commandType: proto.temporal.api.enums.v1.CommandType.COMMAND_TYPE_RECORD_MARKER,
        recordMarkerCommandAttributes: { markerName: 'unknown' },
      },
    ],
  });
  return workflow;
}

test.concurrent(
  'counts a history that the code cannot replay, and says when Temporal is unreachable',
  withOwnZonegate({ combined: true, start: false, temporal: 'proxied' }, async (world) => {
    const { worker } = world;
    const workflow = await startForeignHistory(world);
    await world.zonegate.start();
    expect(await valueOf(worker, 'zonegate_nondeterminism_errors_total')).toBe(0);
    await workflow.signal('resume');
    await eventually(async () => {
      expect(await valueOf(worker, 'zonegate_nondeterminism_errors_total')).toBeGreaterThan(0);
    });
    const { runId } = await workflow.describe();
    await eventually(() => expect(worker.log()).toMatch(new RegExp(`${runId}.*Nondeterminism`)));

    await eventually(async () =>
      expect(await valueOf(worker, 'zonegate_temporal_reachable')).toBe(1),
    );
    world.temporalProxy.cut();
    await eventually(async () =>
      expect(await valueOf(worker, 'zonegate_temporal_reachable')).toBe(0),
    );
    expect(await valueOf(worker, 'zonegate_ready', { role: 'webhook' })).toBe(1);
  }),
);
