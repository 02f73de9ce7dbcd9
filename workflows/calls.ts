import { getExternalWorkflowHandle, type SignalDefinition } from '@temporalio/workflow';

/** False where that workflow is not running. */
export async function trySignal<Args extends unknown[]>(
  workflowId: string,
  signal: SignalDefinition<Args>,
  ...args: Args
): Promise<boolean> {
  try {
    await getExternalWorkflowHandle(workflowId).signal(signal, ...args);
    return true;
  } catch {
    return false;
  }
}

/** The failure behind Temporal's "Activity task failed" and "timed out" wrappers. */
export function rootCauseOf(error: unknown): Error {
  if (!(error instanceof Error)) return new Error(String(error));
  return error.cause instanceof Error ? rootCauseOf(error.cause) : error;
}
