import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { connect, type TLSSocket } from 'node:tls';
import { expect, test } from '@jest/globals';
import { asyncLocalStorage as activityContext } from '@temporalio/activity';
import { guarded } from '../../activities/index.ts';
import { KubeClient } from '../../kube/client.ts';
import { KubeConfig } from '../../kube/kube-config.ts';
import { refuse } from '../../rules/verdict.ts';
import { Batcher } from '../../runtime/batcher.ts';
import { TransientError } from '../../runtime/errors.ts';
import { sleep } from '../../runtime/wait.ts';
import { writeCertificate } from '../../sandbox/certificate.ts';
import { LOOPBACK } from '../../sandbox/ports.ts';
import { refuseFailedCall } from '../../temporal/failures.ts';
import { measureAcceptDelays } from '../../webhook/accept-delays.ts';
import { refuseUnreadable } from '../../webhook/admission-review.ts';
import { GroupGate } from '../../webhook/gate.ts';
import { RetryAfter } from '../../webhook/retry-after.ts';
import { TRANSIENT } from '../../workflows/contract/activities.ts';
import { budget, eviction, shrink, situation } from '../rules/builders.ts';

test('does not send a queued read whose caller has run out of time', async () => {
  const paths: unknown[] = [];
  const server = createServer(({ url }, response) => {
    paths.push(url);
    setTimeout(() => response.end('{}'), 100);
  }).listen(0, LOOPBACK);
  await once(server, 'listening');
  const config = new KubeConfig();
  const url = `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`;
  config.loadFromClusterAndUser({ name: 'slow', server: url, skipTLSVerify: true }, { name: 'me' });
  const kube = new KubeClient(config);
  try {
    const earlier = Array.from({ length: 16 }, () => kube.get('/earlier'));
    const late = kube.get('/late', { sendByMs: Date.now() + 50 });
    const patient = kube.get('/patient', { sendByMs: Date.now() + 600_000 });
    // It is `overloaded` that spreads the callers' retries.
    const refusal = await late.catch((error) => refuseUnreadable('it', error));
    expect(refusal).toMatchObject({ cause: 'overloaded' });
    await Promise.all([...earlier, patient]);
    expect(new Set(paths)).toEqual(new Set(['/earlier', '/patient']));
  } finally {
    kube.close();
    server.close();
  }
});

test("counts a burst of connections' time until their first request, once for each", async () => {
  const folder = mkdtempSync(join(tmpdir(), 'zonegate-accept-'));
  const { certFile, keyFile } = await writeCertificate(folder, 'webhook');
  const server = createHttpsServer({ cert: readFileSync(certFile), key: readFileSync(keyFile) });
  rmSync(folder, { recursive: true });
  const waits = new Map<TLSSocket, number>();
  let firstAtMs = 0;
  server.on('secureConnection', (socket) => waits.set(socket, Date.now() - firstAtMs));
  const takeDelayMs = measureAcceptDelays(server);
  server.on('connection', () => {
    firstAtMs ||= Date.now();
    // A busy event loop.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  const { port } = server.address() as AddressInfo;
  const options = { host: LOOPBACK, port, rejectUnauthorized: false };
  const clients = Array.from({ length: 20 }, () => connect(options).on('error', () => undefined));
  try {
    while (waits.size < clients.length) await sleep(10);
    const handshakesEndedAtMs = Date.now();
    await sleep(300);
    const sinceHandshakesMs = Math.min(Date.now() - handshakesEndedAtMs, 2000);
    for (const [socket, waitMs] of waits) {
      expect(takeDelayMs(socket)).toBeGreaterThanOrEqual(waitMs + sinceHandshakesMs);
      expect(takeDelayMs(socket)).toBe(0);
    }
  } finally {
    for (const client of clients) client.destroy();
    server.close();
  }
});

test('asks a caller to try again where the API server held up a call to Temporal', async () => {
  const groups = { ask: () => Promise.reject(new TransientError('the API server is away')) };
  const gate = new GroupGate({ groups, temporal: { target: {} } } as any, {} as any);
  const deadlineMs = Date.now() + 60_000;
  const question = { request: { ...shrink('a'), deadlineMs }, dryRun: false };
  const caller = { deadlineMs, hasLeft: () => false };
  const verdict = await gate.ask(situation().snapshot.group, question, caller);
  expect(verdict).toMatchObject({ cause: 'unreadable', isTransient: true });
});

/** A gate whose groups grant every shrink, and whose downscales answer when the test says so. */
class WaitingDownscales {
  /** The groups whose downscales a caller is waiting on, each with the way to answer it. */
  readonly waiting = new Map<string, (admission: object) => void>();
  readonly queried: string[] = [];
  private readonly gate: GroupGate;

  constructor() {
    const groups = {
      ask: ({ name }: any) => Promise.resolve([{ kind: 'downscaling', workflowId: name }]),
      ledger: ({ name }: any) => Promise.resolve(void this.queried.push(name)),
    };
    const getHandle = (name: string) => ({
      executeUpdate: () => new Promise((resolve) => this.waiting.set(name, resolve)),
    });
    const before = (_: number, send: () => unknown) => send();
    const temporal = { before, client: { workflow: { getHandle } } };
    this.gate = new GroupGate({ groups, temporal } as any, {} as any);
  }

  ask(name: string, patienceMs = 600_000) {
    const deadlineMs = Date.now() + patienceMs;
    const workload = { ...shrink('a').workload, uid: name };
    const question = { request: { ...shrink('a'), workload, deadlineMs }, dryRun: false };
    const caller = { deadlineMs, hasLeft: () => false };
    return this.gate.ask({ namespace: 'mimir', name }, question, caller);
  }

  async answer(name: string, admission: object = { kind: 'admitted' }) {
    await setImmediate();
    this.waiting.get(name)!(admission);
    this.waiting.delete(name);
    await setImmediate();
  }

  async fillEveryTurn() {
    for (let index = 0; index < 16; index++) void this.ask(`busy-${index}`);
    await setImmediate();
  }

  async admitAll() {
    while (this.waiting.size > 0) await this.answer([...this.waiting.keys()][0]);
  }
}

test('works for 16 groups at a time, and next for the caller with the most time left', async () => {
  const downscales = new WaitingDownscales();
  await downscales.fillEveryTurn();
  const answers = [downscales.ask('early', 500_000), downscales.ask('late', 600_000)];
  expect(await downscales.ask('hurried', 200)).toMatchObject({ cause: 'overloaded' });
  expect(downscales.waiting.size).toBe(16);

  await downscales.answer('busy-0');
  expect([...downscales.waiting.keys()].slice(15)).toEqual(['late']);
  await downscales.admitAll();
  expect(await Promise.all(answers)).toMatchObject([{ kind: 'admitted' }, { kind: 'admitted' }]);
});

test('keeps the retry of an unfinished shrink within the limit, and ahead of new ones', async () => {
  const downscales = new WaitingDownscales();
  void downscales.ask('retried');
  await downscales.answer('retried', refuse('busy', 'it took too long'));
  await downscales.fillEveryTurn();
  // Only `overloaded` would send it to the end of the line, while its downscale runs out.
  expect(await downscales.ask('retried', 200)).toMatchObject({ cause: 'busy' });
  expect(downscales.queried).toEqual([]);

  void downscales.ask('retried', 500_000);
  void downscales.ask('new', 600_000);
  await downscales.answer('busy-0');
  expect([...downscales.waiting.keys()].slice(15)).toEqual(['retried']);
  await downscales.admitAll();
});

test('lets no caller whose pods are slow to prepare keep a turn', async () => {
  const downscales = new WaitingDownscales();
  const first = downscales.ask('slow');
  await downscales.answer('slow', refuse('preparing', 'its pod must be prepared first'));
  expect(await first).toMatchObject({ cause: 'preparing' });
  void downscales.ask('slow');
  await downscales.fillEveryTurn();
  expect(downscales.waiting.size).toBe(17);
  await downscales.admitAll();
});

test('asks the group once for the evictions that arrive during one preview', async () => {
  const { snapshot, ledger } = situation({ budgets: [budget({ maxUnavailable: { pods: 2 } })] });
  const asked: string[][] = [];
  const groups = {
    ledger: () => Promise.resolve({ restored: true, ledger }),
    ask: (_: unknown, requests: { pod: string }[]) => {
      asked.push(requests.map(({ pod }) => pod));
      return Promise.resolve(requests.map(() => ({ kind: 'granted' })));
    },
  };
  const reader = { group: () => Promise.resolve(snapshot) };
  const gate = new GroupGate({ groups } as any, reader as any);
  const deadlineMs = Date.now() + 60_000;
  const evict = (pod: string) => {
    const question = { request: { ...eviction(pod), deadlineMs }, dryRun: false };
    return gate.ask(snapshot.group, question, { deadlineMs, hasLeft: () => false });
  };

  const verdicts = await Promise.all([evict('a-0'), evict('a-1'), evict('a-2'), evict('b-0')]);
  expect(verdicts.map(({ kind }) => kind)).toEqual(['granted', 'granted', 'refused', 'refused']);
  expect(asked).toEqual([['a-0', 'a-1']]);
});

test.each([
  { callers: 3, pacing: 'paced', next: [['late', 'later']] },
  { callers: 2, pacing: 'paced', next: [['late'], ['later']] },
  { callers: 3, pacing: undefined, next: [['late'], ['later']] },
])('after a call that $callers shared, with pacing $pacing, makes the calls $next', async (row) => {
  const batcher = new Batcher<void, string>(row.pacing as any);
  const calls: string[][] = [];
  const ask = (item: string) =>
    batcher.call('pods', (items) => sleep(20).then(() => void calls.push(items)), [item]);
  await Promise.all(Array.from({ length: 1 + row.callers }, () => ask('early')));
  await setImmediate();
  await Promise.all([ask('late'), ask('later')]);
  expect(calls.slice(2)).toEqual(row.next);
});

test('has the callers of a burst come back eight in a second, and within a minute', () => {
  const retryAfter = new RetryAfter();
  const seconds = Array.from({ length: 1000 }, () => retryAfter.nextSeconds(1e6));
  expect(seconds[0]).toBe(1);
  expect(seconds.filter((wait) => wait === 20)).toHaveLength(8);
  expect(seconds.at(-1)).toBe(60);
  expect(retryAfter.nextSeconds(1e6 + 60_000)).toBe(1);
});

test('marks the failure of an activity that Temporal did not answer as transient', async () => {
  const cause = Object.assign(new Error('4 DEADLINE_EXCEEDED'), {
    code: 4,
    details: '',
    metadata: {},
  });
  const describe = () => Promise.reject(new Error('Failed to describe workflow', { cause }));
  const running = activityContext.run({ info: {} } as any, () =>
    guarded({} as any, { describe }).describe({} as never),
  );
  await expect(running).rejects.toMatchObject({ type: TRANSIENT });
});

test.each([
  new Error("Workflow Update is rejected because it wasn't processed by worker."),
  Object.assign(new Error('Unable to query workflow due to Workflow Task in failed state.'), {
    code: 9,
    details: '',
    metadata: {},
  }),
])('asks a caller to try again where a worker was late: %s', (cause) => {
  const temporal = { target: { address: 'temporal:7233' }, unreachableAtMs: 0 };
  const refusal = refuseFailedCall(temporal as any, new Error('Workflow Update failed', { cause }));
  expect(refusal).toMatchObject({ cause: 'temporal', isTransient: true });
});
