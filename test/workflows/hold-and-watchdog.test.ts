import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { cancelled } from '@temporalio/activity';
import { Client, Connection, type WorkflowHandle } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { PACKAGE_ROOT } from '../../sandbox/paths.ts';
import { waitsQueueOf } from '../../workflows/contract/watchdog.ts';
import { Cleanup, servers, uniqueName } from '../support/servers.ts';
import { eventually } from '../support/waiting.ts';
import { specsIn } from '../watchdog/sample-specs.ts';

const taskQueue = uniqueName('signals');
const cleanup = new Cleanup();
const calls: { name: string; input: any }[] = [];
/** By namespace. A watchdog there does nothing but take signals until this resolves. */
const heldStarts = new Map<string, Promise<void>>();
let client: Client;

function standIns(activities: Record<string, (input: any) => unknown>) {
  const recording = ([name, activity]) => [
    name,
    async (input) => {
      calls.push({ name, input });
      return activity(input);
    },
  ];
  return Object.fromEntries(Object.entries(activities).map(recording));
}

function inputsOf(name: string, namespace: string): any[] {
  const made = calls.filter((call) => call.name === name && call.input.namespace === namespace);
  return made.map(({ input }) => input);
}

beforeAll(async () => {
  Runtime.install({ logger: new DefaultLogger('ERROR') });
  const address = `127.0.0.1:${servers().temporalPort}`;
  client = new Client({ connection: await Connection.connect({ address }) });
  const connection = await NativeConnection.connect({ address });
  cleanup.add(() => Promise.all([client.connection.close(), connection.close()]));
  const workflowBundle = { codePath: join(PACKAGE_ROOT, 'dist/workflow-bundle.js') };
  const activities = standIns({
    readHold: () => ({ kind: 'read' }),
    pinHold: () => ({ kind: 'done', changes: ['pinned'] }),
    releaseHold: () => ({ kind: 'done', changes: ['released'] }),
    readDutyPause: ({ namespace }) => heldStarts.get(namespace),
    saveDutyPause: () => undefined,
    restoreTargets: () => [],
    awaitVerdict: cancelled,
    awaitPlan: cancelled,
    awaitService: ({ known }) => (known ? cancelled() : 'ready'),
    awaitCrashLoop: cancelled,
  });
  for (const options of [{ taskQueue, workflowBundle }, { taskQueue: waitsQueueOf(taskQueue) }]) {
    const worker = await Worker.create({ connection, activities, ...options });
    const running = worker.run();
    cleanup.add(() => {
      worker.shutdown();
      return running;
    });
  }
});

afterAll(() => cleanup.run());

/** Each item is the list of a signal's arguments. */
const JUNK = [[], [null], ['soon'], [7], [[]], [{}], [{ reason: { a: 1 }, for: [] }]];

async function start(type: string, input: object): Promise<WorkflowHandle> {
  const options = { workflowId: uniqueName(type), taskQueue, args: [input] };
  const handle = await client.workflow.start(type, options);
  cleanup.add(() => handle.terminate().catch(() => undefined));
  return handle;
}

// Temporal waits 10 s before it repeats a workflow task that a busy machine has lost.
const ANSWER_MS = 60_000;

/** A query is answered after the signals before it, and never once a workflow task fails. */
function statusOf(handle: WorkflowHandle): Promise<any> {
  return client.withDeadline(Date.now() + ANSWER_MS, () => handle.query('status'));
}

async function expectStatus(handle: WorkflowHandle, status: Record<string, unknown>) {
  await eventually(async () => expect(await statusOf(handle)).toMatchObject(status));
}

function resultOf(handle: WorkflowHandle): Promise<unknown> {
  return client.withDeadline(Date.now() + ANSWER_MS, () => handle.result());
}

describe('a hold', () => {
  const target = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
  const order = { replicas: 5, replicasBefore: 3, untilMs: Date.now() + 3_600_000, by: 'ada' };

  async function holding() {
    const namespace = uniqueName('hold');
    const handle = await client.workflow.signalWithStart('hold', {
      workflowId: namespace,
      taskQueue,
      args: [{ namespace, target }],
      signal: 'hold',
      signalArgs: [order],
    });
    cleanup.add(() => handle.terminate().catch(() => undefined));
    await expectStatus(handle, { phase: 'holding' });
    return { handle, pinned: () => inputsOf('pinHold', namespace).map((input) => input.order) };
  }

  test('ignores a malformed order, and keeps the one that it has', async () => {
    const { handle, pinned } = await holding();
    const wrongFields = [
      { untilMs: 'tomorrow' },
      { untilMs: 1e300 },
      { replicas: -1 },
      { replicas: 1.5 },
      { replicasBefore: undefined },
      { by: { toString: 1 } },
    ];
    for (const args of [...JUNK, ...wrongFields.map((wrong) => [{ ...order, ...wrong }])]) {
      await handle.signal('hold', ...args);
      await expectStatus(handle, { phase: 'holding', terms: order });
    }
    await handle.signal('release');
    expect(await resultOf(handle)).toEqual({ kind: 'released', changes: ['released'] });
    expect(pinned()).toEqual([order]);
  });

  test('takes only the fields that it knows from a new order', async () => {
    const { handle, pinned } = await holding();
    await handle.signal('hold', { ...order, replicas: 6, until: 'never' });
    await expectStatus(handle, { phase: 'holding', terms: { replicas: 6 } });
    expect(pinned()).toEqual([order, { ...order, replicas: 6 }]);
  });

  test('is released whatever the input of the signal', async () => {
    for (const args of JUNK) {
      const { handle } = await holding();
      await handle.signal('release', ...args);
      expect(await resultOf(handle)).toMatchObject({ kind: 'released' });
    }
  });
});

const probes = [...specsIn('probes'), ...specsIn('leases')];
const restarters = specsIn('restarters');

describe.each([
  {
    type: 'watchdog',
    specs: probes,
    ending: 'The probe was retired',
    wrongFields: [
      { startDelayMs: 'soon' },
      { check: { kind: 'paths' } },
      { targets: null },
      { targets: [{}] },
      { targets: [{ ...probes[0].targets[0], up: { delayMs: 1e300, after: [] } }] },
    ],
  },
  {
    type: 'restarter',
    specs: restarters,
    ending: 'The restarter was retired',
    wrongFields: [{ windowMs: '5m' }, { windowMs: 1e300 }, { podSelectors: [''] }, { service: {} }],
  },
])('a $type', ({ type, specs, ending, wrongFields }) => {
  async function running(spec = specs[0]) {
    const input = { namespace: uniqueName('watched'), duty: spec, digest: 'first' };
    const handle = await start(type, input);
    await expectStatus(handle, { kind: type });
    const digest = async () => {
      await statusOf(handle);
      return (await handle.describe()).memo?.digest;
    };
    return { handle, input, digest };
  }

  test('ignores a malformed configuration, and one that is meant for another', async () => {
    const { handle, input, digest } = await running();
    const next = { ...input, digest: 'next' };
    const wrong = [
      { ...next, digest: {} },
      { ...next, namespace: 'other' },
      { ...next, duty: { kind: input.duty.kind } },
      { ...next, duty: { ...input.duty, name: 'other' } },
      ...wrongFields.map((fields) => ({ ...next, duty: { ...input.duty, ...fields } })),
    ];
    for (const args of [...wrong.map((it) => [it]), ...JUNK]) {
      await handle.signal('configure', ...args);
      expect([args, await digest()]).toEqual([args, 'first']);
    }
    await handle.signal('retire');
    expect(await resultOf(handle)).toBe(ending);
  });

  test("ends on `retire` although another cluster's configuration follows it", async () => {
    const namespace = uniqueName('watched');
    const input = { namespace, cluster: 'ours', duty: specs[0], digest: 'first' };
    let letStart!: () => void;
    heldStarts.set(namespace, new Promise((resolve) => (letStart = resolve)));
    const handle = await start(type, input);
    await expectStatus(handle, { kind: type });
    await handle.signal('retire');
    await handle.signal('configure', { ...input, cluster: 'theirs', digest: 'next' });
    letStart();
    expect(await resultOf(handle)).toBe(ending);
  });

  test('takes the configuration of every file format', async () => {
    for (const spec of specs) {
      const { handle, input, digest } = await running(spec);
      await handle.signal('configure', { ...input, digest: 'next' });
      expect(await digest()).toBe('next');
    }
  });

  test('pauses and resumes whatever the input of the signal', async () => {
    const { handle } = await running();
    for (const args of JUNK) {
      await handle.signal('pause', ...args);
      await expectStatus(handle, { pause: { sinceMs: expect.any(Number) } });
      await handle.signal('resume', ...args);
      expect((await statusOf(handle)).pause).toBeUndefined();
    }
  });

  test('ends on `retire` whatever the input of the signal', async () => {
    for (const args of JUNK) {
      const { handle } = await running();
      await handle.signal('retire', ...args);
      expect(await resultOf(handle)).toBe(ending);
    }
  });
});
