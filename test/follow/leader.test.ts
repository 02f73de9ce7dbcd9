import { expect, test } from '@jest/globals';
import {
  A,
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
  vetoShrinks,
  workflows,
} from '../support/gate.ts';
import {
  consistently,
  eventually,
  sharedZonegate,
  threeZones,
  withOwnZonegate,
  type World,
  zone,
} from '../support/index.ts';

const withZonegate = sharedZonegate();

const LEADER = 'grafana.com/rollout-downscale-leader';

const countsOf = (world: World) => Promise.all([A, B, C].map((name) => world.replicas(name)));
const expectCounts = (world: World, counts: number[]) =>
  eventually(async () => expect(await countsOf(world)).toEqual(counts));
const lastDownscaleMs = (world: World, name: string) =>
  eventually(async () => Date.parse((await lastDownscaleOf(world, name))!.toString()));

async function expectWait(world: World, wait: object): Promise<void> {
  await eventually(async () =>
    expect((await groupStatus(world)).waits).toContainEqual(expect.objectContaining(wait)),
  );
}

test.concurrent(
  'grows a fan at once, also while paused, and holds its shrinks until resume',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ b: { leader: A }, c: { leader: A }, a: { prepare: false } }));
    await groupKnown(world);
    await groupHandle(world).signal('pause', 'audit');
    await scaleTo(world, A, 4);
    await expectCounts(world, [4, 4, 4]);
    await expectOutcomes(world, 'follow', ['grown', 'grown']);

    await groupKnown(world);
    // The leader is not guarded, so it is the followers that the pause holds.
    expect(await scaleTo(world, A, 2)).toMatchObject({ status: 200 });
    await expectWait(world, { zone: B, operation: 'follow', cause: 'pause' });
    await consistently(async () => expect(await countsOf(world)).toEqual([2, 4, 4]), 1000);
    await groupHandle(world).signal('resume');
    await expectCounts(world, [2, 2, 2]);
  }),
);

test.concurrent(
  'goes to the newest count when the leader moves during the wait',
  withZonegate(async (world) => {
    await world.deploy(
      zone(A, { replicas: 10, cooldown: '1h' }),
      zone(B, { replicas: 10, leader: A }),
    );
    await scaleTo(world, A, 5);
    await expectWait(world, { zone: B, cause: 'cooldown' });
    await scaleTo(world, A, 8);
    await world.patch(A, {
      metadata: { labels: { 'grafana.com/min-time-between-zones-downscale': '1s' } },
    });

    await expectOutcomes(world, 'follow', ['followed']);
    expect(await world.replicas(B)).toBe(8);
    await expectNothingPrepared(world);
    expect(
      world.kubelet
        .called('POST')
        .filter((pod) => pod.startsWith(B))
        .sort(),
    ).toEqual([`${B}-8`, `${B}-9`]);
  }),
);

test.concurrent(
  'rotates while a follower waits, and stands down when the leader returns',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 2, chained: true, cooldown: '12h' }));
    await scaleTo(world, A, 1);
    await expectWait(world, { zone: B, cause: 'cooldown' });
    await expectEvent(world, B, 'Waiting', /12h cooldown ends at/);
    await world.setImage(C, 'ingester:2');
    await expectOutcomes(world, 'rotation', ['done']);

    await scaleTo(world, A, 2);
    await expectOutcomes(world, 'follow', ['stood-down']);
    expect(await countsOf(world)).toEqual([2, 2, 2]);
  }),
);

test.concurrent(
  'lets neither a rollout nor a refused shrink deadlock the other',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 2, chained: true, a: { prepare: false } }));
    await groupKnown(world);
    await groupHandle(world).signal('pause');
    for (const name of [A, B, C]) await world.setImage(name, 'ingester:2');
    await scaleTo(world, A, 1);
    await groupHandle(world).signal('resume');

    await expectCounts(world, [1, 1, 1]);
    await eventually(async () => {
      const images = (await world.list('pod')).map((pod) => pod.spec.containers[0].image);
      expect(images).toEqual(['ingester:2', 'ingester:2', 'ingester:2']);
    });
  }),
);

test.concurrent(
  'grows only once the leader is ready, unless the count is forced',
  withZonegate(async (world) => {
    const annotations = { 'grafana.com/rollout-upscale-only-when-leader-ready': 'true' };
    await world.deploy(
      threeZones({ b: { leader: A, annotations }, c: { leader: A, annotations } }),
    );
    const endFault = world.kubelet.keepUnready(`${A}-3`);
    await scaleTo(world, A, 4);
    await world.patch(C, {
      metadata: { annotations: { 'grafana.com/rollout-force-replicas': '5' } },
    });

    await expectCounts(world, [4, 3, 5]);
    await expectWait(world, { zone: B, cause: 'leader-not-ready' });
    endFault();
    await expectCounts(world, [4, 4, 5]);
  }),
);

test.concurrent(
  'takes back an oversized scale-up that all zones copied',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ chained: true, cooldown: '12h' }));
    world.kubelet.keepPending(/-([3-9]|\d\d)$/);
    await scaleTo(world, A, 12);
    await expectCounts(world, [12, 12, 12]);
    expect(await scaleTo(world, A, 3)).toMatchObject({ status: 200 });
    await expectCounts(world, [3, 3, 3]);
    expect(world.kubelet.calls).toEqual([]);
  }),
);

test.concurrent(
  'reports a follower that cannot follow, and stops nothing else',
  withZonegate(async (world) => {
    const mirrorKeys = {
      'grafana.com/rollout-mirror-replicas-from-resource-name': A,
      'grafana.com/rollout-mirror-replicas-from-resource-kind': 'StatefulSet',
    };
    const other = (letter: string, options: object) =>
      zone(`ingester-zone-${letter}`, { replicas: 1, ...options });
    await world.deploy(
      threeZones({ b: { leader: 'ingester-zone-x' }, c: { leader: A } }),
      other('d', { leader: 'ingester-zone-e' }),
      other('e', { leader: 'ingester-zone-d' }),
      other('f', { leader: A, annotations: mirrorKeys }),
    );
    await expectEvent(
      world,
      B,
      'InvalidSetting',
      /"ingester-zone-x", which is no StatefulSet of group ingester/,
    );
    await expectEvent(world, 'ingester-zone-d', 'InvalidSetting', /makes a cycle/);
    await expectEvent(
      world,
      'ingester-zone-f',
      'InvalidSetting',
      /has both .*leader and .*resource-name/,
    );
    expect((await groupStatus(world)).problems).toContainEqual({
      zone: B,
      reason: 'InvalidSetting',
      message: expect.stringContaining(LEADER),
    });

    await scaleTo(world, A, 2);
    await expectCounts(world, [2, 3, 2]);
  }),
);

test.concurrent(
  'reports a writer that keeps raising a follower, and backs off',
  withZonegate(async (world) => {
    await world.deploy(zone(A), zone(B, { leader: A }));
    await eventually(async () => {
      if ((await world.replicas(B)) === 3) {
        await scaleOnce(world, B, 4);
      }
      expect((await groupStatus(world)).waits).toContainEqual(
        expect.objectContaining({ zone: B, cause: 'backoff' }),
      );
      // The back-off holds only a pod that has run.
      const { metadata, status } = await world.get(`pod/${B}-3`);
      expect([status.phase, metadata.deletionTimestamp]).toEqual(['Running', undefined]);
    });
    await expectEvent(world, B, 'CompetingWriter', /\/scale keeps setting its replicas/);
    await consistently(async () => expect(await world.replicas(B)).toBe(4), 3000);
  }),
);

test.concurrent(
  'reports a writer that keeps lowering a follower, and backs off',
  withZonegate(async (world) => {
    await world.deploy(zone(A), zone(B, { leader: A }));
    world.kubelet.keepPending(/-3$/);
    await scaleTo(world, A, 4);
    const grownAtMs: number[] = [];
    while (grownAtMs.length < 6) {
      await eventually(async () => expect(await world.replicas(B)).toBe(4));
      grownAtMs.push(Date.now());
      await scaleTo(world, B, 3);
    }
    await expectEvent(world, B, 'CompetingWriter', /\/scale keeps setting its replicas/);
    expect(grownAtMs[5] - grownAtMs[0]).toBeGreaterThan(5000);
  }),
);

test.concurrent(
  'blames nobody when a leader goes up and down',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { replicas: 1 }), zone(B, { replicas: 1, leader: A }));
    for (const count of [2, 1, 2, 1, 2, 1]) {
      await eventually(async () => expect((await scaleTo(world, A, count)).status).toBe(200));
      await eventually(async () => expect(await world.replicas(B)).toBe(count));
      await world.settled();
    }
    expect((await world.events(B)).map(({ reason }) => reason)).not.toContain('CompetingWriter');
  }),
);

test.concurrent(
  'undoes and backs off a follower whose shrink is vetoed',
  withZonegate(async (world) => {
    await world.deploy(zone(A), zone(B, { leader: A }));
    await vetoShrinks(world, B);
    await scaleTo(world, A, 2);
    await expectWait(world, {
      zone: B,
      cause: 'backoff',
      reason: expect.stringContaining('vetoed by policy'),
    });
    await expectNothingPrepared(world);
    expect(await lastDownscaleOf(world, B)).toBeUndefined();
  }),
);

test.concurrent(
  'keeps its cooldowns with no webhook, no prepare label, and a kill -9 between',
  withOwnZonegate({ webhooks: 0 }, async (world) => {
    await world.deploy(
      threeZones({ chained: true, cooldown: '8s', a: { prepare: false }, b: { prepare: false } }),
    );
    await groupKnown(world);
    await scaleTo(world, A, 2);
    await expectWait(world, { zone: B, cause: 'cooldown' });
    // The cooldown starts again when the group sees that the pod is gone.
    await eventually(async () => {
      const { ledger } = await groupHandle(world).query<any>('ledger');
      expect(ledger.memory.zones[0]).not.toHaveProperty('isStopping');
    });
    const leaderDownscaleMs = await lastDownscaleMs(world, A);
    await world.worker.kill();
    await world.worker.start();

    await expectCounts(world, [2, 2, 2]);
    expect(await lastDownscaleMs(world, A)).toBe(leaderDownscaleMs);
    expect((await lastDownscaleMs(world, B)) - leaderDownscaleMs).toBeGreaterThanOrEqual(8000);
    expect(
      (await lastDownscaleMs(world, C)) - (await lastDownscaleMs(world, B)),
    ).toBeGreaterThanOrEqual(8000);
    expect(world.kubelet.calls).toMatchObject([{ pod: `${C}-2`, method: 'POST' }]);
    expect(await workflows(world, 'follow')).toHaveLength(2);
  }),
);

test.concurrent(
  'grows followers while Temporal cannot be reached, even from a cold start',
  withOwnZonegate({ webhooks: 0, temporal: 'proxied' }, async (world) => {
    await world.deploy(threeZones({ chained: true }));
    await world.temporalProxy.cut();
    await scaleOnce(world, A, 4);
    await expectCounts(world, [4, 4, 4]);
    await expectEvent(world, C, 'Followed', /while Temporal could not be reached/);

    await world.worker.kill();
    await scaleOnce(world, A, 5);
    const ready = world.worker.start();
    await expectCounts(world, [5, 5, 5]);
    await world.temporalProxy.restore();
    await ready;
  }),
);
