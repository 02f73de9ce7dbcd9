import type { WorkflowHandle } from '@temporalio/client';
import { expect } from '@jest/globals';
import { eventually } from './waiting.ts';

/** A signal that no workflow handles. Its input only makes a history large. */
export const PADDING_SIGNAL = 'padding';

const SUGGESTED_AT_BYTES = 4 * 1024 * 1024;

/** Makes Temporal suggest continuing as new, to each workflow task that starts afterwards. */
export async function padHistory(workflow: WorkflowHandle): Promise<void> {
  const { runId } = await workflow.describe();
  for (let sent = 0; sent < 3; sent++) await workflow.signal(PADDING_SIGNAL, 'x'.repeat(1_500_000));
  // Signals that arrive during a task are buffered, and count only once they have been stored.
  await eventually(async () => {
    const run = await workflow.describe();
    if (run.runId === runId) expect(run.historySize).toBeGreaterThan(SUGGESTED_AT_BYTES);
  });
}
