import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { expect, test } from '@jest/globals';
import { writeCertificate } from '../../sandbox/certificate.ts';
import { claim, listen, reservePort } from '../../sandbox/ports.ts';
import { registerWebhooks, unregisterWebhooks } from '../../sandbox/webhook-registration.ts';
import { servers, withCluster, zone } from '../support/index.ts';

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

test('a port that one sandbox holds is not given to another', async () => {
  expect(await claim('127.0.0.1', await reservePort())).toBeUndefined();
});
