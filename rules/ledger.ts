import type { Snapshot } from './snapshot.ts';
import { truncated } from './text.ts';
import { HOUR_MS, MINUTE_MS, SECOND_MS } from './time.ts';
import type { Verdict } from './verdict.ts';
import {
  type Endpoint,
  type Preparation,
  type Range,
  type UncleanExit,
  type VolumeRecord,
  type WorkloadRef,
  zoneName,
} from './workload.ts';

/** What a group knows that the cluster does not show. It is plain JSON. */
export interface Ledger {
  /** Set by the `pause` signal. */
  pause?: Pause;
  /** Set by `spec.paused`, as of the last reconcile. */
  zoneGroupPause?: Pause;
  downscales: DownscalePermit[];
  pods: PodPermit[];
  /** By zone: its recent failed downscales, which decide its back-off. */
  setbacks: Record<string, FailureRecord>;
  /** By zone: the last count that it was allowed to shrink to as a follower. */
  followed: Record<string, FollowedCount>;
  /** Version 1's `memory`, by workload UID. `stampMs` is the time of the last downscale. */
  sizes: Record<string, { ran: Range; stampMs?: number }>;
  rotation: RotationMemory;
  /** A worker of version 1 drops this field. It is then restored from the cluster's copy. */
  memory?: Memory;
  /** The problem that the group polls for, since no watch reports its end, and since when. */
  polling?: { trouble: string; sinceMs: number };
}

interface FollowedCount {
  count: number;
  generation: number;
  /** When another writer was last found to have raised it again. */
  undoneAtMs?: number;
}

/** What must outlive a group's workloads, and Temporal's data. */
export interface Memory {
  zones: ZoneMemory[];
  acknowledgedAtMs?: number;
  /** The ring's members without a pod that someone has acknowledged. */
  acknowledgedMembers: string[];
  release?: ReleaseMemory;
}

/** The release that is under way. */
export interface ReleaseMemory {
  /** The zones' `release`. */
  number: number;
  /** What people call it, and what an approval names. */
  revision: string;
  firstZone?: string;
  /** Since when its canary has been available and healthy. */
  wellSinceMs?: number;
  isApproved?: true;
  isPastCanary?: true;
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
  /** Pods are stopping outside any downscale. The cooldown starts once they are gone. */
  isStopping?: true;
  revision?: string;
  /** The release of that revision. It is 0 when the group was last healthy and up to date. */
  release: number;
  /** Its last known good revision: from when the whole group was last healthy and up to date. */
  ranWhole?: string;
  volumes?: VolumeRecord[];
  uncleanExits?: UncleanExit[];
  /** Since when it has had neither a workload nor a pod. */
  goneAtMs?: number;
  /** Stays set after its ZoneGroup is deleted, until the cooldown has ended. */
  isUnderZoneGroup?: true;
  /** The last `cancel` that has been applied to it. */
  cancelledAtMs?: number;
}

export interface Pause {
  reason?: string;
  sinceMs: number;
  untilMs?: number;
  by?: 'ZoneGroup';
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
  /** The workload's generation when the permit was granted. */
  generation: number;
  from: Range;
  to: Range;
  askedBy: string;
  byFollower: boolean;
  grantedAtMs: number;
  /** The owner in the pods' preparation records. A recovery keeps the original owner. */
  owner: string;
  recovery: boolean;
  /** The leaving pods, as text for people. */
  leaving: string;
  preparation?: {
    endpoint: Endpoint;
    attemptMs: number;
    limitMs: number;
    undo?: Preparation['undo'];
  };
  writeWindowMs: number;
  /** Another writer keeps raising this follower again. */
  contested?: boolean;
  /** How many of the leaving pods may hold data. */
  dataHolders?: number;
  hasRing?: boolean;
  /** The group's memory when the permit was granted, for the downscale's own checks. */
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

interface FailureRecord {
  /** How many downscales have failed. */
  strikes: number;
  lastAtMs: number;
  reason: string;
}

export interface RotationMemory {
  /** The zone that is being rotated. It is kept until the rotation is done. */
  zone?: string;
  /** How many batches have been granted, not counting those that skipped the pacing. */
  batches?: number;
  /** By pod name: the UID that was deleted, until its replacement is scheduled. */
  replacing: Record<string, string>;
  /** UIDs of replacements that were already marked, or on a draining node, when created. */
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

/** What people have last told the group's workflow. */
export interface Signals {
  acknowledgedAtMs?: number;
  approvedRelease?: string;
  cancelledAtMs?: number;
  resumedAtMs?: number;
}

/** Everything that a decision is made from. */
export interface Situation extends Signals {
  snapshot: Snapshot;
  ledger: Ledger;
  limits: Limits;
  /** Taken before the read, so that no permit expires before the snapshot shows its effect. */
  nowMs: number;
  /** Taken after the read, so that a cooldown never starts before its shrink. */
  readByMs?: number;
  /** Skips the canary's soak. */
  isHurried?: boolean;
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

export function downscalePermitOf(ledger: Ledger, zone: string): DownscalePermit | undefined {
  return ledger.downscales.find((permit) => permit.zone === zone);
}

/** Ignores inherited properties, since a zone may be called `constructor`. */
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
const LONGEST_FAILURE = 1024;
export const FAILURE_MEMORY_MS = 2 * LONGEST_BACKOFF_MS;

export function withFailure(ledger: Ledger, zone: string, reason: string, nowMs: number): Ledger {
  const strikes = (entryOf(ledger.setbacks, zone)?.strikes ?? 0) + 1;
  const failure = { strikes, lastAtMs: nowMs, reason: truncated(reason, LONGEST_FAILURE) };
  return { ...ledger, setbacks: { ...ledger.setbacks, [zone]: failure } };
}

export function backoffEndMs({ strikes, lastAtMs }: FailureRecord): number {
  if (strikes < FAILURES_BEFORE_BACKOFF) return 0;
  const lengthMs = FIRST_BACKOFF_MS * 2 ** (strikes - FAILURES_BEFORE_BACKOFF);
  return lastAtMs + Math.min(lengthMs, LONGEST_BACKOFF_MS);
}
