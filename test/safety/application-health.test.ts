import { createServer, type ServerResponse } from 'node:http';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { listen, LOOPBACK, reservePort } from '../../sandbox/ports.ts';
import { expectEvicted, expectRefused } from '../drains/steps.ts';
import { startPrometheus } from '../rotation/prometheus.ts';
import { expectReplaced, expectRolledOut, mark, NEW_IMAGE, release } from '../rotation/steps.ts';
import {
  A,
  B,
  C,
  callsOf,
  expectOutcomes,
  groupHandle,
  groupKnown,
  scaleTo,
} from '../support/gate.ts';
import {
  budget,
  consistently,
  eventually,
  IMAGE,
  replicaTemplate,
  sharedZonegate,
  threeZones,
  uniqueName,
  type World,
  zone,
} from '../support/index.ts';
import { Cleanup } from '../support/servers.ts';
import {
  annotate,
  breakGlass,
  crash,
  expectOnlyRemoved,
  expectShrinkRefused,
  expectShrinks,
  expectWaiting,
  INSTANCE_RING,
  meanwhile,
  mirroring,
  removed,
  setTemplate,
} from './steps.ts';

const RING_URL = 'zonegate.io/ring-url';
const HEALTH_QUERY = 'zonegate.io/health-query';
const ASK_OFTEN = { 'zonegate.io/rotation-health-interval': '1s' };
// A grant may rest on an answer of this age.
const ANSWER_LIFETIME_MS = 5000;

const prometheusPort = await reservePort();
const withZonegate = sharedZonegate({
  workerFlags: [`--prometheus-url=http://${LOOPBACK}:${prometheusPort}`],
  spareNamespaces: 2,
});

/** What Prometheus scrapes as `healthy`, by namespace. */
const health = new Map<string, () => boolean>();
const queryOf = ({ namespace }: World) => `healthy{of="${namespace}"}`;
const cleanup = new Cleanup();
beforeAll(() =>
  startPrometheus({ namespace: uniqueName('safety'), cleanup } as World, prometheusPort, () =>
    [...health].map(([of, isHealthy]) => `healthy{of="${of}"} ${Number(isHealthy())}`).join('\n'),
  ),
);
afterAll(() => cleanup.run());

/** A ring page of the test's own. At first it lists each pod as ACTIVE, and then `others`. */
async function serveRing(world: World) {
  const ring = {
    url: `http://${LOOPBACK}:${await reservePort()}/ring`,
    paths: new Set<string>(),
    others: [] as object[],
    page: () => {
      const members = world.kubelet.pods().map(({ name }) => member(name, 'ACTIVE'));
      return JSON.stringify({ shards: [...members, ...ring.others], now: new Date() });
    },
    answer: (response: ServerResponse): unknown => response.end(ring.page()),
  };
  const server = createServer((request, response) => {
    ring.paths.add(request.url!);
    response.setHeader('content-type', 'application/json');
    ring.answer(response);
  });
  await listen(server, Number(new URL(ring.url).port));
  world.cleanup.add(() => server.close().closeAllConnections());
  return ring;
}

function member(id: string, state: string) {
  return { id, state, zone: /zone-./.exec(id)?.[0], timestamp: new Date(), tokens: [] };
}

function outliveLastAnswer(world: World): Promise<void> {
  const before = removed(world);
  return consistently(() => expect(removed(world)).toEqual(before), ANSWER_LIFETIME_MS + 500);
}

test.concurrent(
  'takes a Ready pod that is not ACTIVE in the ring for unready, in all three disruptions',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 2 }), budget());
    world.kubelet.ring.set(`${B}-1`, 'JOINING');
    await annotate(world, C, { [RING_URL]: world.kubelet.ringUrl('ingester') });

    await expectShrinkRefused(world, A, 1, /ingester-zone-b-1/);
    await expectRefused(world, `${C}-0`, /ingester-zone-b-1/);
    await mark(world, `${A}-0`);
    await expectWaiting(world, {
      operation: 'rotation',
      cause: 'zone-disrupted',
      reason: expect.stringContaining(`${B}-1`),
    });
    await expectOnlyRemoved(world, []);
    expect(callsOf(world, 'POST')).toEqual([]);

    // Nothing changes in Kubernetes, so only asking the ring again can end the wait.
    world.kubelet.ring.set(`${B}-1`, 'ACTIVE');
    await expectReplaced(world, [`${A}-0`]);
  }),
);

test.concurrent(
  'holds other zones for a pod that the ring lacks, and lets that pod itself go',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 1 }), budget());
    world.kubelet.ring.forget(`${B}-0`);
    await annotate(world, A, { [RING_URL]: world.kubelet.ringUrl('ingester') });
    await expectRefused(world, `${A}-0`, /ingester-zone-b-0/);
    await expectEvicted(world, `${B}-0`);
  }),
);

test.concurrent(
  'counts a member with no pod as down, until the ring forgets it or it is acknowledged',
  withZonegate(async (world) => {
    const ring = await serveRing(world);
    ring.others = [member(`${B}-7`, 'UNHEALTHY')];
    await world.deploy(threeZones({ replicas: 2, annotations: { [RING_URL]: ring.url } }));
    await mark(world, `${A}-0`);
    const { reason } = await expectWaiting(world, {
      cause: 'zone-disrupted',
      reason: expect.stringContaining(`${B}-7`),
    });
    expect(reason).toMatch(/forget/);
    expect(reason).toContain('zonegate acknowledge');
    expect(removed(world)).toEqual([]);

    expect(await world.cli('acknowledge', 'ingester')).toMatchObject({ code: 0 });
    await expectReplaced(world, [`${A}-0`]);

    // An acknowledgement covers the members of its time, and no later one.
    ring.others.push(member(`${C}-7`, 'LEAVING'));
    await outliveLastAnswer(world);
    await expectShrinkRefused(world, A, 1, /ingester-zone-c-7/);
    ring.others.pop();
    await expectShrinks(world, A, 1);
  }),
);

test.concurrent(
  'is not held by the pods that it has itself told to retire and to leave the ring',
  withZonegate(async (world) => {
    const annotations = {
      ...mirroring('2s', INSTANCE_RING),
      [RING_URL]: world.kubelet.ringUrl('ingester'),
      'grafana.com/prepare-downscale-http-path': 'ingester/shutdown',
    };
    await world.deploy(replicaTemplate('ingester', 2), threeZones({ replicas: 2, annotations }));
    await setTemplate(world, 1);
    await expectOutcomes(world, 'downscale', ['done', 'done', 'done']);
    await release(world);
    await expectRolledOut(world);
  }),
);

test.concurrent(
  'says no if the ring turns bad while the pods are being prepared',
  withZonegate(async (world) => {
    const annotations = { [RING_URL]: world.kubelet.ringUrl('ingester') };
    await world.deploy(threeZones({ replicas: 2, annotations }));
    const endFault = world.kubelet.answer(`${A}-1`, { method: 'POST', hang: true });
    const refusal = meanwhile(expectShrinkRefused(world, A, 1, /ingester-zone-b-0/));
    await eventually(() => expect(callsOf(world, 'POST')).toEqual([`${A}-1`]));
    world.kubelet.ring.set(`${B}-0`, 'LEAVING');
    await outliveLastAnswer(world);
    endFault();
    await refusal;
    expect(await world.replicas(A)).toBe(2);
  }),
);

// Each but the last carries a page that would pass, were it read.
const BAD_PAGES: Record<string, (response: ServerResponse, page: string) => unknown> = {
  failing: (response, page) => response.writeHead(500).end(page),
  redirected: (response, page) => response.writeHead(302, { location: '/moved' }).end(page),
  endless: (response, page) => response.write(page),
  oversized: (response, page) => response.end(page + ' '.repeat(17 * 2 ** 20)),
  html: (response) => response.end('<html>Ring Status</html>'),
};

test.concurrent(
  'takes a ring page that it cannot read for a no, in that group alone',
  withZonegate(async (world) => {
    const paths = [];
    for (const [name, answer] of Object.entries(BAD_PAGES)) {
      const ring = await serveRing(world);
      ring.answer = (response) => answer(response, ring.page());
      paths.push(ring.paths);
      await world.apply(zone(name, { replicas: 1, annotations: { [RING_URL]: ring.url } }));
    }
    const annotations = { [RING_URL]: (await serveRing(world)).url };
    await world.deploy(zone('sound', { replicas: 1, annotations }));

    for (const name of Object.keys(BAD_PAGES)) await mark(world, `${name}-0`);
    for (const name of Object.keys(BAD_PAGES)) {
      await expectWaiting(world, { operation: 'rotation', cause: 'health-unknown' }, name);
      await expectShrinkRefused(world, name, 0, /\bring\b/);
    }
    await expectShrinks(world, 'sound', 0);
    await expectOnlyRemoved(world, ['sound-0']);
    expect(paths.map((asked) => [...asked])).toEqual(paths.map(() => ['/ring']));
  }),
);

test.concurrent.each([
  ['the ring', (url: string) => ({ [RING_URL]: url }), /\bring\b/],
  ['the query', () => ({ [HEALTH_QUERY]: 'no_such_series' }), /no_such_series|health/],
])(
  'lets only a dead pod, a hurry and the break-glass past when %s gives no answer',
  withZonegate(async (world, _: string, keys: (url: string) => any, reason: RegExp) => {
    const ring = await serveRing(world);
    ring.answer = (response) => response.writeHead(503).end();
    await world.deploy(threeZones({ replicas: 2, c: { annotations: keys(ring.url) } }), budget());
    await expectRefused(world, `${A}-0`, reason);
    await expectShrinkRefused(world, A, 1, reason);

    await crash(world, `${B}-0`, `${C}-0`);
    await expectEvicted(world, `${B}-0`);
    await mark(world, `${C}-0`);
    await expectReplaced(world, [`${B}-0`, `${C}-0`]);

    await mark(world, `${A}-0`);
    await expectWaiting(world, { operation: 'rotation', cause: 'health-unknown' });
    await groupHandle(world).signal('hurry', 'the page is known to be down');
    await expectReplaced(world, [`${A}-0`, `${B}-0`, `${C}-0`]);

    await breakGlass(world, B);
    await expectEvicted(world, `${B}-0`);
    expect(await scaleTo(world, B, 1)).toMatchObject({ status: 200 });
  }),
);

test.concurrent(
  'asks the health query before a shrink, an eviction and the first zone of a rotation',
  withZonegate(async (world) => {
    health.set(world.namespace, () => false);
    const annotations = { [HEALTH_QUERY]: queryOf(world), ...ASK_OFTEN };
    await world.deploy(threeZones({ replicas: 2, c: { annotations } }), budget());
    await mark(world, `${A}-0`);
    await expectWaiting(world, { operation: 'rotation', cause: 'health-failed' });
    await expectShrinkRefused(world, A, 1, /health/);
    await expectRefused(world, `${B}-0`, /health/);
    expect([removed(world), callsOf(world, 'POST')]).toEqual([[], []]);

    health.set(world.namespace, () => true);
    await expectReplaced(world, [`${A}-0`]);
    await expectEvicted(world, `${B}-0`);
    await expectShrinks(world, A, 1);
  }),
);

test.concurrent.each([HEALTH_QUERY, 'zonegate.io/rotation-health-query'])(
  'rolls back a release that %s has stopped after two zones',
  withZonegate(async (world, key: string) => {
    const annotations = { [key]: 'vector(1)', ...ASK_OFTEN };
    await world.deploy(threeZones({ replicas: 1, annotations }));
    await groupKnown(world);
    const letStop = world.kubelet.keepTerminating(`${B}-0`);
    await release(world);
    await eventually(() => expect(removed(world)).toEqual([`${A}-0`, `${B}-0`]));
    for (const name of [A, B, C]) await annotate(world, name, { [key]: 'vector(0)' });
    letStop();
    await expectWaiting(world, { operation: 'rotation', cause: 'health-failed' });
    expect(world.kubelet.pods({ image: NEW_IMAGE })).toHaveLength(2);

    await release(world, IMAGE);
    await expectRolledOut(world, IMAGE);
    expect(removed(world)).not.toContain(`${C}-0`);
  }),
);
