import assert from 'node:assert/strict';
import {
  type Cluster,
  type ModelPod,
  type ModelZone,
  ordinals,
  podAt,
  zoneNamed,
} from './model-cluster.ts';

// The promises, stated on the model's own data. Nothing here comes from rules/.

/** A request that has had its yes, and that the API server may still store. */
export type InFlight = { zone: string; expiresAtMs: number; harmless: boolean } & (
  { to: number; version: number } | { uid: string }
);

function isUp(zone: ModelZone, ordinal: number): boolean {
  const pod = podAt(zone, ordinal);
  return pod !== undefined && pod.ready && !pod.terminating;
}

function isInOrder(zone: ModelZone, ordinal: number): boolean {
  return ordinal < zone.replicas ? isUp(zone, ordinal) : !podAt(zone, ordinal);
}

function troubledOrdinals(zone: ModelZone): number[] {
  const end = Math.max(zone.replicas, ...zone.pods.map(({ ordinal }) => ordinal + 1));
  return ordinals(0, end).filter((ordinal) => !isInOrder(zone, ordinal));
}

export function dataLeaving(zone: ModelZone, to: number): number[] {
  return ordinals(to, zone.replicas).filter(
    (ordinal) => podAt(zone, ordinal)?.ran || zone.volumes[ordinal]?.used,
  );
}

/** Any other pod may be serving, whatever its probe says. */
export function isDead(pod: ModelPod): boolean {
  return !pod.ran || pod.crashed;
}

export class Oracle {
  paused = false;
  inFlight: InFlight[] = [];
  /** What Zonegate has let go, until the zone has recovered from it. */
  private wounds: { zone: ModelZone; ordinal: number }[] = [];
  /** By zone: when the last pod that a shrink took from it was gone. */
  private readonly shrankAtMs = new Map<string, number>();
  private departures: { zone: ModelZone; pod: ModelPod }[] = [];

  constructor(private readonly cluster: Cluster) {}

  /** `seen` is the cluster as it was read: trouble that came later cannot be known. */
  checkGrant(seen: Cluster, zone: string): void {
    assert(!this.paused, `granted in ${zone} during a pause`);
    for (const other of seen.zones.filter(({ name }) => name !== zone)) {
      assert.deepEqual(
        troubledOrdinals(other),
        [],
        `granted in ${zone} while ${other.name} is down`,
      );
    }
  }

  checkShrinkGrant(seen: Cluster, name: string): void {
    this.checkGrant(seen, name);
    const zone = zoneNamed(seen, name);
    assert(!zone.garbled, `granted a shrink of ${name}, whose cooldown is unknown`);
    for (const other of seen.zones.filter((each) => each !== zone)) {
      const shrankAtMs = this.shrankAtMs.get(other.name);
      if (shrankAtMs === undefined) continue;
      assert(!other.garbled, `granted a shrink after ${other.name}, whose cooldown is unknown`);
      const endMs = shrankAtMs + Math.max(zone.minTimeMs, other.minTimeMs);
      assert(this.cluster.nowMs >= endMs, `granted ${name} within the cooldown of ${other.name}`);
    }
  }

  checkCooldownRefusal(seen: Cluster, name: string, untilMs: number | undefined): void {
    const { minTimeMs } = zoneNamed(seen, name);
    const ends = seen.zones
      .filter((other) => other.name !== name)
      .map((other) => (other.stampMs ?? -Infinity) + Math.max(minTimeMs, other.minTimeMs));
    assert(Math.max(...ends) > seen.nowMs, `${name} is held by a cooldown that is over`);
    assert.equal(untilMs, Math.max(...ends), `${name} is told the wrong end of its cooldown`);
  }

  checkPrepared(zone: ModelZone, to: number): void {
    for (const ordinal of dataLeaving(zone, to)) {
      assert(podAt(zone, ordinal)?.prepared, `${zone.name}-${ordinal} may leave unprepared`);
    }
  }

  checkPodGrant(seen: Cluster, name: string, uids: string[]): void {
    this.checkGrant(seen, name);
    assert(!seen.budgetsUnreadable, `granted pods of ${name} under an unknown budget`);
    const zone = zoneNamed(seen, name);
    const promised = this.inFlight.flatMap((write) =>
      'uid' in write && this.canLand(write) && !write.harmless ? [write.uid] : [],
    );
    const going = zone.pods.filter(({ uid }) => [...promised, ...uids].includes(uid));
    const taken = new Set([...troubledOrdinals(zone), ...going.map(({ ordinal }) => ordinal)]);
    // An unready pod has taken its room already.
    if (zone.pods.every(({ uid, ready }) => !ready || !uids.includes(uid))) return;
    assert(taken.size <= seen.setup.maxUnavailable, `${name} may have ${taken.size} pods down`);
  }

  canLand(write: InFlight): boolean {
    const zone = zoneNamed(this.cluster, write.zone);
    if (write.expiresAtMs <= this.cluster.nowMs) return false;
    if ('to' in write) return write.version === zone.version;
    return zone.pods.some((pod) => pod.uid === write.uid && !pod.terminating);
  }

  /** Called just before the write takes effect. */
  noteLanding(write: InFlight): void {
    if (write.harmless) return;
    const zone = zoneNamed(this.cluster, write.zone);
    for (const pod of zone.pods) {
      const isShrunk = 'to' in write && pod.ordinal >= write.to && pod.ordinal < zone.replicas;
      if (isShrunk && pod.prepared && !pod.terminating) {
        this.departures.push({ zone, pod });
      }
      const isDeleted = 'uid' in write && pod.uid === write.uid;
      if (isShrunk || isDeleted) this.wounds.push({ zone, ordinal: pod.ordinal });
      assert(!(isDeleted && pod.prepared), `${zone.name}-${pod.ordinal} is deleted while prepared`);
    }
  }

  checkAfterStep(): void {
    for (const { zone, pod } of this.departures) {
      if (!zone.pods.includes(pod)) this.shrankAtMs.set(zone.name, this.cluster.nowMs);
    }
    this.departures = this.departures.filter(
      ({ zone, pod }) => zone.pods.includes(pod) && (pod.terminating || pod.prepared),
    );
    this.wounds = this.wounds.filter(({ zone, ordinal }) => !isInOrder(zone, ordinal));
    this.inFlight = this.inFlight.filter((write) => this.canLand(write));
    const disrupted = new Set([
      ...this.wounds.map(({ zone }) => zone.name),
      ...this.inFlight.filter(({ harmless }) => !harmless).map(({ zone }) => zone),
    ]);
    assert(disrupted.size <= 1, `${[...disrupted].join(' and ')} are disrupted at once`);
  }

  checkNonePrepared({ name, pods }: ModelZone): void {
    const prepared = pods.filter((pod) => pod.prepared && !pod.terminating);
    assert.deepEqual(prepared, [], `a pod of ${name} stays prepared`);
  }

  /** What is still undone. It must be nothing once the trouble has stopped for long enough. */
  leftToDo(): string[] {
    return this.cluster.zones.flatMap((zone) => {
      const { name, leader, replicas, template } = zone;
      const lags = leader !== undefined && zoneNamed(this.cluster, leader).replicas !== replicas;
      const due = zone.pods.filter((pod) => pod.template !== template || pod.marked || pod.note);
      const pods = [...troubledOrdinals(zone), ...due.map(({ ordinal }) => ordinal)];
      return [...(lags ? [`${name} lags`] : []), ...pods.map((ordinal) => `${name}-${ordinal}`)];
    });
  }
}
