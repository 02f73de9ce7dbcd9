import type { Range, WorkloadRef } from './workload.ts';

interface Asked {
  /** A Kubernetes user name, or a workflow ID. */
  askedBy: string;
  /** After this nobody listens, so a late request must start nothing. */
  deadlineMs: number;
}

export interface DownscaleRequest extends Asked {
  kind: 'downscale';
  workload: WorkloadRef;
  from: Range;
  to: Range;
  /** Nobody else is about to write the new count, so the downscale writes it. */
  byFollower: boolean;
  /** How many leaving pods held data when a follower asked. Any that started since has not retired. */
  mostDataHolders?: number;
}

export interface EvictionRequest extends Asked {
  kind: 'eviction';
  pod: string;
  uid: string;
  budget: string;
}

export interface RotationRequest extends Asked {
  kind: 'rotation';
  zone: string;
  /** The pods need no permit, because they are dead or forced. */
  mending: boolean;
  /** The batches that the asker knew of. A repeated request gets its own batch again, or nothing. */
  afterBatches?: number;
  /** Leaves the ring and the health query out. */
  isHurried?: boolean;
}

export type Request = DownscaleRequest | EvictionRequest | RotationRequest;

export type Cause =
  | 'approval'
  | 'backoff'
  | 'bad-value'
  | 'budget'
  | 'busy'
  | 'canary'
  | 'cancelled'
  | 'cooldown'
  | 'delay'
  | 'health-failed'
  | 'health-unknown'
  | 'max-step'
  | 'no-downscale'
  | 'overloaded'
  | 'pause'
  | 'preparation-failed'
  | 'preparing'
  | 'release'
  | 'soak'
  | 'stale'
  | 'temporal'
  | 'turn'
  | 'unclean'
  | 'unreadable'
  | 'zone-disrupted';

export interface Refusal {
  kind: 'refused';
  cause: Cause;
  /** Completes "Cannot shrink ...: ". It says when to try again, where that is known. */
  reason: string;
  untilMs?: number;
  /** A server was too slow or was away, so the question itself is still open. */
  isTransient?: boolean;
}

export interface TakenPod {
  name: string;
  uid: string;
  node?: string;
  why: string;
  marked?: boolean;
}

/** Permits for these pods, given at that time. */
export interface Grant {
  kind: 'granted';
  pods: TakenPod[];
  atMs: number;
}

export type Verdict =
  | Refusal
  /** Nothing is disrupted, so no permit is needed. */
  | { kind: 'free' }
  /** That workflow holds the permit, and gives the final answer. */
  | { kind: 'downscaling'; workflowId: string }
  | Grant;

export function refuse(cause: Cause, reason: string, untilMs?: number): Refusal {
  return { kind: 'refused', cause, reason, untilMs };
}

/** Whether only a change to the request or to the settings can make it pass. */
export function isPermanent({ cause }: Refusal): boolean {
  return ['bad-value', 'delay', 'max-step', 'no-downscale'].includes(cause);
}

/** Whether the same request may well succeed in a few seconds. */
export function isRetryable({ cause, isTransient = false }: Refusal): boolean {
  return isTransient || ['busy', 'overloaded', 'preparing', 'stale'].includes(cause);
}
