import { expect, test } from '@jest/globals';
import { Agent, Client, request } from 'undici';
import { pathOf, PODS } from '../../kube/resources.ts';
import { issueSelfSigned } from '../../runtime/self-signed.ts';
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

/** A finalizer keeps a pod's last status there to be read. */
async function lastStatus(world: World, pod: string, deleteOptions?: object) {
  await world.patch(`pod/${pod}`, { metadata: { finalizers: ['example.com/keep'] } });
  await world.kube.remove(pathOf(PODS, world.namespace, pod), deleteOptions);
  return eventually(async () => {
    const { metadata, status } = await world.get(`pod/${pod}`);
    expect(metadata.deletionGracePeriodSeconds).toBe(0);
    return status;
  });
}

async function ringOf({ kubelet }: World, group?: string) {
  const { shards }: any = await (
    await request(kubelet.ringUrl(group), { reset: true })
  ).body.json();
  return shards && Object.fromEntries(shards.map(({ id, state }: any) => [id, state]));
}

test.concurrent(
  'reports how a deleted pod exited, and shows in the ring who left in good order',
  withCluster(async (world) => {
    const { kubelet } = world;
    expect(await ringOf(world, 'db')).toBeNull();
    await world.deploy(zone('db', { replicas: 6, podSpec: { terminationGracePeriodSeconds: 1 } }));
    await Promise.all(['db-1', 'db-2'].map((pod) => call(world, pod, 'POST')));
    kubelet.breakStorage('db-2');
    kubelet.exitWith('db-3', 'unknown');
    const ends = await Promise.all([
      ...['db-0', 'db-1', 'db-2', 'db-3'].map((pod) => lastStatus(world, pod)),
      lastStatus(world, 'db-4', { gracePeriodSeconds: 0 }),
    ]);

    expect(
      ends.map(({ phase, containerStatuses }) => [phase, containerStatuses[0].state]),
    ).toMatchObject([
      ['Succeeded', { terminated: { exitCode: 0, finishedAt: expect.any(String) } }],
      ['Succeeded', { terminated: { exitCode: 0, reason: 'Completed' } }],
      ['Failed', { terminated: { exitCode: 137, reason: 'Error' } }],
      ['Failed', { terminated: { exitCode: 137, reason: 'ContainerStatusUnknown' } }],
      ['Running', { running: {} }],
    ]);
    expect(kubelet.removals.find(({ pod }) => pod === 'db-2')?.exitCode).toBe(137);
    kubelet.ring.forget('db-4');
    kubelet.ring.set('db-9', 'JOINING');
    expect(await ringOf(world, 'db')).toEqual({
      'db-0': 'LEAVING',
      'db-2': 'Unhealthy',
      'db-3': 'Unhealthy',
      'db-5': 'ACTIVE',
      'db-9': 'JOINING',
    });
  }),
);

test.concurrent(
  'tells the containers of a pod apart',
  withCluster(async (world) => {
    const { kubelet } = world;
    const db = zone('db', { replicas: 5 });
    const { spec } = db.spec.template;
    spec.containers.unshift({ name: 'proxy', image: 'proxy' });
    spec.initContainers = [
      { name: 'setup', image: 'setup' },
      { name: 'mesh', image: 'mesh', restartPolicy: 'Always' },
    ];
    const releases = [
      ...['proxy', 'mesh', 'setup'].map((container, n) =>
        kubelet.keepCrashing(`db-${n}`, { container }),
      ),
      kubelet.keepPulling('db-3'),
      kubelet.keepServingUnready('db-4'),
    ];
    await world.apply(db);
    const summary = ({ status }: any) => {
      const all = [...status.initContainerStatuses, ...status.containerStatuses];
      const states = all.map(
        ({ state }) => (state.waiting ?? state.terminated)?.reason ?? 'running',
      );
      return [status.phase, ...states].join(' ');
    };
    await eventually(async () => {
      expect((await world.list('pod')).map(summary)).toEqual([
        'Running Completed running CrashLoopBackOff running',
        'Running Completed CrashLoopBackOff running running',
        'Pending CrashLoopBackOff PodInitializing PodInitializing PodInitializing',
        'Pending Completed running ImagePullBackOff ImagePullBackOff',
        'Running Completed running running running',
      ]);
    });
    expect(kubelet.pods().filter((pod) => pod.ready)).toEqual([]);
    expect(await ringOf(world, 'db')).toEqual({
      'db-0': 'ACTIVE',
      'db-1': 'ACTIVE',
      'db-4': 'ACTIVE',
    });

    for (const release of releases) release();
    await world.settled();
    await world.patch('pod/db-0', { metadata: { finalizers: ['example.com/keep'] } });
    const pod = kubelet.pod('db-0');
    await pod.fail();
    expect((await world.get('pod/db-0')).status).toMatchObject({ phase: 'Failed', podIP: pod.ip });
  }),
);

test.concurrent(
  'fails silently inside the shutdown POST, which only a restart undoes',
  withCluster(async (world) => {
    const path = '/ingester/shutdown';
    const failures = async () => (await call(world, 'db-0', 'GET', '/metrics')).body;
    await world.deploy(zone('db', { replicas: 1 }));
    world.kubelet.breakStorage();
    expect(await call(world, 'db-0', 'POST', path)).toMatchObject({ status: 204 });
    expect(await call(world, 'db-0', 'POST', path)).toMatchObject({ status: 204 });
    expect(await call(world, 'db-0', 'DELETE', path)).toMatchObject({ status: 405 });
    expect(await failures()).toContain('\ncortex_ingester_shipper_upload_failures_total 1\n');
    expect(await ringOf(world, 'db')).toBeNull();
    const pod = world.kubelet.pod('db-0');
    await eventually(() => expect(pod).toMatchObject({ ready: false, prepared: true }));

    await pod.restartContainer();
    expect(await failures()).toContain('_total 0\n');
    expect(await ringOf(world, 'db')).toEqual({ 'db-0': 'ACTIVE' });
  }),
);

test.concurrent(
  'loses the writes that no leaving pod flushed, and finds them and its mark on the volume again',
  withCluster(async (world) => {
    const { kubelet } = world;
    const zones = ['a', 'b', 'c'].map((letter) => `ingester-zone-${letter}`);
    const resize = async (names: string[], replicas: number) => {
      for (const name of names) await world.patch(name, { spec: { replicas } });
      await world.settled();
    };
    kubelet.marksVolumes = true;
    await world.deploy(threeZones({ replicas: 1, claims: true }));
    const write = kubelet.write();
    await kubelet.pod('ingester-zone-a-0').setReachable(false);
    await kubelet.pod('ingester-zone-b-0').setReachable(false);
    const failed = [kubelet.write()];

    const release = kubelet.keepReplaying('ingester-zone-c-0');
    expect(await call(world, 'ingester-zone-c-0', 'POST')).toMatchObject({ status: 204 });
    await resize(zones.slice(1), 0);
    expect(await kubelet.writes.audit()).toMatchObject({ failed, lost: [], unreadable: [write] });
    await resize(zones, 0);
    expect(await kubelet.writes.audit()).toMatchObject({ lost: [write], unreadable: [] });

    release();
    await resize(zones, 1);
    expect(kubelet.prepared()).toEqual(['ingester-zone-c-0']);
    await resize(zones, 0);
    expect(await kubelet.writes.audit()).toMatchObject({ lost: [], unreadable: [] });
  }),
);

test.concurrent('serves only HTTPS when it is given a certificate', async () => {
  const tls = await issueSelfSigned({ names: ['db'], organization: 'Test', lifetimeMs: 3600_000 });
  await withCluster(
    async (world) => {
      await world.deploy(zone('db', { replicas: 1 }));
      const dispatcher = new Agent({ connect: { ca: tls.cert, servername: 'db' } });
      world.cleanup.add(() => dispatcher.destroy());
      const url = `https://${world.kubelet.pod('db-0').ip}:${POD_PORT}${PREPARE_PATH}`;
      expect(await request(url, { method: 'POST', dispatcher })).toMatchObject({ statusCode: 204 });
      await expect(call(world, 'db-0', 'POST')).rejects.toThrow('other side closed');
    },
    { tls },
  )();
});

test.concurrent(
  'answers through its proxy on a port that only a ZoneGroup names, unless the pod declares others',
  withCluster(async (world) => {
    const podSpec = { containers: [{ name: 'app', image: 'app:1' }] };
    const options = { replicas: 1, prepare: false };
    await world.deploy(zone('bare', { ...options, podSpec }), zone('declaring', options));
    const proxy = new Client(world.kubelet.proxyUrl);
    world.cleanup.add(() => proxy.destroy());
    const post = async (pod: string) => {
      const path = `http://${world.kubelet.pod(pod).ip}:3100${PREPARE_PATH}`;
      return (await proxy.request({ method: 'POST', path })).statusCode;
    };
    expect([await post('bare-0'), await post('declaring-0')]).toEqual([204, 502]);
  }),
);
