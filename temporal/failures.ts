import { isGrpcServiceError } from '@temporalio/client';
import { messageOf } from '../rules/text.ts';
import { SECOND_MS } from '../rules/time.ts';
import { type Refusal, refuse } from '../rules/verdict.ts';
import type { Temporal } from './connection.ts';

// CANCELLED, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED and UNAVAILABLE.
const GRPC_SLOW_OR_AWAY: number[] = [1, 4, 8, 14];
// What the server says to an update, and to a query, whose workflow task a worker finished too late.
const WORKER_WAS_LATE = /wasn't processed by worker|Workflow Task in failed state/;
// The client retries at least this often.
const RECENT_MS = 6 * SECOND_MS;

function noVerdict({ target }: Temporal, cause: string): Refusal {
  const check = 'check that Temporal and a Zonegate worker are running';
  return refuse('temporal', `Temporal at ${target.address} gave no verdict (${cause}); ${check}`);
}

/** A Temporal that can be reached may only be slow, so the caller is told to try again. */
export function refuseUnanswered(temporal: Temporal): Refusal {
  if (Date.now() - temporal.unreachableAtMs < RECENT_MS) {
    return noVerdict(temporal, 'it cannot be reached');
  }
  return { ...noVerdict(temporal, 'it did not answer in time'), isTransient: true };
}

function rootOf(error: unknown): unknown {
  return error instanceof Error && error.cause instanceof Error ? rootOf(error.cause) : error;
}

export function isUnanswered(error: unknown): boolean {
  const root = rootOf(error);
  if (WORKER_WAS_LATE.test(messageOf(root))) return true;
  return isGrpcServiceError(root) && GRPC_SLOW_OR_AWAY.includes(root.code);
}

export function refuseFailedCall(temporal: Temporal, error: unknown): Refusal {
  // gRPC's details change with every attempt, and would make every Event a new one.
  if (isUnanswered(error)) return refuseUnanswered(temporal);
  return noVerdict(temporal, messageOf(rootOf(error)));
}
