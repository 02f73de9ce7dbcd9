import assert from 'node:assert/strict';
import { join } from 'node:path';
import type { Client } from '@temporalio/client';
import { DefaultLogger, Runtime, Worker, type WorkflowBundleOption } from '@temporalio/worker';
import { PACKAGE_ROOT } from '../../sandbox/paths.ts';

Runtime.install({
  logger: new DefaultLogger('ERROR', () => undefined),
  telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
  shutdownSignals: [],
});

/** By history: why it does not replay. */
export async function failuresOf(
  histories: { name: string; workflowId: string; history: unknown }[],
  workflowBundle: WorkflowBundleOption,
): Promise<Record<string, Error>> {
  const failures: Record<string, Error> = {};
  let index = 0;
  for await (const { error } of Worker.runReplayHistories({ workflowBundle }, histories)) {
    const { name } = histories[index++];
    if (error) failures[name] = error;
  }
  assert.equal(index, histories.length);
  return failures;
}

/** Replays with this build what a Temporal holds, and says of each history that fails why. */
export async function replayAll(client: Client, query?: string) {
  const histories = [];
  for await (const { workflowId, history } of client.workflow.list({ query }).intoHistories()) {
    histories.push({ name: `${workflowId} (${histories.length})`, workflowId, history });
  }
  const codePath = join(PACKAGE_ROOT, 'dist/workflow-bundle.js');
  const failures = await failuresOf(histories, { codePath });
  return {
    workflowIds: histories.map(({ workflowId }) => workflowId),
    failures: Object.entries(failures).map(([name, { message }]) => `${name}: ${message}`),
    failed: histories.filter(({ name }) => name in failures),
  };
}
