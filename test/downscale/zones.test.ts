import { expect, test } from '@jest/globals';
import {
  A,
  callsOf,
  B,
  C,
  expectEvent,
  expectNothingPrepared,
  expectOutcomes,
  groupHandle,
  groupKnown,
  groupStatus,
  lastDownscaleOf,
  scaleOnce,
  scaleTo,
} from '../support/gate.ts';
import {
  eventually,
  sharedZonegate,
  threeZones,
  withOwnZonegate,
  type World,
  zone,
} from '../support/index.ts';

const withZonegate = sharedZonegate({ workerFlags: ['--resync-interval=3s'] });

const MIN_TIME = 'grafana.com/min-time-between-zones-downscale';
const refusal = (text: string | RegExp) => ({
  status: 403,
  message: typeof text === 'string' ? expect.stringContaining(text) : expect.stringMatching(text),
});

async function shrinkFully(world: World, name: string, replicas: number): Promise<void> {
  expect(await scaleTo(world, name, replicas)).toMatchObject({ status: 200 });
  await world.settled();
  await eventually(async () => expect(await groupStatus(world)).toMatchObject({ permits: [] }));
}

test.concurrent(
  'admits exactly one of three zones that race, across replicas',
  withOwnZonegate({ workers: 2, webhooks: 2 }, async (world) => {
    await world.deploy(threeZones({ cooldown: '12h' }));
    const responses = await Promise.all([A, B, C].map((name) => scaleTo(world, name, 2)));

    expect(responses.map(({ status }) => status).sort()).toEqual([200, 403, 403]);
    const winner = [A, B, C][responses.findIndex(({ status }) => status === 200)];
    expect(world.kubelet.calls.map(({ pod }) => pod)).toEqual([`${winner}-2`]);
  }),
);

test.concurrent(
  'serves two targets for one workload one after the other',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { replicas: 5 }));
    world.kubelet.answer(/ingester/, { method: 'POST', delayMs: 1000 });
    const responses = await Promise.all([scaleTo(world, A, 4), scaleTo(world, A, 2)]);

    expect(responses.map(({ status }) => status)).toEqual([200, 200]);
    await world.settled();
    await expectNothingPrepared(world);
    expect(world.kubelet.removals.length).toBeGreaterThan(0);
    expect(world.kubelet.removals.filter(({ prepared }) => !prepared)).toEqual([]);
  }),
);

test.concurrent(
  'joins the same request from several callers into one downscale',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    world.kubelet.answer(/ingester/, { method: 'POST', delayMs: 1000 });
    const responses = await Promise.all(Array.from({ length: 12 }, () => scaleTo(world, A, 2)));
    expect(responses.filter(({ status }) => status !== 200)).toEqual([]);
    await expectOutcomes(world, 'downscale', ['done']);
    expect(callsOf(world, 'POST')).toEqual([`${A}-2`]);
  }),
);

test.concurrent(
  'is refused by trouble in another zone, and not by trouble in its own',
  withZonegate(async (world) => {
    await world.deploy(threeZones());
    await world.kubelet.pod(`${B}-0`).setReady(false);
    expect(await scaleTo(world, A, 2)).toMatchObject(
      refusal(`${B} is disrupted (${B}-0 is not ready)`),
    );
    expect(world.kubelet.calls).toEqual([]);
    expect(await scaleTo(world, B, 2)).toMatchObject({ status: 200 });
  }),
);

test.concurrent(
  'is refused while another zone is rolling',
  withZonegate(async (world) => {
    const never = {
      'zonegate.io/rotation-window': '0 0 29 2 *',
      'zonegate.io/rotation-window-length': '1s',
    };
    await world.deploy(threeZones({ b: { annotations: never } }));
    await world.setImage(B, 'ingester:2');
    expect(await scaleTo(world, A, 2)).toMatchObject(refusal(`${B} is in a rollout`));
  }),
);

test.concurrent(
  'holds other zones for the cooldown, and follows edits to its label and last-downscale',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 4, cooldown: '1d' }));
    await shrinkFully(world, A, 3);
    expect(await scaleTo(world, B, 3)).toMatchObject(
      refusal(/ingester-zone-a shrank at .* and its 24h cooldown ends at 20/),
    );
    await shrinkFully(world, A, 2);

    const waitsOfB = async () =>
      (await groupStatus(world)).waits.filter((wait: any) => wait.zone === B);
    const lastDownscaleMs = Date.parse((await lastDownscaleOf(world, A))!);
    for (const name of [A, B]) {
      await world.patch(name, { metadata: { labels: { [MIN_TIME]: '1h30m' } } });
    }
    const until = new Date(lastDownscaleMs + 90 * 60_000).toISOString();
    await eventually(async () =>
      expect(await waitsOfB()).toMatchObject([{ cause: 'cooldown', until }]),
    );

    const longAgo = new Date(Date.now() - 2 * 3600_000).toISOString();
    await world.patch(A, { metadata: { annotations: { 'grafana.com/last-downscale': longAgo } } });
    await eventually(async () => expect(await waitsOfB()).toEqual([]));
    expect(await scaleTo(world, B, 3)).toMatchObject({ status: 200 });
  }),
);

test.concurrent(
  'adds one Event and nothing to the history for a refusal that is retried',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ cooldown: '12h' }));
    await shrinkFully(world, A, 2);
    const asks = async () => {
      const { events } = await groupHandle(world).fetchHistory();
      return events!.filter((event) => event.workflowExecutionUpdateAcceptedEventAttributes).length;
    };
    await scaleTo(world, B, 2);
    const before = await asks();
    for (let tries = 0; tries < 10; tries++) {
      expect(await scaleOnce(world, B, 2)).toMatchObject(refusal('cooldown'));
    }

    expect(await asks()).toBe(before);
    await expectEvent(world, B, 'Refused', /cooldown/);
    expect((await world.events(B)).filter(({ reason }) => reason === 'Refused')).toHaveLength(1);
  }),
);

test.concurrent(
  'pauses and resumes by signal, while growth goes on',
  withZonegate(async (world) => {
    await world.deploy(threeZones());
    // The workflow exists although nothing has been asked of it.
    await groupKnown(world);
    const signal = ['workflow', 'signal', '-w', `group:${world.namespace}:ingester`, '--name'];
    expect(await world.temporal(...signal, 'pause', '--input', '"ring is unstable"')).toMatchObject(
      { code: 0 },
    );

    expect(await scaleTo(world, A, 2)).toMatchObject(
      refusal('paused until it is resumed ("ring is unstable")'),
    );
    expect(await scaleOnce(world, A, 4)).toMatchObject({ status: 200 });
    await world.settled();
    expect(await world.temporal(...signal, 'resume')).toMatchObject({ code: 0 });
    expect(await scaleTo(world, A, 2)).toMatchObject({ status: 200 });
  }),
);

test.concurrent(
  'withdraws and undoes a preparation when the group is paused',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    world.kubelet.answer(`${A}-1`, { method: 'POST', status: 503 });
    const scaling = scaleTo(world, A, 1);
    await eventually(() => expect(world.kubelet.prepared()).toEqual([`${A}-2`]));
    await groupHandle(world).signal('pause');

    expect(await scaling).toMatchObject(refusal('is paused'));
    await expectOutcomes(world, 'downscale', ['withdrawn']);
    await expectNothingPrepared(world);
  }),
);

test.concurrent(
  'keeps a pause through a terminate',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    await groupKnown(world);
    const group = groupHandle(world);
    await group.signal('pause', 'audit');
    expect(await scaleTo(world, A, 2)).toMatchObject(refusal('"audit"'));

    await group.terminate();
    await eventually(async () => expect((await group.describe()).status.name).toBe('RUNNING'));
    expect(await scaleTo(world, A, 2)).toMatchObject(refusal('"audit"'));
  }),
);

test.concurrent(
  "ends a group's workflow once the group is gone",
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    await groupKnown(world);
    await world.remove(A);
    await eventually(async () =>
      expect((await groupHandle(world).describe()).status.name).toBe('COMPLETED'),
    );
  }),
);
