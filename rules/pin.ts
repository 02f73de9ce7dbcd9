import type { Situation } from './ledger.ts';
import { valueOr } from './parsed.ts';
import { findZone, type Snapshot, withZone } from './snapshot.ts';
import { askedTargetOf, type Target } from './target.ts';
import { SECOND_MS } from './time.ts';
import { type Refusal, refuse } from './verdict.ts';
import { type Workload, zoneName } from './workload.ts';

// A chart sets `replicas` on every zone, also on those whose count is not their own. Such an update
// is admitted with the old count pinned, and the follow workflow does the shrink in its turn.

// Long enough for the rest of one `helm upgrade` or sync.
const LEADER_WAIT_MS = 30 * SECOND_MS;

export interface Pin extends Target {
  /** The same change has probably still to lower the leader. */
  isAheadOfLeader: boolean;
}

/** `wanted` is the lowered workload of an update. Undefined where the gate must answer instead. */
export function pinOf(snapshot: Snapshot, wanted: Workload, nowMs: number): Pin | undefined {
  const stored = findZone(snapshot, zoneName(wanted));
  const to = wanted.range;
  if (stored?.workload.range.first !== to.first) return undefined;
  const zone = { ...stored, workload: { ...stored.workload, settings: wanted.settings } };
  const target = askedTargetOf(withZone(snapshot, zone), zone, nowMs);
  // Without a source that can be read, nothing would shrink the zone later.
  if (!target?.ok) return undefined;
  const isAheadOfLeader =
    valueOr(wanted.settings.source, undefined)?.kind === 'leader' &&
    snapshot.zones.every(({ workload }) => workload.range.count > to.count);
  return { ...target.value, isAheadOfLeader };
}

/** A rollout that began before the leader's update arrived would get that update refused. */
export function blockedByPin({ snapshot, nowMs }: Situation): Refusal | undefined {
  const latestOf = (name: 'pinnedAtMs' | 'lastDownscaleMs'): number =>
    Math.max(0, ...snapshot.zones.map(({ workload }) => valueOr(workload.settings[name], 0) ?? 0));
  const pinnedAtMs = latestOf('pinnedAtMs');
  const isRecent = Math.abs(nowMs - pinnedAtMs) < LEADER_WAIT_MS;
  if (!isRecent || latestOf('lastDownscaleMs') >= pinnedAtMs) return undefined;
  const reason = 'a change has lowered a follower, and may be about to lower its leader';
  return refuse('busy', reason, pinnedAtMs + LEADER_WAIT_MS);
}
