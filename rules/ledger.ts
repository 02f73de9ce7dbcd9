import type { Snapshot } from './snapshot.ts';
import { HOUR_MS, MINUTE_MS, SECOND_MS } from './time.ts';
import type { Verdict } from './verdict.ts';
import {
  type Endpoint,
  type Range,
  type UncleanExit,
  type VolumeRecord,
  type WorkloadRef,
  zoneName,
} from './workload.ts';

/** What a group knows that the cluster does not show. It is plain JSON. */
export interface Ledger {
  pause?: Pause;
  downscales: DownscalePermit[];
  pods: PodPermit[];
  /** By zone. */
  setbacks: Record<string, FailureRecord>;
  /** By zone: the last count that it was told to follow to. */
  followed: Record<string, { count: number; generation: number }>;
  /** Version 1 kept here, by workload UID, what `memory` now does. Its workers need the field. */
  sizes: Record<string, { ran: Range; stampMs?: number }>;
  rotation: RotationMemory;
  /** A worker of version 1 drops it. It is then read again from its copy in the cluster. */
  memory?: Memory;
  /** Since when the group has been looking again at a trouble whose end no watch reports. */
  polling?: { trouble: string; sinceMs: number };
}

/** What must outlive a group's workloads, and Temporal's data. */
export interface Memory {
  zones: ZoneMemory[];
  acknowledgedAtMs?: number;
  /** The ring's members without a pod that someone has acknowledged. */
  acknowledgedMembers: string[];
}

/** A zone as it was last seen. */
export interface ZoneMemory {
  workload: WorkloadRef;
  podLabels: Record<string, string>;
  range: Range;
  minReadyMs: number;
  /** The shortest range that keeps every pod which may hold data. */
  ran: Range;
  minTimeMs: number;
  lastDownscaleMs?: number;
  /** Pods are stopping that no downscale watches, so the group starts the cooldown once they are gone. */
  isStopping?: true;
  revision?: string;
  /** Which release that revision is in, counted from when the group last ran whole. 0 is that state. */
  release: number;
  /** Its revision when the group last ran whole. */
  ranWhole?: string;
  volumes?: VolumeRecord[];
  uncleanExits?: UncleanExit[];
  /** Since when it has had neither a workload nor a pod. */
  goneAtMs?: number;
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
  /** How many of the leaving pods may hold data. */
  dataHolders?: number;
  hasRing?: boolean;
  /** The group's, at the grant. The downscale's own checks need it. */
  memory?: Memory;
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

export interface FailureRecord {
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
  /** When the group last got the signal `acknowledge`. */
  acknowledgedAtMs?: number;
}

export interface Decision {
  verdict: Verdict;
  ledger: Ledger;
}

export function emptyLedger(): Ledger {
  const rotation = { replacing: {}, exempt: [] };
  return { downscales: [], pods: [], setbacks: {}, followed: {}, sizes: {}, rotation };
}

export function emptyMemory(): Memory {
  return { zones: [], acknowledgedMembers: [] };
}

/** By name, so that a workload which is deleted and applied again is the same zone. */
export function memoryOf({ memory }: Ledger, zone: string): ZoneMemory | undefined {
  return memory?.zones.find(({ workload }) => zoneName(workload) === zone);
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

const FAILURES_BEFORE_BACKOFF = 3;
const FIRST_BACKOFF_MS = 30 * SECOND_MS;
const LONGEST_BACKOFF_MS = HOUR_MS;
export const FAILURE_MEMORY_MS = 2 * LONGEST_BACKOFF_MS;

export function withFailure(ledger: Ledger, zone: string, reason: string, nowMs: number): Ledger {
  const strikes = (entryOf(ledger.setbacks, zone)?.strikes ?? 0) + 1;
  const setback = { strikes, lastAtMs: nowMs, reason };
  return { ...ledger, setbacks: { ...ledger.setbacks, [zone]: setback } };
}

export function backoffEndMs({ strikes, lastAtMs }: FailureRecord): number {
  if (strikes < FAILURES_BEFORE_BACKOFF) return 0;
  const lengthMs = FIRST_BACKOFF_MS * 2 ** (strikes - FAILURES_BEFORE_BACKOFF);
  return lastAtMs + Math.min(lengthMs, LONGEST_BACKOFF_MS);
}
