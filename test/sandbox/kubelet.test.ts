import { expect, test } from '@jest/globals';
import { request } from 'undici';
import {
  autoscaler,
  deployment,
  eventually,
  POD_PORT,
  PREPARE_PATH,
  threeZones,
  withCluster,
  type World,
  zone,
} from '../support/index.ts';

async function call(world: World, pod: string, method: string, path = PREPARE_PATH) {
  const { podIP } = (await world.get(`pod/${pod}`)).status;
  const response = await request(`http://${podIP}:${POD_PORT}${path}`, { method, reset: true });
  return { status: response.statusCode, body: await response.body.text() };
}

test.concurrent(
  'runs pods in their zones, and knows which of them left prepared',
  withCluster(async (world) => {
    await world.deploy(threeZones({ claims: true }), deployment('querier'));
    expect((await world.get('pod/ingester-zone-b-0')).spec.nodeName).toContain('zone-b');
    expect((await world.get('pvc/data-ingester-zone-b-0')).status.phase).toBe('Bound');

    expect(await call(world, 'ingester-zone-a-2', 'POST')).toMatchObject({ status: 204 });
    expect(world.kubelet.prepared()).toEqual(['ingester-zone-a-2']);
    expect(await world.scale('ingester-zone-a', 1)).toMatchObject({ code: 0 });
    await world.settled();

    const left = world.kubelet.removals.map(({ pod, prepared }) => [pod, prepared]);
    expect(Object.fromEntries(left)).toEqual({
      'ingester-zone-a-1': false,
      'ingester-zone-a-2': true,
    });
    expect(world.kubelet.calls).toMatchObject([{ pod: 'ingester-zone-a-2', status: 204 }]);
  }),
);

test.concurrent(
  'holds pods pending, unready or crashing until they are released',
  withCluster(async (world) => {
    const releases = [
      world.kubelet.keepPending('db-0'),
      world.kubelet.keepUnready(/-1$/),
      world.kubelet.keepCrashing((pod) => pod.name === 'db-2'),
    ];
    await world.apply(zone('db', { claims: true }));
    await eventually(async () => {
      const [pending, unready, crashing] = (await world.list('pod')).map((pod) => pod.status);
      expect(pending.conditions).toMatchObject([{ reason: 'Unschedulable' }]);
      expect(unready).toMatchObject({ phase: 'Running', containerStatuses: [{ ready: false }] });
      expect(crashing.containerStatuses[0].state.waiting.reason).toBe('CrashLoopBackOff');
    });
    expect((await world.get('pvc/data-db-0')).status.phase).toBe('Pending');
    expect(await call(world, 'db-1', 'POST')).toMatchObject({ status: 503 });
    await expect(call(world, 'db-2', 'POST')).rejects.toThrow('ECONNREFUSED');

    for (const release of releases) release();
    await world.settled();
    expect(await call(world, 'db-2', 'POST')).toMatchObject({ status: 204 });
  }),
);

test.concurrent(
  'restarts a container, fails its probe and cuts its network on request',
  withCluster(async (world) => {
    await world.deploy(zone('db', { replicas: 1 }));
    const pod = world.kubelet.pod('db-0');
    const container = async () => (await world.get('pod/db-0')).status.containerStatuses[0];
    const { containerID } = await container();
    await call(world, 'db-0', 'POST');

    await pod.restartContainer({ crash: true });
    expect(pod.prepared).toBe(true);
    await pod.restartContainer();
    expect(pod.prepared).toBe(false);
    expect(await container()).toMatchObject({ restartCount: 2, ready: true });
    expect((await container()).containerID).not.toBe(containerID);

    await pod.setReady(false);
    expect(await container()).toMatchObject({ ready: false });
    expect(await call(world, 'db-0', 'GET')).toEqual({ status: 200, body: 'unset\n' });
    await pod.setReachable(false);
    await expect(call(world, 'db-0', 'GET')).rejects.toThrow('ECONNREFUSED');
  }),
);

test.concurrent(
  'shares a partition across zones, and cannot undo with ingest storage',
  withCluster(async (world) => {
    const path = '/ingester/prepare-partition-downscale';
    world.kubelet.ingestStorage = true;
    await world.deploy(threeZones({ replicas: 2 }));

    const retired = await call(world, 'ingester-zone-a-1', 'POST', path);
    expect(JSON.parse(retired.body).timestamp).toBeGreaterThan(0);
    expect(await call(world, 'ingester-zone-b-1', 'GET', path)).toEqual(retired);
    expect(world.kubelet.pod('ingester-zone-b-0').retiring).toBe(false);
    await call(world, 'ingester-zone-c-1', 'DELETE', path);
    expect(world.kubelet.pod('ingester-zone-a-1').retiring).toBe(false);
    expect(await call(world, 'ingester-zone-a-1', 'DELETE')).toMatchObject({ status: 405 });
  }),
);

test.concurrent(
  'answers as a fault says, for as long as it says',
  withCluster(async (world) => {
    const { kubelet } = world;
    await world.deploy(zone('db', { replicas: 1 }));
    kubelet.answer('db-0', { method: 'POST', status: 500, times: 1 });
    expect(await call(world, 'db-0', 'POST')).toMatchObject({ status: 500 });
    expect(kubelet.prepared()).toEqual([]);

    const release = kubelet.answer('db-0', { hang: true });
    const hung = call(world, 'db-0', 'POST');
    await eventually(() => expect(kubelet.prepared()).toEqual(['db-0']));
    expect(kubelet.calls[1].status).toBeUndefined();
    release();
    expect(await hung).toMatchObject({ status: 204 });

    kubelet.answer('db-0', { bodyBytes: 200_000 });
    expect((await call(world, 'db-0', 'POST')).body).toHaveLength(200_000);
    kubelet.answer('db-0', { redirect: '/elsewhere' });
    expect(await call(world, 'db-0', 'POST')).toMatchObject({ status: 302 });
  }),
);

test.concurrent(
  'lets the real kubectl drain a node, within a native budget',
  withCluster(async (world) => {
    const selector = { matchLabels: { name: 'db-zone-a' } };
    const native = { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget' };
    const allow = (maxUnavailable: number) =>
      world.apply({ ...native, metadata: { name: 'db' }, spec: { selector, maxUnavailable } });
    await world.deploy(zone('db-zone-a', { replicas: 2 }));
    await allow(0);
    expect(await world.evict('db-zone-a-0')).toMatchObject({ status: 429 });

    await allow(1);
    const [drained, other] = world.kubelet.nodeNames('zone-a');
    expect(await world.kubectl('drain', drained)).toMatchObject({ code: 0 });
    await eventually(async () => {
      expect((await world.list('pod')).map((pod) => pod.spec.nodeName)).toEqual([other, other]);
    });
    expect(world.kubelet.removals).toHaveLength(1);
  }),
);

test.concurrent(
  'has a real autoscaler',
  withCluster(async (world) => {
    const db = zone('db', { replicas: 1 });
    await world.apply(db, autoscaler(db, 2, 5));
    await eventually(async () => expect(await world.replicas('db')).toBe(2));
  }),
);
