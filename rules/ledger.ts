import type { Snapshot } from './snapshot.ts';
import { HOUR_MS, MINUTE_MS, SECOND_MS } from './time.ts';
import type { Verdict } from './verdict.ts';
import type { Endpoint, Range, WorkloadRef } from './workload.ts';

/** What a group knows that the cluster does not show. It is plain JSON. */
export interface Ledger {
  pause?: Pause;
  downscales: DownscalePermit[];
  pods: PodPermit[];
  /** By zone. */
  setbacks: Record<string, Setback>;
  /** By zone: the last count that it was told to follow to. */
  followed: Record<string, { count: number; generation: number }>;
  /** By workload UID: what the last review saw. */
  sizes: Record<string, { ran: Range; stampMs?: number }>;
  rotation: RotationMemory;
}

export interface Pause {
  reason?: string;
  sinceMs: number;
  untilMs?: number;
}

export interface DownscalePermit {
  zone: string;
  holder: string;
  order: DownscaleOrder;
  /** The holder ended without releasing it. */
  abandoned?: boolean;
}

export interface DownscaleOrder {
  workload: WorkloadRef;
  /** The workload's, at the grant. */
  generation: number;
  from: Range;
  to: Range;
  askedBy: string;
  byFollower: boolean;
  grantedAtMs: number;
  /** The name under which pods are noted. A recovery acts under the name of what it cleans up. */
  owner: string;
  recovery: boolean;
  /** The leaving pods, as text for people. */
  leaving: string;
  preparation?: { endpoint: Endpoint; attemptMs: number; limitMs: number };
  writeWindowMs: number;
  /** Another writer keeps raising this follower again. */
  contested?: boolean;
}

export interface PodPermit {
  kind: 'eviction' | 'rotation';
  zone: string;
  pod: string;
  uid: string;
  holder: string;
  sinceMs: number;
  lapsesAtMs: number;
}

export interface Setback {
  strikes: number;
  lastAtMs: number;
  reason: string;
}

export interface RotationMemory {
  /** The zone in hand, until the rotation is done. */
  zone?: string;
  /** How many batches have been granted, leaving out those that only mend. */
  batches?: number;
  /** By pod name: the UID that was deleted, until its replacement is scheduled. */
  replacing: Record<string, string>;
  /** UIDs of replacements that were born with a reason to rotate. */
  exempt: string[];
}

/** The worker's settings, for workloads that set none of their own. */
export interface Limits {
  prepareAttemptMs: number;
  prepareLimitMs: number;
  writeWindowMs: number;
  stallAfterMs: number;
}

export const DEFAULT_LIMITS: Limits = {
  prepareAttemptMs: MINUTE_MS,
  prepareLimitMs: 10 * MINUTE_MS,
  writeWindowMs: 30 * SECOND_MS,
  stallAfterMs: 30 * MINUTE_MS,
};

/** Everything that a decision is made from. */
export interface Situation {
  snapshot: Snapshot;
  ledger: Ledger;
  limits: Limits;
  /** From before the snapshot was read, so that a permit never lapses ahead of what it shows. */
  nowMs: number;
  /** From after, so that a cooldown never starts ahead of its shrink. */
  readByMs?: number;
}

export interface Decision {
  verdict: Verdict;
  ledger: Ledger;
}

export function emptyLedger(): Ledger {
  const rotation = { replacing: {}, exempt: [] };
  return { downscales: [], pods: [], setbacks: {}, followed: {}, sizes: {}, rotation };
}

/** An own entry only: a zone may well be called `constructor`. */
export function entryOf<T>(record: Record<string, T>, key: string): T | undefined {
  return Object.hasOwn(record, key) ? record[key] : undefined;
}

export function filtered<T>(
  record: Record<string, T>,
  keep: (key: string, value: T) => boolean,
): Record<string, T> {
  return Object.fromEntries(Object.entries(record).filter(([key, value]) => keep(key, value)));
}

const STRIKES_BEFORE_BACKOFF = 3;
const FIRST_BACKOFF_MS = 30 * SECOND_MS;
const LONGEST_BACKOFF_MS = HOUR_MS;
export const SETBACK_MEMORY_MS = 2 * LONGEST_BACKOFF_MS;

export function withSetback(ledger: Ledger, zone: string, reason: string, nowMs: number): Ledger {
  const strikes = (entryOf(ledger.setbacks, zone)?.strikes ?? 0) + 1;
  const setback = { strikes, lastAtMs: nowMs, reason };
  return { ...ledger, setbacks: { ...ledger.setbacks, [zone]: setback } };
}

export function backoffEndMs({ strikes, lastAtMs }: Setback): number {
  if (strikes < STRIKES_BEFORE_BACKOFF) return 0;
  const lengthMs = FIRST_BACKOFF_MS * 2 ** (strikes - STRIKES_BEFORE_BACKOFF);
  return lastAtMs + Math.min(lengthMs, LONGEST_BACKOFF_MS);
}
