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

// What the application says about itself: its hash ring, and its health query.

/** A grant needs an answer from the application that is at most this old. */
export const ANSWER_LIFETIME_MS = 5 * SECOND_MS;
// Bounds what a ring page can put into a history.
const MOST_PODLESS = 1000;

export interface RingMember {
  id: string;
  /** In upper case. */
  state: string;
  zone: string;
}

/** A pod that Zonegate has prepared or told to retire is expected not to be ACTIVE. */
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

/** The ring's members that have no pod. Undefined where the ring is unknown. */
export function podlessMembers({ application }: Snapshot): string[] | undefined {
  return valueOr(application?.ring, undefined)?.podless.map(({ name }) => name);
}

/** Attaches the ring's mismatches to their zones, except for acknowledged members. */
export function withRing(snapshot: Snapshot, acknowledged: readonly string[]): Snapshot {
  const ring = valueOr(snapshot.application?.ring, undefined);
  if (!ring) return snapshot;
  const podless = ring.podless.filter(({ name }) => !acknowledged.includes(name));
  // A member whose zone is unknown counts against every zone.
  return mapZones(snapshot, (zone) => ({
    ...zone,
    ring: { ...ring, podless: podless.filter((one) => (one.zone ?? zone.name) === zone.name) },
  }));
}

function mapZones(snapshot: Snapshot, map: (zone: Zone) => Zone): Snapshot {
  return { ...snapshot, zones: snapshot.zones.map(map), orphaned: snapshot.orphaned?.map(map) };
}

/** Drops the ring's and the health query's answers. */
export function withoutApplication(situation: Situation): Situation {
  const snapshot = mapZones(situation.snapshot, (zone) => ({ ...zone, ring: undefined }));
  return { ...situation, snapshot: { ...snapshot, application: undefined } };
}

/** The situation without what `hurry` overrides. */
export function hurried(situation: Situation): Situation {
  return { ...withoutApplication(situation), isHurried: true };
}

export function podlessMemberRemedy(group: GroupId): string {
  return `have the ring forget a member whose pod is gone, or run "zonegate acknowledge ${group.name}"`;
}

/** Adds what only the ring knows of these pods, since kubectl shows them as Ready or not at all. */
export function withRingHint(snapshot: Snapshot, names: string[], reason: string): string {
  const zones = allZones(snapshot);
  const named = new Set(names);
  const inactive = zones.flatMap(({ pods, ring }) =>
    pods.flatMap(({ name, uid }) => {
      const state = named.has(name) && ring?.inactive[uid];
      return state ? `${name} is ${state}` : [];
    }),
  );
  const members = new Set(zones.flatMap(({ ring }) => ring?.podless.map(({ name }) => name) ?? []));
  const podless = names.filter((name) => members.has(name));
  const states = [...inactive, ...podless.map((name) => `${name} is gone but in the ring`)];
  if (states.length === 0) return reason;
  const remedy = podless.length > 0 ? [podlessMemberRemedy(snapshot.group)] : [];
  return [reason, listOf(states), ...remedy].join('; ');
}

export function blockedByUnknownRing({ snapshot }: Situation): Refusal | undefined {
  const ring = snapshot.application?.ring;
  return ring?.ok === false ? refuse('health-unknown', ring.error) : undefined;
}

export function blockedByHealthQuery({ snapshot }: Situation, zone: Zone): Refusal | undefined {
  const health = entryOf(snapshot.application?.queries ?? {}, zone.name);
  if (!health || health.kind === 'passed') return undefined;
  const verdict = health.kind === 'failed' ? 'failed' : 'could not be measured';
  return refuse(`health-${health.kind}`, `the health query ${verdict}: ${health.reason}`);
}

/** Lists the problems that the application reports. The text changes only when they do. */
export function describeApplicationProblems(situation: Situation): string {
  const problems = situation.snapshot.zones.flatMap((zone) => [
    blockedByHealthQuery(situation, zone)?.cause,
    ...zone.pods.map(({ name, uid }) => zone.ring?.inactive[uid] && name),
    ...(zone.ring?.podless ?? []).map(({ name }) => name),
  ]);
  const named = [blockedByUnknownRing(situation)?.cause, ...problems].flatMap((one) => one ?? []);
  return listOf([...new Set(named)]);
}
