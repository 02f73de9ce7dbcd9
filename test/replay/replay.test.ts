import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { DefaultLogger, Runtime, Worker, type WorkflowBundleOption } from '@temporalio/worker';
import { PACKAGE_ROOT } from '../../sandbox/paths.ts';
import * as workflows from '../../workflows/index.ts';
import { bundleWith } from './bundle.ts';
import { loadHistories, plainTextOf } from './history-files.ts';

Runtime.install({
  logger: new DefaultLogger('ERROR', () => undefined),
  telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
  shutdownSignals: [],
});

const histories = loadHistories();

/** By history: why it does not replay. */
async function failuresOf(workflowBundle: WorkflowBundleOption): Promise<Record<string, Error>> {
  const failures: Record<string, Error> = {};
  let index = 0;
  for await (const { error } of Worker.runReplayHistories({ workflowBundle }, histories)) {
    const { name } = histories[index++];
    if (error) failures[name] = error;
  }
  expect(index).toBe(histories.length);
  return failures;
}

test('has a history of every workflow type', () => {
  const recorded = new Set(histories.map(({ type }) => type));
  expect([...recorded].sort()).toEqual(Object.keys(workflows).sort());
});

test('replays every history, so running workflows survive an upgrade to this build', async () => {
  const codePath = join(PACKAGE_ROOT, 'dist/workflow-bundle.js');
  expect(await failuresOf({ codePath })).toEqual({});
});

test('catches a change without a patch in every history', async () => {
  const failures = await failuresOf(
    await bundleWith(new URL('careless-change.mjs', import.meta.url)),
  );
  const errors = histories.map(({ name }) => [name, failures[name]?.name]);
  expect(errors).toEqual(histories.map(({ name }) => [name, 'DeterminismViolationError']));
});

test('keeps no host name and no path of the machine that recorded it', () => {
  const leaks = histories.flatMap(({ name, history }) => {
    const found = /"\d+@[^"]*|file:\/\/[^"]*|\.[cm]?[jt]s:\d+/.exec(plainTextOf(history));
    return found ? [`${name}: ${found[0]}`] : [];
  });
  expect(leaks).toEqual([]);
});
