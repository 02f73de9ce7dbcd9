import { defaultFailureConverter } from '@temporalio/common';
import {
  ApplicationFailure,
  getExternalWorkflowHandle,
  patched,
  type SignalDefinition,
  TimeoutFailure,
} from '@temporalio/workflow';
import { type Refusal, refuse } from '../rules/verdict.ts';
import { TRANSIENT } from './contract/activities.ts';
import { payloadConverter } from './payload-converter.ts';

/** Returns false if that workflow is not running. */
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
  // Temporal gives a timeout the last attempt's failure as its cause, but the SDK drops it.
  const lastFailure = error instanceof TimeoutFailure && error.failure?.cause;
  if (lastFailure && patched('timeout-keeps-its-cause')) {
    return rootCauseOf(defaultFailureConverter.failureToError(lastFailure, payloadConverter));
  }
  return error.cause instanceof Error ? rootCauseOf(error.cause) : error;
}

export function hasFailureType(error: unknown, type: string): boolean {
  const cause = rootCauseOf(error);
  return cause instanceof ApplicationFailure && cause.type === type;
}

/** Whether an activity failed only because the worker or the API server was slow or away. */
export function isTransient(error: unknown): boolean {
  return rootCauseOf(error) instanceof TimeoutFailure || hasFailureType(error, TRANSIENT);
}

export function refuseUnreadable(what: string, error: unknown): Refusal {
  const reason = `${what} cannot be read: ${rootCauseOf(error).message}`;
  return { ...refuse('unreadable', reason), isTransient: isTransient(error) };
}
