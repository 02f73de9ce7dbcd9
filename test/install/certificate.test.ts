import { X509Certificate } from 'node:crypto';
import { copyFile, readFile, writeFile } from 'node:fs/promises';
import { request, type RequestOptions } from 'node:https';
import type { TLSSocket } from 'node:tls';
import { expect, test } from '@jest/globals';
import { pathOf, SECRETS } from '../../kube/resources.ts';
import { issueSelfSigned } from '../../runtime/self-signed.ts';
import { writeCertificate } from '../../sandbox/certificate.ts';
import { LOOPBACK } from '../../sandbox/ports.ts';
import type { ZonegateProcess } from '../../sandbox/zonegate.ts';
import {
  eventually,
  servers,
  uniqueName,
  withOwnZonegate,
  type ZonegateWorld,
} from '../support/index.ts';

const SECRET = 'rollout-operator-self-signed-certificate';
const ONLY_WEBHOOK = { workers: 0, start: false, register: false };

const encoded = (text: string) => Buffer.from(text).toString('base64');
const decoded = (text = '') => Buffer.from(text, 'base64').toString();
const serialOf = (pem: string) => new X509Certificate(pem).serialNumber;

async function startSelfSigned(world: ZonegateWorld, ...flags: string[]) {
  for (const webhook of world.zonegate.webhooks) {
    webhook.args = [...webhook.args.filter((arg) => !arg.startsWith('--tls-')), ...flags];
  }
  await world.zonegate.start();
}

/** Makes one request on a new connection, and gives the serial number that it was shown. */
function handshake(webhook: ZonegateProcess, options: RequestOptions): Promise<string> {
  return new Promise((resolve, reject) => {
    request(webhook.httpsUrl, { ...options, agent: false }, (response) => {
      resolve((response.socket as TLSSocket).getPeerX509Certificate()!.serialNumber);
      response.resume();
    })
      .on('error', reject)
      .end();
  });
}

/** Labelled as rollout-operator's are. It has no rules, so the API server never calls it. */
function configuration(world: ZonegateWorld, kind: string, name: string, clientConfig: object) {
  const labels = {
    'grafana.com/inject-rollout-operator-ca': 'true',
    'grafana.com/namespace': world.namespace,
  };
  const webhook = {
    name: 'zpdb-validation.example.com',
    clientConfig,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': world.namespace } },
  };
  const apiVersion = 'admissionregistration.k8s.io/v1';
  return { apiVersion, kind, metadata: { name, labels }, webhooks: [webhook] };
}

async function bundleOf(world: ZonegateWorld, { kind, metadata }: any): Promise<string> {
  const { webhooks } = await world.get(`${kind}/${metadata.name}`);
  return decoded(webhooks[0].clientConfig.caBundle);
}

async function storeCertificate(world: ZonegateWorld, name: string, secretName = SECRET) {
  const order = { names: [name], organization: 'Grafana Labs', lifetimeMs: 300 * 86_400_000 };
  const { cert, key } = await issueSelfSigned(order);
  const data = { ca: encoded(cert), cert: encoded(cert), key: encoded(key) };
  const secret = { metadata: { name: secretName }, data };
  const query = { fieldManager: 'rollout-operator' };
  await world.kube.create(pathOf(SECRETS, world.namespace), secret, { query });
  return cert;
}

test.concurrent(
  'shares one certificate between replicas, and renews it with no failed request',
  withOwnZonegate({ ...ONLY_WEBHOOK, webhooks: 2 }, async (world) => {
    const kind = 'ValidatingWebhookConfiguration';
    const ours = configuration(world, kind, world.namespace, { url: world.webhook.httpsUrl });
    await world.apply(ours);
    await startSelfSigned(world, `--tls-dns-name=${LOOPBACK}`, '--tls-lifetime=45s');

    const served = new Set<string>();
    const failures: unknown[] = [];
    const expectRenewed = async () => {
      const ca = await bundleOf(world, ours);
      const handshakes = world.zonegate.webhooks.map((each) => handshake(each, { ca }));
      // Polling would pass over a failed request.
      const serials = await Promise.all(handshakes).catch((error: unknown) => {
        failures.push(error);
        throw error;
      });
      serials.forEach((serial) => served.add(serial));
      const newest = [...served][1] ?? 'a second certificate';
      expect(serials).toEqual([newest, newest]);
    };
    await eventually(expectRenewed, { intervalMs: 200 });

    expect(failures).toEqual([]);
    expect(served.size).toBe(2);
    const logs = world.zonegate.webhooks.map((webhook) => webhook.log()).join('');
    expect(logs.match(/Issued a certificate/g)).toHaveLength(1);
  }),
);

test.concurrent(
  "reuses rollout-operator's certificate, and gives its CA to configurations made or overwritten later",
  withOwnZonegate(ONLY_WEBHOOK, async (world) => {
    const { namespace } = world;
    const stored = await storeCertificate(world, `rollout-operator.${namespace}.svc`);
    await startSelfSigned(world);
    const servername = `rollout-operator.${namespace}.svc`;
    expect(await handshake(world.webhook, { ca: stored, servername })).toBe(serialOf(stored));

    const service = (name: string) => ({ service: { name, namespace } });
    const kind = 'MutatingWebhookConfiguration';
    const foreign = configuration(world, kind, uniqueName('foreign'), service('another'));
    const ours = configuration(world, kind, namespace, service('rollout-operator'));
    await world.apply(foreign, ours);
    await eventually(async () => expect(await bundleOf(world, ours)).toBe(stored));
    await world.apply(ours);
    await eventually(async () => expect(await bundleOf(world, ours)).toBe(stored));
    expect(await bundleOf(world, foreign)).toBe('');
  }),
);

test.concurrent(
  "reissues a certificate that lacks the Service's name, and keeps the names that it had",
  withOwnZonegate(ONLY_WEBHOOK, async (world) => {
    const { namespace } = world;
    await storeCertificate(world, 'earlier.example.com');
    const clientConfig = { service: { name: 'rollout-operator', namespace } };
    const ours = configuration(world, 'ValidatingWebhookConfiguration', namespace, clientConfig);
    await world.apply(ours);
    await startSelfSigned(world);

    const ca = await bundleOf(world, ours);
    const { data } = await world.get(`secret/${SECRET}`);
    for (const servername of [`rollout-operator.${namespace}.svc`, 'earlier.example.com']) {
      expect(await handshake(world.webhook, { ca, servername })).toBe(serialOf(decoded(data.cert)));
    }
    expect(world.webhook.log()).toContain(`lacks the name rollout-operator.${namespace}.svc`);
  }),
);

test.concurrent(
  'reloads its files, keeps the last good pair and client CA, and can require a client certificate',
  withOwnZonegate(ONLY_WEBHOOK, async (world) => {
    const { webhook } = world;
    const first = world.zonegate.certificate;
    const second = await writeCertificate(servers().dataFolder, uniqueName('renewed'));
    const client = await writeCertificate(servers().dataFolder, uniqueName('client'));
    webhook.args.push(`--tls-client-ca-file=${client.certFile}`);
    await world.zonegate.start();
    const ca = first.pem + second.pem;
    const known = { ca, cert: client.pem, key: await readFile(client.keyFile) };
    const stranger = { ca, cert: second.pem, key: await readFile(second.keyFile) };
    await expect(handshake(webhook, { ca })).rejects.toThrow();
    await expect(handshake(webhook, stranger)).rejects.toThrow();

    await writeFile(first.certFile, second.pem);
    await eventually(() => expect(webhook.log()).toContain('the key does not belong'));
    expect(await handshake(webhook, known)).toBe(serialOf(first.pem));
    await writeFile(client.certFile, 'damaged');
    await eventually(() => expect(webhook.log()).toContain('Cannot use the client CA'));
    await expect(handshake(webhook, stranger)).rejects.toThrow();
    await copyFile(second.keyFile, first.keyFile);
    await eventually(async () =>
      expect(await handshake(webhook, known)).toBe(serialOf(second.pem)),
    );
  }),
);

test.concurrent(
  'turns unready on SIGTERM, goes on answering, and then exits cleanly',
  withOwnZonegate({ ...ONLY_WEBHOOK, webhookFlags: ['--shutdown-delay=8s'] }, async (world) => {
    const { webhook } = world;
    const { pem: ca } = world.zonegate.certificate;
    await world.zonegate.start();
    const exit = webhook.terminate();
    await eventually(async () =>
      expect((await fetch(`${webhook.httpUrl}/ready`)).status).toBe(503),
    );
    expect(await handshake(webhook, { ca })).toBe(serialOf(ca));
    expect(await exit).toEqual({ code: 0, signal: null });
  }),
);

test.concurrent(
  "as an observer, writes neither rollout-operator's configurations nor its Secret",
  withOwnZonegate(ONLY_WEBHOOK, async (world) => {
    const { namespace } = world;
    // The names that Grafana's chart gives.
    const stored = await storeCertificate(world, 'earlier.example.com', 'certificate');
    const secret = await world.get('secret/certificate');
    const kind = 'ValidatingWebhookConfiguration';
    const service = { name: 'mimir-rollout-operator', namespace };
    const theirs = [{ url: world.webhook.httpsUrl }, { service }].map((clientConfig) =>
      configuration(world, kind, uniqueName('theirs'), clientConfig),
    );
    const ours = configuration(world, kind, namespace, { url: world.webhook.httpsUrl });
    Object.assign(ours.metadata.labels, { 'zonegate.io/inject-ca': 'certificate' });
    await world.apply(...theirs, ours);
    // It is ready only once it has injected its CA.
    const dnsName = `--tls-dns-name=${service.name}.${namespace}.svc`;
    await startSelfSigned(world, '--observe-only', '--tls-secret=certificate', dnsName);

    for (const each of theirs) expect(await bundleOf(world, each)).toBe('');
    expect(await world.get('secret/certificate')).toEqual(secret);
    expect(await bundleOf(world, ours)).toBe(stored);
  }),
);

test.concurrent(
  'as an observer, issues a certificate of its own and replaces it when it must',
  withOwnZonegate(ONLY_WEBHOOK, async (world) => {
    await startSelfSigned(
      world,
      '--observe-only',
      '--tls-secret=own',
      '--tls-dns-name=example.com',
    );
    world.webhook.args.push('--tls-dns-name=later.example.com');
    await world.webhook.restart();
    const ca = decoded((await world.get('secret/own')).data.ca);
    await expect(
      handshake(world.webhook, { ca, servername: 'later.example.com' }),
    ).resolves.toMatch(/./);
  }),
);
