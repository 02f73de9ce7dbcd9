import { afterEach, expect, jest, test } from '@jest/globals';
import { createLog } from '../../runtime/log.ts';
import { Temporal } from '../../temporal/connection.ts';
import { REGISTRATION_LOCK } from '../../temporal/search-attributes.ts';
import { startWorkflow } from '../../temporal/start.ts';
import { Cleanup, sharedTemporalAddress } from '../support/servers.ts';
import { ATTRIBUTES, TemporalNamespace } from '../support/temporal-namespace.ts';
import { eventually } from '../support/waiting.ts';

const cleanup = new Cleanup();
afterEach(() => cleanup.run());

/** The client of one worker or webhook. */
function clientOf({ name }: TemporalNamespace): Temporal {
  process.env.TEMPORAL_NAMESPACE = name;
  const settings = { temporalAddress: sharedTemporalAddress(), taskQueue: 'unserved' };
  const temporal = new Temporal(settings, createLog('silent'));
  cleanup.add(() => temporal.close());
  return temporal;
}

/** Starts a workflow, and returns those of our search attributes that it got. */
async function attributesOfStart(temporal: Temporal): Promise<string[]> {
  const workflowId = crypto.randomUUID();
  const start = { type: 'group', workflowId, summary: 'A test', attributes: { namespace: 'n' } };
  const { typedSearchAttributes } = await (await startWorkflow(temporal, start)).describe();
  const names = typedSearchAttributes.getAll().map(({ key }) => key.name);
  return names.filter((name) => ATTRIBUTES.includes(name));
}

/** A registration gives up after a few seconds, which a busy machine can take. */
function registerAtOnce(namespace: TemporalNamespace, clients: Temporal[]): Promise<void> {
  return eventually(async () => {
    await Promise.all(clients.map((temporal) => temporal.registerAttributes()));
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

test('registers after a process has died in the middle of it', async () => {
  const namespace = await TemporalNamespace.create(cleanup);
  const temporal = clientOf(namespace);
  const lock = await temporal.client.workflow.start('lock', {
    workflowId: REGISTRATION_LOCK,
    taskQueue: 'unserved',
    workflowExecutionTimeout: '1s',
  });
  await registerAtOnce(namespace, [temporal]);
  const abandoned = temporal.client.workflow.getHandle(lock.workflowId, lock.firstExecutionRunId);
  expect((await abandoned.describe()).status.name).toBe('TIMED_OUT');
});

// A workflow that has search attributes sets its outcome, and cannot end while that is refused.
test('starts workflows with no search attribute while one of the four has no column', async () => {
  const theirs = Array.from({ length: 7 }, (_, index) => `Theirs${index}`);
  const ours = ATTRIBUTES.filter((name) => name !== 'ZonegateOutcome');
  const namespace = await TemporalNamespace.create(cleanup, [...ours, ...theirs]);
  const temporal = clientOf(namespace);
  await eventually(async () => {
    await temporal.registerAttributes();
    expect(await attributesOfStart(temporal)).toEqual([]);
  });

  // Zonegate tries again after five minutes.
  const now = Date.now;
  const clock = jest.spyOn(Date, 'now').mockImplementation(() => now() + 6 * 60_000);
  cleanup.add(() => clock.mockRestore());
  expect(await attributesOfStart(temporal)).toEqual([]);
  await temporal.registerAttributes();

  await namespace.remove('Theirs0');
  clock.mockImplementation(() => now() + 12 * 60_000);
  await eventually(async () => {
    expect(await attributesOfStart(temporal)).toEqual(['ZonegateNamespace']);
  });
  expect(await namespace.aliases()).toContain('ZonegateOutcome');
});
