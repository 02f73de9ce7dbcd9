import { expect, test } from '@jest/globals';
import { LaterWebhook } from '../soak/later-webhook.ts';
import { A, B, groupHandle, groupKnown, groupStatus, scaleOnce, scaleTo } from '../support/gate.ts';
import {
  budget,
  eventually,
  POD_PORT,
  PREPARE_PATH,
  sharedZonegate,
  threeZones,
  zone,
} from '../support/index.ts';

const withZonegate = sharedZonegate({ spareNamespaces: 0, workerFlags: ['--sweep-interval=2s'] });

test.concurrent(
  'holds other zones for an eviction that a terminated group had allowed',
  withZonegate(async (world) => {
    await world.deploy(threeZones(), budget());
    await groupKnown(world);
    const later = new LaterWebhook();
    world.cleanup.add(await later.start(world.kube, world.namespace, world.zonegate.certificate));
    // To Zonegate, an eviction that another webhook stops is one that may still be in flight.
    const evictVetoed = (options?: object) =>
      later.during(
        `${A}-0`,
        async () => false,
        () => world.evict(`${A}-0`, options),
      );
    await eventually(async () => expect((await evictVetoed({ dryRun: ['All'] })).status).toBe(403));
    await eventually(async () => {
      await evictVetoed();
      expect(await groupHandle(world).query('status')).toMatchObject({ permits: [{ zone: A }] });
    });

    await groupHandle(world).terminate();
    await eventually(async () => {
      expect((await world.evict(`${B}-0`)).message).toContain(`removal of ${A}-0 was just allowed`);
    });
    expect(world.kubelet.removals).toEqual([]);
  }),
);

test.concurrent(
  'prepares a pod whose record was left by a late activity of an earlier downscale',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    const pod = world.kubelet.pod(`${A}-2`);
    const letPrepare = world.kubelet.answer(pod.name, { method: 'POST', status: 503 });
    const firstTry = scaleOnce(world, A, 2);
    await eventually(() => expect(world.kubelet.called('POST')).toEqual([pod.name]));

    const endpoint = { scheme: 'http', port: POD_PORT, path: PREPARE_PATH };
    const record = { owner: 'downscale:earlier', sinceMs: 1, endpoint, openCallsMs: [] };
    const annotations = { 'zonegate.io/preparation': JSON.stringify(record) };
    await world.patch(`pod/${pod.name}`, { metadata: { annotations } });
    letPrepare();

    await firstTry;
    await eventually(async () => expect((await scaleTo(world, A, 2)).status).toBe(200));
    await eventually(() => expect(world.kubelet.removals).toMatchObject([{ prepared: true }]));
  }),
);

test.concurrent(
  'grants nothing that it cannot copy into the cluster first',
  withZonegate(async (world) => {
    const metadata = { name: 'zonegate-state' };
    await world.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata, immutable: true });
    await world.deploy(zone(A));
    expect(await scaleTo(world, A, 2)).toMatchObject({
      status: 403,
      message: expect.stringMatching(/zonegate-state.*immutable/),
    });
    expect(world.kubelet.calls).toEqual([]);

    await world.remove('configmaps/zonegate-state');
    expect(await scaleTo(world, A, 2)).toMatchObject({ status: 200 });
  }),
);

test.concurrent(
  "does nothing for another cluster's group of the same name",
  withZonegate(async (world) => {
    await world.deploy(zone('store'));
    await groupKnown(world, 'store');
    const { taskQueue } = await groupHandle(world, 'store').describe();
    const group = { namespace: world.namespace, name: 'ingester', cluster: 'another' };
    const { workflowId } = groupHandle(world);
    await world.client.workflow.start('group', { workflowId, taskQueue, args: [{ group }] });

    await world.deploy(zone(A));
    await eventually(async () =>
      expect((await scaleOnce(world, A, 2)).message).toContain('serves another Kubernetes cluster'),
    );
    expect(await groupStatus(world)).toMatchObject({ zones: [] });
    expect(world.kubelet.calls).toEqual([]);
  }),
);

test.concurrent(
  'forgets a deleted group whose pods outlasted its workflow',
  withZonegate(async (world) => {
    const entries = async () =>
      Object.keys((await world.get('configmap/zonegate-state')).data ?? {});
    await world.deploy(zone(A, { replicas: 1 }));
    await groupKnown(world);
    const letStop = world.kubelet.keepTerminating(`${A}-0`);
    await world.remove(A);
    await groupHandle(world).result();
    expect(await entries()).toEqual(['memory.ingester']);
    letStop();
    await eventually(async () => expect(await entries()).toEqual([]));
  }),
);
