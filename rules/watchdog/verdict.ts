import { counted } from '../text.ts';
import type { Probe } from './model.ts';

/** Why a probe cannot tell. Nothing is scaled on any of these. */
export type UnknownCause =
  | 'starting'
  | 'api-server-down'
  | 'secret-missing'
  | 'secret-unusable'
  | 'credentials-refused'
  | 'throttled'
  | 'single-node';

/** What one pass of a probe found. Enough of them in a row make it the probe's verdict. */
export type Verdict =
  | { kind: 'healthy' | 'unhealthy'; reason: string }
  | { kind: 'unknown'; doubt: UnknownCause; reason: string };

export interface Streak {
  last: Verdict;
  length: number;
}

export function unknown(doubt: UnknownCause, reason: string): Verdict {
  return { kind: 'unknown', doubt, reason };
}

export function unknownCauseOf(verdict: Verdict): UnknownCause | undefined {
  return verdict.kind === 'unknown' ? verdict.doubt : undefined;
}

export function extend(streak: Streak | undefined, sample: Verdict): Streak {
  return { last: sample, length: streak?.last.kind === sample.kind ? streak.length + 1 : 1 };
}

export function isDecided(streak: Streak, probe: Probe): boolean {
  const healthy = streak.last.kind === 'healthy';
  return streak.length >= (healthy ? probe.successThreshold : probe.failureThreshold);
}

/** A reason that is only worded differently is no change, and must not grow a history. */
export function hasChanged(known: Verdict, found: Verdict): boolean {
  return known.kind !== found.kind || unknownCauseOf(known) !== unknownCauseOf(found);
}

interface NodeLease {
  node: string;
  renewedAtMs: number;
}

export interface LeaseLimits {
  expiryMs: number;
  failureFraction: number;
}

export function isExpired(lease: NodeLease, limits: LeaseLimits, nowMs: number): boolean {
  return lease.renewedAtMs + limits.expiryMs <= nowMs;
}

/** The caller leaves out the leases of nodes that are known to have a fault of their own. */
export function judgeLeases(leases: NodeLease[], limits: LeaseLimits, nowMs: number): Verdict {
  const expired = leases.filter((lease) => isExpired(lease, limits, nowMs)).length;
  const reason = `${expired} of ${counted(leases.length, 'node lease')} expired`;
  if (expired === 0) return { kind: 'healthy', reason };
  if (leases.length === 1) {
    return unknown('single-node', 'the only node is silent, which may be a fault of its own');
  }
  const cutOff = expired / leases.length >= limits.failureFraction;
  return { kind: cutOff ? 'unhealthy' : 'healthy', reason };
}
