import { expect } from '@jest/globals';
import { DefaultLogger, Runtime, Worker, type WorkflowBundleOption } from '@temporalio/worker';
import type { loadHistories } from './history-files.ts';

Runtime.install({
  logger: new DefaultLogger('ERROR', () => undefined),
  telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
  shutdownSignals: [],
});

/** By history: why it does not replay. */
export async function failuresOf(
  histories: ReturnType<typeof loadHistories>,
  workflowBundle: WorkflowBundleOption,
): Promise<Record<string, Error>> {
  const failures: Record<string, Error> = {};
  let index = 0;
  for await (const { error } of Worker.runReplayHistories({ workflowBundle }, histories)) {
    const { name } = histories[index++];
    if (error) failures[name] = error;
  }
  expect(index).toBe(histories.length);
  return failures;
}
