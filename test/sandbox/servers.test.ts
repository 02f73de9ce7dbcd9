import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { expect, test } from '@jest/globals';
import { writeCertificate } from '../../sandbox/certificate.ts';
import { claim, listen, reservePort } from '../../sandbox/ports.ts';
import { registerWebhooks, unregisterWebhooks } from '../../sandbox/webhook-registration.ts';
import { servers, withCluster, withOwnZonegate, zone } from '../support/index.ts';

const NO_PROCESSES = { workers: 0, webhooks: 0 };

test.concurrent(
  'sends the webhook only the updates that can remove a pod',
  withCluster(async (world) => {
    const { kube, namespace: name } = world;
    const { pem, keyFile } = await writeCertificate(servers().dataFolder, name);
    const server = createServer({ cert: pem, key: readFileSync(keyFile) }, (_, response) => {
      response.writeHead(404).end();
    });
    const port = await reservePort();
    await listen(server, port);
    world.cleanup.add(() => server.close().closeAllConnections());
    await world.deploy(zone('db', { replicas: 1 }));

    const url = `https://127.0.0.1:${port}`;
    await registerWebhooks(kube, { name, url, caPem: pem, namespaces: [name] });
    world.cleanup.add(() => unregisterWebhooks(kube, name));

    const called = 'prepare-downscale.zonegate.io';
    await expect(world.patch('db', { spec: { replicas: 0 } })).rejects.toThrow(called);
    await expect(world.patch('db', { spec: { ordinals: { start: 1 } } })).rejects.toThrow(called);
    expect((await world.scale('db', 0)).stderr).toContain(called);
    expect((await world.evict('db-0')).message).toContain('pod-eviction.zonegate.io');
    expect(await world.scale('db', 2)).toMatchObject({ code: 0 });
    await world.setImage('db', 'db:2');
  }),
);

test.concurrent(
  'Temporal keeps its workflows across a restart, until it is wiped',
  withOwnZonegate({ ...NO_PROCESSES, temporal: 'own' }, async (world) => {
    const describe = () => world.temporal('workflow', 'describe', '-w', 'kept');
    await world.client.workflow.start('any', { workflowId: 'kept', taskQueue: 'nobody' });
    await world.temporalServer.restart();
    expect(await describe()).toMatchObject({ code: 0 });

    await world.temporalServer.wipe();
    await world.temporalServer.start();
    expect((await describe()).stderr).toContain('not found');
  }),
);

test.concurrent(
  'pods go on being run after the API server restarts',
  withOwnZonegate({ ...NO_PROCESSES, ownControlPlane: true }, async (world) => {
    await world.deploy(zone('db', { replicas: 1 }));
    await world.controlPlane.apiServer.restart();
    await world.deploy(zone('db', { replicas: 2 }));
    expect(world.kubelet.pods().map((pod) => pod.ready)).toEqual([true, true]);
  }),
);

test('a port that one sandbox holds is not given to another', async () => {
  expect(await claim('127.0.0.1', await reservePort())).toBeUndefined();
});
