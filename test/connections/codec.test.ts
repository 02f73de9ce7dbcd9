import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import { defaultPayloadConverter } from '@temporalio/common';
import { runCommand, sealedEnvironment } from '../../sandbox/command.ts';
import { ZONEGATE_MAIN } from '../../sandbox/paths.ts';
import { listen, LOOPBACK, reservePort } from '../../sandbox/ports.ts';
import { RemoteCodec } from '../../temporal/codec.ts';
import { failureConverter } from '../../temporal/failure-converter.ts';
import { QUERY_AHEAD_OF_TASK } from '../../workflows/contract/messages.ts';
import { valueOf } from '../monitoring/scrape.ts';
import { A, B, C, expectOutcomes, groupHandle, scaleOnce, scaleTo } from '../support/gate.ts';
import { eventually, threeZones, withOwnZonegate, type World } from '../support/index.ts';
import { stall } from '../support/stall.ts';

const AUTH = 'Bearer codec-token';
const ENCRYPTED = btoa('binary/encrypted');
const KEY = randomBytes(32);

function encode(payload: object) {
  const iv = randomBytes(16);
  const sealed = createCipheriv('aes-256-ctr', KEY, iv).update(JSON.stringify(payload));
  const data = Buffer.concat([iv, sealed]).toString('base64');
  return { metadata: { encoding: ENCRYPTED }, data };
}

function decode(payload: any) {
  if (payload.metadata?.encoding !== ENCRYPTED) return payload;
  const data = Buffer.from(payload.data, 'base64');
  const cipher = createDecipheriv('aes-256-ctr', KEY, data.subarray(0, 16));
  return JSON.parse(cipher.update(data.subarray(16)).toString());
}

async function startCodecServer(world: World) {
  const port = await reservePort();
  const codec = { endpoint: `http://${LOOPBACK}:${port}/{namespace}`, isDown: false };
  const server = createServer(async (request, response) => {
    const { payloads }: any = await json(request);
    const { authorization, 'x-namespace': namespace } = request.headers;
    const convert = { '/default/encode': encode, '/default/decode': decode }[request.url!];
    if (codec.isDown) response.writeHead(503).end();
    else if (authorization !== AUTH || namespace !== 'default') response.writeHead(401).end();
    else response.end(JSON.stringify({ payloads: payloads.map(convert) }));
  });
  await listen(server, port);
  world.cleanup.add(() => server.close());
  return codec;
}

/** The events that Temporal stores for the namespace, as JSON without their search attributes. */
async function storedSince({ client, namespace }: World, sinceMs: number): Promise<string> {
  const events = [];
  const query = `ZonegateNamespace = '${namespace}'`;
  const listed = await client.workflowService.listWorkflowExecutions({
    namespace: 'default',
    query,
  });
  for (const { execution } of listed.executions) {
    const handle = client.workflow.getHandle(execution!.workflowId!, execution!.runId!);
    events.push(...(await handle.fetchHistory()).events!);
  }
  const recent = events.filter(({ eventTime }) => Number(eventTime!.seconds) * 1000 >= sinceMs);
  return JSON.stringify(recent, (key, value) => (key === 'indexedFields' ? undefined : value));
}

function codecGauge({ worker }: any) {
  return valueOf(worker, 'zonegate_codec_reachable');
}

test('a probe of a stalled codec server ends, so that it holds up no scrape', async () => {
  const port = await reservePort();
  const server = createServer(stall);
  await listen(server, port);
  const probe = new RemoteCodec(`http://${LOOPBACK}:${port}`, 'default').probe();
  await expect(probe.finally(() => server.close())).rejects.toThrow(/cannot encode: .*timeout/);
});

test('a query that overtook a task stays recognisable, so that it is sent again', () => {
  const error = new Error(QUERY_AHEAD_OF_TASK);
  expect(failureConverter.errorToFailure(error, defaultPayloadConverter).message).toBe(
    error.message,
  );
});

test(
  'with a codec, Temporal stores no payload or failure in the clear, and commands read them all',
  withOwnZonegate({ combined: true, env: { TEMPORAL_CODEC_AUTH: AUTH } }, async (world) => {
    const codec = await startCodecServer(world);
    const env = { TEMPORAL_CODEC_ENDPOINT: codec.endpoint, TEMPORAL_CODEC_AUTH: AUTH };
    const cli = async (command: string, overrides = {}) => {
      const args = [ZONEGATE_MAIN, command, ...world.zonegate.connectionFlags];
      const options = { env: sealedEnvironment({ ...env, ...overrides }) };
      const { stdout, stderr } = await runCommand(process.execPath, args, options);
      return stdout + stderr;
    };
    const shrink = async (name: string, replicas: number) => {
      await eventually(async () =>
        expect(await scaleTo(world, name, replicas)).toMatchObject({ status: 200 }),
      );
      await world.settled();
    };
    await world.deploy(threeZones({ replicas: 3 }));
    await shrink(A, 2);

    await expectOutcomes(world, 'downscale', ['done']);
    expect(await codecGauge(world)).toBeUndefined();
    await world.worker.kill();
    const turnedOnAtMs = Date.now();
    world.worker.args.push(`--codec-endpoint=${codec.endpoint}`);
    await world.worker.start();
    const mend = world.kubelet.answer(`${B}-2`, { method: 'POST', status: 500, body: 'disk full' });
    await eventually(async () =>
      expect((await scaleOnce(world, B, 2)).message).toContain('disk full'),
    );
    mend();
    // The downscale outlasts an outage of the codec server, and growth does not need it.
    await eventually(async () => expect(await codecGauge(world)).toBe(1));
    codec.isDown = true;
    expect((await scaleOnce(world, A, 1)).message).toMatch(/codec server .* answered 503/);
    expect(await scaleTo(world, C, 4)).toMatchObject({ status: 200 });
    await eventually(() =>
      expect(world.worker.log()).toMatch(/(activityType|runId).*codec server/),
    );
    expect(await codecGauge(world)).toBe(0);
    codec.isDown = false;
    await shrink(B, 2);
    const refuse = world.kubelet.answer(`${B}-1`, { method: 'POST', status: 404, body: 'no path' });
    await eventually(async () => expect((await scaleTo(world, B, 1)).message).toContain('no path'));
    refuse();

    const [status, history, uncoded, refused] = await Promise.all([
      cli('status'),
      cli('history'),
      cli('status', { TEMPORAL_CODEC_ENDPOINT: '' }),
      cli('check', { TEMPORAL_CODEC_AUTH: 'Bearer other' }),
    ]);
    expect(status).toMatch(/ingester-zone-b +2/);
    expect(history).toMatch(/ingester-zone-b.* done[^]*ingester-zone-a.* done/);
    expect(uncoded).toMatch(/binary\/encrypted.*--codec-endpoint/);
    expect(refused).toMatch(/^error .*codec server .* answered 401/m);

    const stored = await storedSince(world, turnedOnAtMs);
    const payloads = [...stored.matchAll(/"encoding":"([^"]+)"}(?:,"data":"([^"]*)")?/g)];
    expect(payloads).toHaveLength(stored.split('"encoding"').length - 1);
    const plain = payloads.filter(([, name]) => name !== ENCRYPTED).map(([, , data]) => atob(data));
    expect(payloads.length).toBeGreaterThan(plain.length);
    // The SDK's core writes these itself, to mark a local activity or a patch.
    expect(plain.filter((text) => !/^{"seq":\d|^{"id":.*"deprecated"/.test(text))).toEqual([]);
    expect(stored).toContain('Encoded failure');
    expect(stored).not.toMatch(/disk full|no path/);
    // This failure comes from inside a workflow, which has a converter of its own.
    await expect(groupHandle(world).query('unknown')).rejects.toThrow('Encoded failure');
  }),
);
