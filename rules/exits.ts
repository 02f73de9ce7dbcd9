import type { Situation } from './ledger.ts';
import { applicationOf } from './pod.ts';
import type { GroupId, Pod, Zone } from './snapshot.ts';
import { listOf } from './text.ts';
import { type Refusal, refuse } from './verdict.ts';
import { inRange, preparationOf, type UncleanExit, type Workload, zoneName } from './workload.ts';
import { downPods } from './zone.ts';

// 143 is what a program without a handler for SIGTERM reports.
const CLEAN_EXIT_CODES = [0, 143];
// Limits the annotation's size. The highest ordinals are kept: they are the last to come back.
const MOST_EXITS = 50;

/** How a prepared pod left. */
export interface PodExit {
  pod: string;
  uid: string;
  ordinal?: number;
  /** Undefined where its application was not seen to exit. */
  code?: number;
  /** It restarted after its POST, and may have forgotten it. */
  hasRestarted: boolean;
  atMs: number;
}

export function podExitOf(workload: Workload, lastSeen: Pod, atMs: number): PodExit {
  const { name: pod, uid, ordinal, terminating, firstPost } = lastSeen;
  const { exitCode, restarts = 0 } = applicationOf(workload, lastSeen) ?? {};
  // `start` begins with the restart count. Its time is no longer reported after the exit.
  const hasRestarted = firstPost !== undefined && restarts > Number.parseInt(firstPost.start);
  return { pod, uid, ordinal, code: terminating ? exitCode : undefined, hasRestarted, atMs };
}

export function uncleanAmong(workload: Workload, exits: readonly PodExit[]): UncleanExit[] {
  const { claimTemplates, range } = workload;
  const clean = preparationOf(workload)?.cleanExitCodes ?? CLEAN_EXIT_CODES;
  return exits.flatMap(({ pod, uid, ordinal, code, atMs }) => {
    if (code === undefined || clean.includes(code)) return [];
    const claims = claimTemplates.map((template) => `${template}-${pod}`);
    return [{ pod, uid, ordinal, code, claims, replicas: range.count, atMs }];
  });
}

type Exits = readonly UncleanExit[];

export function mergedExits(known: Exits, others: Exits): UncleanExit[] {
  const added = others.filter(({ uid }) => !known.some((exit) => exit.uid === uid));
  return [...known, ...added]
    .sort((one, other) => (other.ordinal ?? 0) - (one.ordinal ?? 0))
    .slice(0, MOST_EXITS);
}

/** Whether every unclean exit's volume has an available pod again, which recovers its data. */
export function hasGrownBack(zone: Zone, exits: Exits, nowMs: number): boolean {
  const { range } = zone.workload;
  const isBack = ({ ordinal, replicas }: UncleanExit): boolean =>
    ordinal === undefined ? range.count > replicas : inRange(range, ordinal);
  return exits.every(isBack) && downPods(zone, nowMs).length === 0;
}

export function describeExits(exits: Exits): string {
  return listOf(
    exits.map(({ pod, code, claims }) => {
      const volume = claims.length > 0 ? ` (volume ${listOf(claims)})` : '';
      return `${pod} exited with ${code}${volume}`;
    }),
  );
}

export function describeUnclean(group: GroupId, zone: string, exits: Exits): string {
  const next = `grow ${zone} back to recover it, or run "zonegate acknowledge ${group.name}"`;
  return `${describeExits(exits)} while leaving, so data may not have reached storage; ${next}`;
}

/** No zone shrinks while another has an unclean exit that is not recovered or acknowledged. */
export function blockedByUncleanExit(situation: Situation, zone: Zone): Refusal | undefined {
  const { snapshot, ledger } = situation;
  for (const { workload, uncleanExits } of ledger.memory?.zones ?? []) {
    const name = zoneName(workload);
    if (name === zone.name || !uncleanExits) continue;
    return refuse('unclean', describeUnclean(snapshot.group, name, uncleanExits));
  }
  for (const other of snapshot.zones) {
    const { uncleanExits } = other.workload.settings;
    if (other !== zone && !uncleanExits.ok) return refuse('bad-value', uncleanExits.error);
  }
  return undefined;
}
