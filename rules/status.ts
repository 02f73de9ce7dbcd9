import { describeUnclean } from './exits.ts';
import { entryOf, type Ledger } from './ledger.ts';
import type { Reconciliation, ZoneReport, ZoneSummary } from './reconcile.ts';
import type { GroupId } from './snapshot.ts';
import type { Cause } from './verdict.ts';
import { type WorkloadKind, zoneName } from './workload.ts';

/** Waits that only the waiting workflow knows of. */
type OwnCause = 'batch-wait' | 'stalled' | 'unanswered' | 'window';

export interface Wait {
  cause: Cause | OwnCause | 'leader-not-ready';
  reason: string;
  untilMs?: number;
}

export type Operation = 'downscale' | 'follow' | 'growth' | 'rotation';

export interface ReportedWait extends Wait {
  operation: Operation;
  zone: string;
}

export interface ZoneStatus extends ZoneSummary {
  kind: WorkloadKind;
  target?: number;
  follows?: string;
  /** Why its last downscale failed. A success or `resume` clears it, as do two hours. */
  lastFailure?: { at: string; reason: string };
}

/** The answer to a group's `status` query. It is public, and its times are RFC 3339. */
export interface GroupStatus {
  namespace: string;
  group: string;
  reviewedAt?: string;
  /** Where both the signal and the ZoneGroup pause it, this is the signal's. */
  paused?: { reason?: string; since: string; until?: string; by?: 'ZoneGroup' };
  /** The ZoneGroup whose settings the last reconcile used. */
  zoneGroup?: { uid: string; generation: number };
  /** The release that is under way. */
  release?: { revision: string; isApproved: boolean };
  zones: ZoneStatus[];
  permits: { kind: string; zone: string; pods: string; holder: string; lapsesAt?: string }[];
  waits: { operation: Operation; zone: string; cause: string; reason: string; until?: string }[];
  problems: { zone?: string; reason?: string; message: string }[];
  /** The IDs of the group's running workflows. */
  running: string[];
}

interface StatusSources {
  group: GroupId;
  ledger: Ledger;
  lastResult?: Pick<Reconciliation, 'zones' | 'rotation' | 'zoneGroup' | 'atMs'>;
  /** Why the last reconcile failed, if it did. */
  unreadable?: string;
  children: string[];
  reported: ReportedWait[];
}

/** Whether a wait needs a person's attention. */
export function isTrouble({ cause }: { cause: string }): boolean {
  return ['canary', 'health-failed', 'health-unknown', 'stalled', 'unanswered'].includes(cause);
}

function timeOf(timeMs: number | undefined): string | undefined {
  return timeMs === undefined ? undefined : new Date(timeMs).toISOString();
}

function waitsOfZone(report: ZoneReport): ReportedWait[] {
  const { name: zone, follow, cooldown, target, replicas } = report;
  const blocker = follow.kind === 'settled' ? undefined : follow.heldBy;
  const waits: ReportedWait[] = blocker ? [{ ...blocker, operation: 'follow', zone }] : [];
  if (cooldown && blocker?.cause !== 'cooldown') {
    waits.push({ ...cooldown, operation: 'downscale', zone });
  }
  if (target?.cancelledCount !== undefined) {
    const again = `${target.source} asks for it again with another count, or after "resume"`;
    const reason = `its shrink to ${target.cancelledCount} was cancelled; ${again}`;
    waits.push({ cause: 'cancelled', reason, operation: 'follow', zone });
  }
  if (target?.growthWaitsFor !== undefined && target.count > replicas) {
    const reason = `it grows to ${target.count} once all pods of ${target.growthWaitsFor} are ready`;
    waits.push({ cause: 'leader-not-ready', reason, operation: 'growth', zone });
  }
  return waits;
}

/** The waits that a reconcile finds. */
export function waitsOf(result: Pick<Reconciliation, 'zones' | 'rotation'>): ReportedWait[] {
  const { zones, rotation } = result;
  const waits = zones.flatMap(waitsOfZone);
  if (rotation.kind !== 'held') return waits;
  return [...waits, { ...rotation.by, operation: 'rotation', zone: rotation.workload.name }];
}

function permitsOf({ downscales, pods }: Ledger, nowMs: number): GroupStatus['permits'] {
  const live = pods.filter(({ lapsesAtMs }) => lapsesAtMs > nowMs);
  return [
    ...downscales.map(({ zone, holder, order }) => ({
      kind: 'downscale',
      zone,
      pods: order.leaving,
      holder,
    })),
    ...live.map(({ kind, zone, pod, holder, lapsesAtMs }) => ({
      kind,
      zone,
      pods: pod,
      holder,
      lapsesAt: timeOf(lapsesAtMs),
    })),
  ];
}

function zoneStatusOf({ setbacks }: Ledger, zone: ZoneReport): ZoneStatus {
  const failure = entryOf(setbacks, zone.name);
  return {
    name: zone.name,
    kind: zone.workload.kind,
    replicas: zone.replicas,
    available: zone.available,
    toRotate: zone.toRotate,
    rolloutPaused: zone.rolloutPaused,
    revision: zone.revision,
    pending: zone.pending,
    target: zone.target?.count,
    follows: zone.target?.source,
    lastFailure: failure && {
      at: new Date(failure.lastAtMs).toISOString(),
      reason: failure.reason,
    },
  };
}

/** The unclean exits of a deleted zone still block the other zones. */
function exitsOfDeletedZones(sources: StatusSources): GroupStatus['problems'] {
  const { group, ledger, lastResult } = sources;
  return (ledger.memory?.zones ?? []).flatMap(({ workload, uncleanExits }) => {
    const zone = zoneName(workload);
    if (!uncleanExits || lastResult?.zones.some(({ name }) => name === zone)) return [];
    return [{ zone, reason: 'UncleanExit', message: describeUnclean(group, zone, uncleanExits) }];
  });
}

export function statusOf(sources: StatusSources): GroupStatus {
  const { group, ledger, lastResult, unreadable, children, reported } = sources;
  const pause = ledger.pause ?? ledger.zoneGroupPause;
  const release = ledger.memory?.release;
  const zones = lastResult?.zones ?? [];
  return {
    namespace: group.namespace,
    group: group.name,
    reviewedAt: timeOf(lastResult?.atMs),
    paused: pause && {
      reason: pause.reason,
      since: new Date(pause.sinceMs).toISOString(),
      until: timeOf(pause.untilMs),
      by: pause.by,
    },
    zoneGroup: lastResult?.zoneGroup,
    release: release && { revision: release.revision, isApproved: release.isApproved ?? false },
    zones: zones.map((zone) => zoneStatusOf(ledger, zone)),
    permits: permitsOf(ledger, lastResult?.atMs ?? 0),
    waits: [...(lastResult ? waitsOf(lastResult) : []), ...reported].map(
      ({ operation, zone, cause, reason, untilMs }) => ({
        operation,
        zone,
        cause,
        reason,
        until: timeOf(untilMs),
      }),
    ),
    problems: [
      ...(unreadable === undefined ? [] : [{ message: unreadable }]),
      ...zones.flatMap(({ name, problems }) =>
        problems.map((problem) => ({ zone: name, ...problem })),
      ),
      ...exitsOfDeletedZones(sources),
    ],
    running: [...ledger.downscales.map(({ holder }) => holder), ...children],
  };
}
