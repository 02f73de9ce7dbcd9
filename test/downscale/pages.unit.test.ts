import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, test } from '@jest/globals';
import { withApplication } from '../../activities/application.ts';
import { sumOf } from '../../activities/failure-counters.ts';
import { fetchJson } from '../../activities/fetch-json.ts';
import { valid } from '../../rules/parsed.ts';
import { NOW_MS, situation } from '../rules/builders.ts';
import { stall } from '../support/stall.ts';

async function readRing(url: string): Promise<unknown> {
  const { snapshot } = situation({
    all: { replicas: 1 },
    c: { settings: { ringUrl: valid(url) } },
  });
  return (await withApplication(snapshot, {}, NOW_MS)).application?.ring;
}

/** What the group learns from a ring page that answers in this way, and the paths it asked for. */
async function askRing(answer: RequestListener, read = readRing) {
  const asked: string[] = [];
  const server = createServer((request, response) => {
    asked.push(`${request.url} ${request.headers.accept}`);
    answer(request, response);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  try {
    const url = `http://user:secret@127.0.0.1:${(server.address() as AddressInfo).port}/ring?a=b`;
    return { ring: await read(url), asked };
  } finally {
    server.close().closeAllConnections();
  }
}

const json =
  (body: unknown): RequestListener =>
  (_, response) =>
    response.end(JSON.stringify(body));

test("reads Cortex's and dskit's ring pages, and an empty one", async () => {
  const shards = [
    { id: 'a-0', state: 'ACTIVE', zone: 'x', tokens: [1, 2] },
    { id: 'b-0', state: 'Unhealthy', zone: 'y' },
    { id: 'c-0', state: 'UNHEALTHY', readonly: false },
    { id: 'old\u001b[2J', state: 'LEAVING', zone: 'x' },
  ];
  expect(await askRing(json({ shards }))).toEqual({
    asked: ['/ring?a=b application/json'],
    ring: valid({
      inactive: { 'uid-b-0': 'UNHEALTHY in the ring', 'uid-c-0': 'UNHEALTHY in the ring' },
      podless: [{ name: 'old\\u001b[2J', zone: 'a' }],
    }),
  });
  const { ring } = await askRing(json({ shards: null }));
  expect(ring).toMatchObject({ value: { inactive: { 'uid-a-0': 'not in the ring' } } });
});

test.each<[string, RequestListener, RegExp]>([
  ['is HTML', (_, response) => response.end('<html>'), /answered 200 without JSON/],
  ['is other JSON', json({ status: 'ok' }), /no list of shards/],
  ['is an error', (_, response) => response.writeHead(503).end('{"shards":[]}'), /answered 503/],
  ['redirects', (_, response) => response.writeHead(302, { location: '/b' }).end(), /redirect/],
  ['never ends', stall, /timeout/],
])('takes a ring page that %s for no answer, and says why', async (_, answer, reason) => {
  const { ring, asked } = await askRing(answer);
  expect(ring).toEqual({ ok: false, error: expect.stringMatching(reason) });
  expect(JSON.stringify(ring)).not.toContain('secret');
  expect(asked).toHaveLength(1);
});

test('stops reading a page at its size limit', async () => {
  const read = (url: string) => fetchJson({ url: new URL(url), timeoutMs: 60_000, largestMiB: 1 });
  const endless: RequestListener = (_, response) => response.write(Buffer.alloc(2 << 20, ' '));
  await expect(askRing(endless, read)).rejects.toThrow('over 1 MiB');
  await expect(askRing(json(Array(310_000).fill({})), read)).rejects.toThrow('objects');
});

test.each<[string, number | undefined]>([
  ['fails_total 3', 3],
  [
    '# TYPE fails_total counter\r\nfails_total{user="a"} 1\r\nfails_total{user="b"} 2e0 17000\r\n',
    3,
  ],
  ['fails_total{path="} 9 {"} 4', 4],
  ['fails_total_created 5\nother_fails_total 6\n# HELP fails_total 7', undefined],
  ['fails_total many', NaN],
])('sums the counter in the metrics page %j', (page, sum) => {
  expect(sumOf(page, 'fails_total')).toBe(sum);
});
