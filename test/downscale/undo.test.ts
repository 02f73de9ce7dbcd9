import { expect, test } from '@jest/globals';
import {
  A,
  callsOf,
  B,
  expectEvent,
  expectNothingPrepared,
  expectOutcomes,
  groupHandle,
  groupStatus,
  lastDownscaleOf,
  scaleOnce,
  scaleTo,
  vetoShrinks,
} from '../support/gate.ts';
import {
  consistently,
  eventually,
  sharedZonegate,
  threeZones,
  type World,
  zone,
} from '../support/index.ts';

const withZonegate = sharedZonegate({
  workerFlags: ['--write-timeout=4s', '--resync-interval=3s'],
});

const TOP = `${A}-2`;

/** Leaves one pod prepared and the other refusing, and gives the downscale's workflow ID. */
async function getStuckPreparing(world: World): Promise<string> {
  world.kubelet.answer(`${A}-1`, { method: 'POST', status: 503 });
  // The caller gives up, and the downscale goes on without it.
  void scaleOnce(world, A, 1).catch(() => undefined);
  await eventually(() => expect(world.kubelet.prepared()).toEqual([TOP]));
  return (await groupStatus(world)).permits[0].holder;
}

test.concurrent(
  'undoes a shrink that a later policy vetoes, and starts no cooldown',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ cooldown: '12h' }));
    await vetoShrinks(world, A);
    expect(await scaleTo(world, A, 2)).toMatchObject({
      status: 422,
      message: expect.stringContaining('vetoed'),
    });

    await expectOutcomes(world, 'downscale', ['not-stored']);
    expect(world.kubelet.calls.map(({ method }) => method)).toEqual(['POST', 'DELETE']);
    await expectNothingPrepared(world);
    await expectEvent(world, A, 'Undone', /ingester-zone-a-2 .* not stored within 4s/);
    expect(await lastDownscaleOf(world, A)).toBeUndefined();
    expect(await scaleTo(world, B, 2)).toMatchObject({ status: 200 });
  }),
);

test.concurrent(
  'undoes a pod whose shrink is reversed before it stops',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    world.kubelet.keepTerminating(TOP);
    expect(await scaleTo(world, A, 2)).toMatchObject({ status: 200 });
    await scaleTo(world, A, 3);
    await expectNothingPrepared(world);
    expect(callsOf(world, 'DELETE')).toEqual([TOP]);
  }),
);

test.concurrent(
  'repeats DELETE until the pod acknowledges, and holds the other zones meanwhile',
  withZonegate(async (world) => {
    await world.deploy(threeZones());
    const endFault = world.kubelet.answer(TOP, { method: 'DELETE', status: 503 });
    world.kubelet.answer(`${A}-1`, { method: 'POST', status: 404, delayMs: 500 });
    const expectRefused = (text: RegExp) =>
      eventually(async () => expect((await scaleOnce(world, A, 1)).message).toMatch(text));
    await expectRefused(/answered 404/);
    await expectEvent(world, A, 'UndoFailed', /ingester-zone-a-2 is still prepared.*answered 503/);
    await eventually(() => expect(callsOf(world, 'DELETE').length).toBeGreaterThan(2));
    expect(await scaleTo(world, B, 2)).toMatchObject({ status: 403 });

    // However long the undo takes, the retries of its caller add no update to its history.
    await expectRefused(/being wound up/);
    const [{ holder }] = (await groupStatus(world)).permits;
    const updates = async () => {
      const { events } = await world.client.workflow.getHandle(holder).fetchHistory();
      return events!.filter((event) => event.workflowExecutionUpdateAcceptedEventAttributes).length;
    };
    const before = await updates();
    for (let tries = 0; tries < 5; tries++) await expectRefused(/being wound up/);
    expect(await updates()).toBe(before);

    endFault();
    await expectNothingPrepared(world);
  }),
);

test.concurrent(
  'marks a pod that refuses the undo for good, and moves on',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    world.kubelet.ingestStorage = true;
    await vetoShrinks(world, A);
    await scaleTo(world, A, 2);

    await expectOutcomes(world, 'downscale', ['not-stored']);
    const { annotations } = (await world.get(`pod/${TOP}`)).metadata;
    expect(annotations).toEqual({
      'zonegate.io/first-post': expect.any(String),
      'zonegate.io/undo-refused': expect.stringContaining('DELETE answered 405'),
    });
    await expectEvent(world, A, 'UndoFailed', /stays prepared/);
  }),
);

test.concurrent(
  'repeats DELETE past the deadline of a POST that was never answered',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { annotations: { 'zonegate.io/prepare-attempt-timeout': '12s' } }));
    world.kubelet.answer(TOP, { method: 'POST', hang: true });
    world.kubelet.answer(`${A}-1`, { method: 'POST', status: 404, delayMs: 500 });
    const askedAtMs = Date.now();
    expect(await scaleTo(world, A, 1)).toMatchObject({ status: 403 });

    await expectNothingPrepared(world);
    const last = world.kubelet.calls.findLast(({ pod }) => pod === TOP)!;
    expect(last.method).toBe('DELETE');
    expect(last.atMs).toBeGreaterThan(askedAtMs + 12_000);
  }),
);

test.concurrent(
  'withdraws when the workload grows instead',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    await getStuckPreparing(world);
    expect(await scaleOnce(world, A, 5)).toMatchObject({ status: 200 });
    await expectOutcomes(world, 'downscale', ['withdrawn']);
    await expectNothingPrepared(world);
  }),
);

test.concurrent(
  'undoes a downscale that is cancelled from the Temporal CLI',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    const workflowId = await getStuckPreparing(world);
    expect(await world.temporal('workflow', 'cancel', '-w', workflowId)).toMatchObject({ code: 0 });

    await expectOutcomes(world, 'downscale', ['withdrawn']);
    expect((await world.client.workflow.getHandle(workflowId).describe()).status.name).toBe(
      'CANCELLED',
    );
    await expectNothingPrepared(world);
    expect(await groupStatus(world)).toMatchObject({ permits: [] });
  }),
);

test.concurrent(
  'undoes a downscale that is terminated from the Temporal CLI',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    const workflowId = await getStuckPreparing(world);
    expect(await world.temporal('workflow', 'terminate', '-w', workflowId)).toMatchObject({
      code: 0,
    });

    await expectOutcomes(world, 'downscale', ['TERMINATED', 'recovered']);
    await expectNothingPrepared(world);
    await consistently(() => expect(world.kubelet.prepared()).toEqual([]), 2000);
    expect(await world.replicas(A)).toBe(3);
  }),
);

test.concurrent(
  'undoes what is left when both the group and its downscale are terminated',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    const workflowId = await getStuckPreparing(world);
    await groupHandle(world).terminate();
    await world.client.workflow
      .getHandle(workflowId)
      .terminate()
      .catch(() => undefined);

    await expectNothingPrepared(world);
    await eventually(async () => expect(await groupStatus(world)).toMatchObject({ permits: [] }));
    expect(await scaleTo(world, A, 2)).toMatchObject({ status: 200 });
  }),
);
