import { entryOf, type Situation } from './ledger.ts';
import { valueOr } from './parsed.ts';
import {
  allZones,
  type GroupId,
  type Pod,
  type RingMismatches,
  type Snapshot,
  type Zone,
} from './snapshot.ts';
import { isBeyondTarget } from './target.ts';
import { listOf } from './text.ts';
import { SECOND_MS } from './time.ts';
import { type Refusal, refuse } from './verdict.ts';
import { inRange } from './workload.ts';
import { isStateful } from './zone.ts';

// The ring is a second source for a pod's state. The health query gates a disruption's beginning.

/** No grant rests on an older answer. */
export const ANSWER_LIFETIME_MS = 5 * SECOND_MS;
// Bounds what a ring page can put into a history.
const MOST_PODLESS = 1000;

export interface RingMember {
  id: string;
  /** In upper case. */
  state: string;
  zone: string;
}

/** A pod that leaves or retires on our own order is no trouble. */
function isExpected(snapshot: Snapshot, zone: Zone, pod: Pod, nowMs: number): boolean {
  const hasDelay = valueOr(zone.workload.settings.delay, undefined) !== undefined;
  return (
    pod.preparationRecord !== undefined ||
    (hasDelay && isBeyondTarget(snapshot, zone, pod.ordinal, nowMs))
  );
}

/** The ordinal of a member that is named like one of a StatefulSet's pods. */
function ordinalIn(zone: Zone, { id }: RingMember): number | undefined {
  const [, stem, ordinal] = /^(.*)-(\d+)$/.exec(id) ?? [];
  return isStateful(zone) && stem === zone.workload.name ? Number(ordinal) : undefined;
}

export function ringMismatches(
  snapshot: Snapshot,
  members: readonly RingMember[],
  nowMs: number,
): RingMismatches {
  const zones = allZones(snapshot);
  const unmatched = new Map(members.map((member) => [member.id, member]));
  const byRingZone = new Map<string, Zone>();
  const inactive: RingMismatches['inactive'] = {};
  for (const zone of zones) {
    for (const pod of zone.pods) {
      const member = unmatched.get(pod.name);
      unmatched.delete(pod.name);
      if (member?.zone) byRingZone.set(member.zone, zone);
      if (member?.state === 'ACTIVE' || pod.readySinceMs === undefined) continue;
      if (member?.state !== 'UNHEALTHY' && isExpected(snapshot, zone, pod, nowMs)) continue;
      inactive[pod.uid] = member ? `${member.state} in the ring` : 'not in the ring';
    }
  }

  const podless = [...unmatched.values()].flatMap((member) => {
    const owner = zones.find((zone) =>
      isStateful(zone)
        ? ordinalIn(zone, member) !== undefined
        : member.id.startsWith(`${zone.workload.name}-`),
    );
    // A pod that is being replaced counts as missing already, and is soon back.
    if (owner && inRange(owner.workload.range, ordinalIn(owner, member))) return [];
    // Another group may share the ring.
    if (!owner && member.state === 'ACTIVE') return [];
    return [{ name: member.id, zone: (owner ?? byRingZone.get(member.zone))?.name }];
  });
  return { inactive, podless: podless.slice(0, MOST_PODLESS) };
}

function troublesOf({ application }: Snapshot): RingMismatches | undefined {
  return application?.ring && valueOr(application.ring, undefined);
}

/** Undefined where the ring is unknown. */
export function podlessMembers(snapshot: Snapshot): string[] | undefined {
  return troublesOf(snapshot)?.podless.map(({ name }) => name);
}

/** Gives each zone its share of the ring's troubles, less the members that were acknowledged. */
export function withRing(snapshot: Snapshot, acknowledged: readonly string[]): Snapshot {
  const troubles = troublesOf(snapshot);
  if (!troubles) return snapshot;
  const podless = troubles.podless.filter(({ name }) => !acknowledged.includes(name));
  // A member of no known zone could be in any.
  const share = (zone: Zone): Zone => ({
    ...zone,
    ring: { ...troubles, podless: podless.filter((one) => (one.zone ?? zone.name) === zone.name) },
  });
  return { ...snapshot, zones: snapshot.zones.map(share), orphaned: snapshot.orphaned?.map(share) };
}

/** For `hurry`. */
export function withoutApplication(situation: Situation): Situation {
  const { zones, orphaned } = situation.snapshot;
  const bare = (zone: Zone): Zone => ({ ...zone, ring: undefined });
  const unasked = { zones: zones.map(bare), orphaned: orphaned?.map(bare), application: undefined };
  return { ...situation, snapshot: { ...situation.snapshot, ...unasked } };
}

export function podlessMemberRemedy(group: GroupId): string {
  return `have the ring forget a member whose pod is gone, or run "zonegate acknowledge ${group.name}"`;
}

export function blockedByUnknownRing({
  snapshot: { application },
}: Situation): Refusal | undefined {
  return application?.ring?.ok === false
    ? refuse('health-unknown', application.ring.error)
    : undefined;
}

export function blockedByHealthQuery({ snapshot }: Situation, zone: Zone): Refusal | undefined {
  const health = entryOf(snapshot.application?.queries ?? {}, zone.name);
  if (!health || health.kind === 'passed') return undefined;
  const verdict = health.kind === 'failed' ? 'failed' : 'could not be measured';
  return refuse(`health-${health.kind}`, `the health query ${verdict}: ${health.reason}`);
}

/** Names what the application has against a grant, in words that change only when that does. */
export function describeApplicationProblems(situation: Situation): string {
  const troubles = situation.snapshot.zones.flatMap((zone) => [
    blockedByHealthQuery(situation, zone)?.cause,
    ...zone.pods.map(({ name, uid }) => zone.ring?.inactive[uid] && name),
    ...(zone.ring?.podless ?? []).map(({ name }) => name),
  ]);
  const named = [blockedByUnknownRing(situation)?.cause, ...troubles].flatMap((one) => one ?? []);
  return listOf([...new Set(named)]);
}
