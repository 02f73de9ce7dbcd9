import { afterEach, expect, test } from '@jest/globals';
import { createLog } from '../../runtime/log.ts';
import { scratchFolder } from '../../sandbox/leftovers.ts';
import { TEMPORAL_NAMESPACE, TemporalServer } from '../../sandbox/temporal.ts';
import { Temporal } from '../../temporal/connection.ts';
import { REGISTER_TIMEOUT_MS, REGISTRATION_LOCK } from '../../temporal/register-attributes.ts';
import { startWorkflow } from '../../temporal/start.ts';
import { Cleanup, servers, sharedTemporalAddress } from '../support/servers.ts';
import { ATTRIBUTES, TemporalNamespace } from '../support/temporal-namespace.ts';
import { eventually } from '../support/waiting.ts';

const ALL_BUT_OUTCOME = ATTRIBUTES.filter((name) => name !== 'ZonegateOutcome');
const THEIRS = Array.from({ length: 7 }, (_, index) => `Theirs${index}`);
const FULL_WITHOUT_OUTCOME = [...ALL_BUT_OUTCOME, ...THEIRS];

const cleanup = new Cleanup();
afterEach(() => cleanup.run());

/** The client of one worker or webhook. */
function clientOf(namespace: { name: string }, temporalAddress = sharedTemporalAddress()) {
  process.env.TEMPORAL_NAMESPACE = namespace.name;
  const temporal = new Temporal({ temporalAddress, taskQueue: 'unserved' }, createLog('silent'));
  cleanup.add(() => temporal.close());
  return temporal;
}

/** Starts a workflow, and returns those of our search attributes that it got. */
async function attributesOfStart(temporal: Temporal, deadlineMs?: number): Promise<string[]> {
  const workflowId = crypto.randomUUID();
  const start = { type: 'group', workflowId, summary: 'A test', attributes: { namespace: 'n' } };
  const handle = await startWorkflow(temporal, { ...start, deadlineMs });
  const { typedSearchAttributes } = await handle.describe();
  const names = typedSearchAttributes.getAll().map(({ key }) => key.name);
  return names.filter((name) => ATTRIBUTES.includes(name));
}

function skipMinutes(minutes: number): void {
  const { now } = Date;
  Date.now = () => now() + minutes * 60_000;
  cleanup.add(() => (Date.now = now));
}

function holdLock({ client }: Temporal, workflowExecutionTimeout: number) {
  const names = { workflowId: REGISTRATION_LOCK, taskQueue: REGISTRATION_LOCK };
  return client.workflow.start(REGISTRATION_LOCK, { ...names, workflowExecutionTimeout });
}

/** A registration gives up after a few seconds, which a busy machine can take. */
function registerAtOnce(namespace: TemporalNamespace, clients: Temporal[]): Promise<void> {
  return eventually(async () => {
    await Promise.all(clients.map((temporal) => temporal.searchAttributes.register()));
    expect(await namespace.aliases()).toEqual(expect.arrayContaining(ATTRIBUTES));
  });
}

test.each([1, 2, 3])('processes that start together register each name once (%i)', async () => {
  const namespace = await TemporalNamespace.create(cleanup);
  const clients = Array.from({ length: 6 }, () => clientOf(namespace));
  await Promise.all(clients.map((temporal) => temporal.client.connection.ensureConnected()));
  await registerAtOnce(namespace, clients);
  expect(await namespace.aliases()).toEqual(ATTRIBUTES);
});

test('registers only the names that are missing', async () => {
  const namespace = await TemporalNamespace.create(cleanup, ['Theirs', 'ZonegateGroup']);
  await registerAtOnce(namespace, [clientOf(namespace)]);
  expect(await namespace.aliases()).toEqual(['Theirs', ...ATTRIBUTES]);
});

test('the first workflow gets its attributes after a process has died with the lock', async () => {
  const temporal = clientOf(await TemporalNamespace.create(cleanup));
  const lock = await holdLock(temporal, REGISTER_TIMEOUT_MS + 1000);
  expect(await attributesOfStart(temporal)).toEqual(['ZonegateNamespace']);
  const abandoned = temporal.client.workflow.getHandle(lock.workflowId, lock.firstExecutionRunId);
  expect((await abandoned.describe()).status.name).toBe('TIMED_OUT');
});

test('a start that cannot wait for the attributes goes without, and a later one gets them', async () => {
  const temporal = clientOf(await TemporalNamespace.create(cleanup));
  const lock = await holdLock(temporal, 60_000);
  expect(await attributesOfStart(temporal, Date.now() + 16_000)).toEqual([]);
  await lock.terminate();
  expect(await attributesOfStart(temporal)).toEqual(['ZonegateNamespace']);
});

test('the first workflow gets its attributes from a server that caches their names', async () => {
  const { path, remove } = scratchFolder('temporal-', servers().dataFolder);
  cleanup.add(remove);
  const server = await TemporalServer.create({ dataFolder: path, logFolder: path });
  // Only the dev server reads the names afresh for each request.
  server.args.push('--dynamic-config-value=system.forceSearchAttributesCacheRefreshOnRead=false');
  cleanup.add(() => server.kill());
  await server.start();
  const temporal = clientOf({ name: TEMPORAL_NAMESPACE }, server.address);
  expect(await attributesOfStart(temporal)).toEqual(['ZonegateNamespace']);

  // So does the first after the server has lost its data.
  await server.wipe();
  await server.start();
  skipMinutes(1);
  expect(await attributesOfStart(temporal)).toEqual(['ZonegateNamespace']);
});

// A workflow that has search attributes sets its outcome, and cannot end while that is refused.
test("a command's only start registers the outcome, although it does not name it", async () => {
  const namespace = await TemporalNamespace.create(cleanup, ALL_BUT_OUTCOME);
  await eventually(async () => {
    await attributesOfStart(clientOf(namespace));
    expect(await namespace.aliases()).toContain('ZonegateOutcome');
  });
});

test('a later start registers the outcome if the first could not', async () => {
  const namespace = await TemporalNamespace.create(cleanup, ALL_BUT_OUTCOME);
  const temporal = clientOf(namespace);
  const lock = await holdLock(temporal, 60_000);
  await attributesOfStart(temporal);
  await lock.terminate();
  await eventually(async () => {
    await attributesOfStart(temporal);
    expect(await namespace.aliases()).toContain('ZonegateOutcome');
  });
});

test('asks only once for attributes that it may not list, and uses them', async () => {
  const temporal = clientOf(await TemporalNamespace.create(cleanup, ATTRIBUTES));
  let listings = 0;
  // The dev server has no authorizer.
  temporal.client.connection.operatorService.listSearchAttributes = async () => {
    listings++;
    throw Object.assign(new Error('denied'), { code: 7, details: 'denied', metadata: {} });
  };
  expect(await attributesOfStart(temporal)).toEqual(['ZonegateNamespace']);
  expect(await attributesOfStart(temporal)).toEqual(['ZonegateNamespace']);
  expect(listings).toBe(1);
});

test("a command's only start has no search attribute while the outcome has no column", async () => {
  const namespace = await TemporalNamespace.create(cleanup, FULL_WITHOUT_OUTCOME);
  await eventually(async () => expect(await attributesOfStart(clientOf(namespace))).toEqual([]));
});

test('starts workflows with no search attribute while one of the four has no column', async () => {
  const namespace = await TemporalNamespace.create(cleanup, FULL_WITHOUT_OUTCOME);
  const temporal = clientOf(namespace);
  await eventually(async () => {
    await temporal.searchAttributes.register();
    expect(await attributesOfStart(temporal)).toEqual([]);
  });

  // Zonegate tries again after five minutes.
  skipMinutes(6);
  expect(await attributesOfStart(temporal)).toEqual([]);
  await temporal.searchAttributes.register();

  await namespace.remove('Theirs0');
  skipMinutes(6);
  await eventually(async () => {
    expect(await attributesOfStart(temporal)).toEqual(['ZonegateNamespace']);
  });
  expect(await namespace.aliases()).toContain('ZonegateOutcome');
});
