import { expect, test } from '@jest/globals';
import { A, B, groupHandle, groupKnown, workflows } from '../support/gate.ts';
import {
  budget,
  consistently,
  eventually,
  sharedZonegate,
  threeZones,
  withOwnZonegate,
  type World,
  zone,
  zoneGroup,
} from '../support/index.ts';
import { post, PREPARE, review } from '../support/reviews.ts';

const withZonegate = sharedZonegate({ spareNamespaces: 0 });

const STATEFUL_SETS = { group: 'apps', resource: 'statefulsets' };

function shrinkOf(oldObject: any, replicas = 1) {
  const object = { ...oldObject, spec: { ...oldObject.spec, replicas } };
  return { resource: STATEFUL_SETS, name: oldObject.metadata.name, oldObject, object };
}

function withMetadata(object: any, metadata: object) {
  return { ...object, metadata: { ...object.metadata, ...metadata } };
}

function expectNoTrace(world: World) {
  return consistently(async () => {
    const events = await world.events();
    const ours = events.filter(({ reason }) => /Refused|Bypassed|Admitted|Observed/.test(reason));
    expect(ours.map(({ message }) => message)).toEqual([]);
    expect(await workflows(world, 'observation')).toEqual([]);
    expect(world.kubelet.calls).toEqual([]);
  }, 3000);
}

test.concurrent(
  'does nothing for an update of a workload that is not the stored one',
  withZonegate(async (world) => {
    await world.deploy(zone(A), zone(B, { labels: { 'grafana.com/no-downscale': 'true' } }));
    const [a, b] = [await world.get(A), await world.get(B)];
    const until = new Date(Date.now() + 600_000).toISOString();
    const annotations = { ...a.metadata.annotations, 'zonegate.io/bypass-until': until };
    const reviews = [
      [PREPARE, shrinkOf(withMetadata(a, { uid: '', annotations }))],
      [PREPARE, shrinkOf(withMetadata(a, { uid: 'another', annotations }))],
      [PREPARE, shrinkOf(a, -1)],
      [PREPARE, shrinkOf({ ...b, spec: { ...b.spec, replicas: 9 } })],
      ['/admission/no-downscale', shrinkOf(withMetadata(b, { uid: '' }))],
    ] as const;
    for (const [path, fields] of reviews) {
      const { response } = (await post(world, path, review(world, fields))).body;
      expect(response.allowed).toBe(false);
      expect(JSON.stringify(response)).not.toContain(a.metadata.uid);
    }
    await expectNoTrace(world);
  }),
);

test.concurrent(
  'grants no permit for a review that holds no Eviction of its pod',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 1 }), budget());
    await groupKnown(world);
    const eviction = { resource: { resource: 'pods' }, subResource: 'eviction', name: `${A}-0` };
    for (const object of [undefined, { metadata: { name: `${B}-0` } }]) {
      const body = review(world, { ...eviction, operation: 'CREATE', object });
      const { response } = (await post(world, '/admission/pod-eviction', body)).body;
      expect(response).toMatchObject({ allowed: false, status: { code: 429 } });
    }
    await expectNoTrace(world);
    await eventually(async () => expect((await world.evict(`${B}-0`)).status).toBe(201));
  }),
);

test.concurrent(
  'records no change of a ZoneGroup that is not the stored one',
  withZonegate(async (world) => {
    await world.apply(zoneGroup({}));
    const stored = await world.get('zonegroups.zonegate.io/ingester');
    const resource = { group: 'zonegate.io', resource: 'zonegroups' };
    for (const metadata of [{ uid: '' }, { uid: 'another' }, { name: 'absent' }]) {
      const oldObject = withMetadata(stored, metadata);
      const object = { ...oldObject, spec: { paused: { reason: 'never asked for' } } };
      for (const fields of [{ oldObject }, { operation: 'CREATE' }]) {
        const body = review(world, { resource, name: 'ingester', object, ...fields });
        const { response } = (await post(world, '/admission/zonegroup-audit', body)).body;
        expect(response.allowed).toBe(true);
      }
    }
    await expectNoTrace(world);
  }),
);

test.concurrent(
  'an observer records nothing of a review with no UID',
  withOwnZonegate({ workers: 0, flags: ['--observe-only'] }, async (world) => {
    await world.deploy(zone(A));
    const fields = shrinkOf(withMetadata(await world.get(A), { uid: '' }));
    expect((await post(world, PREPARE, review(world, fields))).body.response.allowed).toBe(true);
    await expectNoTrace(world);
  }),
);

test.concurrent(
  'cuts a long user name and a long answer of a pod before it keeps them',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    const userInfo = { username: 'u'.repeat(1_000_000) };
    const body = review(world, { ...shrinkOf(await world.get(A), 2), userInfo });
    world.kubelet.answer(`${A}-2`, { method: 'POST', status: 500, body: 'p'.repeat(60_000) });
    await eventually(async () => {
      await post(world, PREPARE, body);
      expect(world.kubelet.called('POST')).toEqual([`${A}-2`]);
    });
    await groupHandle(world).signal('pause', { reason: 'r'.repeat(500_000) });

    await eventually(async () => {
      const kept = JSON.stringify([
        await world.get('configmap/zonegate-state'),
        await world.list('pod'),
        await world.events(),
        await groupHandle(world).query('status'),
        world.webhook.log(),
      ]);
      const runs = ['u', 'p', 'r'].map((letter) =>
        Math.max(0, ...(kept.match(new RegExp(`${letter}+`, 'g')) ?? []).map((run) => run.length)),
      );
      expect(runs).toEqual([253, 197, 197]);
    });
  }),
);

// Node gives the heap half of a container's limit, which in the chart is 512Mi.
const CHART_HEAP = { NODE_OPTIONS: '--max-old-space-size=256' };

test.concurrent(
  "outlives reviews that would fill the chart's memory, and then answers as before",
  withOwnZonegate({ workers: 0, env: CHART_HEAP }, async (world) => {
    await world.deploy(zone(A, { prepare: false }));
    const stored = await world.get(A);
    const statusesOf = async (count: number, metadata: object) => {
      const fields = shrinkOf(stored);
      const object = withMetadata(fields.object, metadata);
      const text = review(world, { ...fields, object });
      const sent = Array.from({ length: count }, () => post(world, PREPARE, text));
      // A refusal closes the connection, which a client that is still writing may see first.
      const answers = await Promise.allSettled(sent);
      expect((await fetch(`${world.webhook.httpUrl}/ready`)).status).toBe(200);
      return new Set(
        answers.flatMap((one) => (one.status === 'fulfilled' ? one.value.status : [])),
      );
    };

    expect(await statusesOf(4, { padding: Array(2_400_000).fill({}) })).not.toContain(200);
    expect(await statusesOf(1, { padding: Array(55_000).fill({}) })).toEqual(new Set([413]));
    // Each of these entries makes an error of its own when it is validated.
    await statusesOf(1, { ownerReferences: Array(49_000).fill({}) });
    const large = { padding: 'x'.repeat(7_000_000) };
    expect(await statusesOf(12, large)).toEqual(new Set([200, 429]));
    for (let round = 0; round < 3; round++) {
      expect(await statusesOf(1, large)).toEqual(new Set([200]));
    }
    expect(await world.scale(A, 2)).toMatchObject({ code: 0 });
  }),
);
