import { readFile } from 'node:fs/promises';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import { A, expectOutcomes, scaleOnce } from '../support/gate.ts';
import { eventually, sharedZonegate, zone, type ZonegateWorld } from '../support/index.ts';

const withZonegate = sharedZonegate({ workerFlags: ['--write-timeout=1s'], spareNamespaces: 0 });

/** Somebody else's webhook, which runs after ours and sits on the first shrink until released. */
async function slowWebhook(world: ZonegateWorld) {
  const { certFile, keyFile, pem } = world.zonegate.certificate;
  const state = { calls: 0, release: undefined as undefined | (() => void) };
  const tls = { cert: await readFile(certFile), key: await readFile(keyFile) };
  const server = createServer(tls, async (incoming, response) => {
    const { apiVersion, kind, request }: any = await json(incoming);
    state.calls++;
    if (!request.dryRun && !state.release) {
      await new Promise<void>((resolve) => (state.release = resolve));
    }
    response.setHeader('content-type', 'application/json');
    response.end(
      JSON.stringify({ apiVersion, kind, response: { uid: request.uid, allowed: true } }),
    );
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  world.cleanup.add(() => void server.close().closeAllConnections());
  await world.apply({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: `${world.namespace}-slow` },
    webhooks: [
      {
        name: 'slow.example.com',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        timeoutSeconds: 30,
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': world.namespace } },
        rules: [
          {
            apiGroups: ['apps'],
            apiVersions: ['v1'],
            operations: ['UPDATE'],
            resources: ['statefulsets/scale'],
          },
        ],
        clientConfig: {
          url: `https://127.0.0.1:${(server.address() as any).port}`,
          caBundle: btoa(pem),
        },
      },
    ],
  });
  await eventually(async () => {
    await scaleOnce(world, A, 4, { dryRun: 'All' });
    expect(state.calls).toBeGreaterThan(0);
  });
  return state;
}

test(
  'never lets a write that was admitted land on a pod that has been undone',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    const slow = await slowWebhook(world);
    const scaling = world.scale(A, 2);
    await eventually(() => expect(slow.release).toBeDefined());
    await expectOutcomes(world, 'downscale', ['not-stored']);
    expect(world.kubelet.prepared()).toEqual([]);

    slow.release!();
    expect(await scaling).toMatchObject({ code: 0 });
    await eventually(() =>
      expect(world.kubelet.removals).toMatchObject([{ pod: `${A}-2`, prepared: true }]),
    );
    expect(world.kubelet.calls.slice(0, 3).map(({ method }) => method)).toEqual([
      'POST',
      'DELETE',
      'POST',
    ]);
  }),
);
