import assert from 'node:assert/strict';
import { hasShutDown, isRunning, podlessMembers } from './model-application.ts';
import {
  type Cluster,
  DELAY_MS,
  type Exit,
  isStateful,
  leaving,
  type ModelPod,
  type ModelZone,
  podAt,
  type Write,
  zoneNamed,
} from './model-cluster.ts';
import { Releases } from './model-releases.ts';
import { counts, dataLeaving, isOverdue, outOfOrder, podless, queryPasses } from './model-state.ts';

// The promises, stated on the model's own data. Nothing here comes from rules/.

// The API server gives up on a write after this.
const WRITE_LIFETIME_MS = 34_000;
const PERMIT_MS = 40_000;

export class Oracle {
  paused = false;
  inFlight: Write[] = [];
  readonly releases = new Releases();
  /** The leaving pods that were seen to be killed, until someone has seen to them. */
  kills: (Exit & { replicas: number })[] = [];
  /** The ring's members without a pod that a person has accepted. */
  acknowledged: string[] = [];
  /** What Zonegate has let go, until the zone has recovered from it. */
  private wounds: { zone: ModelZone; ordinal: number }[] = [];
  /** By zone: when the last pod that a shrink took from it was gone. */
  private readonly goneAtMs = new Map<string, number>();
  /** The pods that the break-glass has removed, while their zones stay that small. */
  private bypassed: { zone: ModelZone; pod: ModelPod; to: number; goneAtMs?: number }[] = [];
  // A disruption that has begun may itself fail the health query.
  /** By zone: until when its last grant lasts. */
  private readonly begun = new Map<string, number>();
  /** The zones that a rotation has entered and not yet finished with. */
  private readonly rotating = new Set<string>();

  constructor(
    private readonly cluster: Cluster,
    private readonly count: (outcome: string) => void,
  ) {}

  private troubled(seen: Cluster, zone: ModelZone): number[] {
    if (!seen.setup.ring || seen.unreadable === 'ring' || !counts(zone)) {
      return outOfOrder(seen, zone);
    }
    const hung = zone.pods.filter((pod) => pod.hung).map(({ ordinal }) => ordinal);
    const podless = podlessMembers(seen, zone).filter(
      (ordinal) => !this.acknowledged.includes(`${zone.name}-${ordinal}`),
    );
    return [...outOfOrder(seen, zone), ...hung, ...podless];
  }

  acknowledge(): void {
    if (this.kills.length > 0) this.count('kill acknowledged');
    this.kills = [];
    if (this.cluster.unreadable !== 'ring') this.acknowledged = podless(this.cluster);
  }

  onReconcile(seen: Cluster): void {
    if (seen.unreadable !== 'ring') {
      this.acknowledged = this.acknowledged.filter((name) => podless(seen).includes(name));
    }
    const present = seen.zones.filter(({ uid }) => uid);
    const isWell = present.every((zone) => this.troubled(seen, zone).length === 0);
    const hasOrphans = seen.zones.some(({ uid, pods }) => !uid && pods.length > 0);
    this.releases.onReconcile(present, isWell && !hasOrphans && queryPasses(seen));
    const isDue = (zone: ModelZone) =>
      zone.pods.some((pod) => pod.mark || pod.template !== zone.observed.template);
    if (isWell && !present.some(isDue) && this.inFlight.length === 0) this.rotating.clear();
    // A shrink that no downscale made can be known only from what a reconcile finds.
    for (const { zone, goneAtMs } of this.bypassed) {
      if (goneAtMs !== undefined && goneAtMs < seen.nowMs) this.startCooldown(zone, goneAtMs);
    }
  }

  private startCooldown({ name }: ModelZone, atMs: number): void {
    this.goneAtMs.set(name, Math.max(atMs, this.goneAtMs.get(name) ?? 0));
  }

  /** `seen` is the cluster as it was read: trouble that came later cannot be known. */
  private checkOthersAreWell(seen: Cluster, name: string, partition?: number): void {
    assert(!seen.setup.ring || seen.unreadable !== 'ring', `granted in ${name} on an unknown ring`);
    for (const other of seen.zones.filter((zone) => zone.name !== name)) {
      const down = this.troubled(seen, other).filter(
        (ordinal) => ordinal === (partition ?? ordinal),
      );
      assert(down.length === 0, `granted in ${name} while ${other.name} is down`);
    }
  }

  /** For a shrink's permit, when it is new. */
  checkStart(seen: Cluster, name: string, to: number): void {
    const { cluster } = this;
    const zone = zoneNamed(cluster, name);
    assert(queryPasses(seen), `began a shrink of ${name} against the health query`);
    if (cluster.setup.source !== 'mirror') return;
    for (const ordinal of dataLeaving(seen, zoneNamed(seen, name), to)) {
      if (!dataLeaving(cluster, zone, to).includes(ordinal)) continue;
      const sinceMs = podAt(zone, ordinal)?.retiringSinceMs ?? Infinity;
      assert(sinceMs + DELAY_MS <= cluster.nowMs, `${name}-${ordinal} may leave before its delay`);
      this.count('delay served');
    }
  }

  checkShrinkGrant(seen: Cluster, name: string): void {
    assert(!this.paused, `granted in ${name} during a pause`);
    this.checkOthersAreWell(seen, name);
    const zone = zoneNamed(seen, name);
    assert(!zone.garbled, `granted a shrink of ${name}, whose cooldown is unknown`);
    for (const other of seen.zones.filter((each) => each !== zone)) {
      const isUnclean = this.kills.some((kill) => kill.zone.name === other.name);
      assert(!isUnclean, `granted a shrink of ${name} after a pod of ${other.name} was killed`);
      const goneAtMs = this.goneAtMs.get(other.name);
      if (goneAtMs === undefined) continue;
      const isUnknown = other.garbled && other.annotations.lastDownscaleMs !== undefined;
      assert(!isUnknown, `granted a shrink after ${other.name}, whose cooldown is unknown`);
      const endMs = goneAtMs + Math.max(zone.minTimeMs, other.minTimeMs);
      assert(this.cluster.nowMs >= endMs, `granted ${name} within the cooldown of ${other.name}`);
    }
  }

  checkPrepared(zone: ModelZone, to: number): void {
    for (const ordinal of dataLeaving(this.cluster, zone, to)) {
      const pod = podAt(zone, ordinal);
      assert(pod?.prepared, `${zone.name}-${ordinal} may leave unprepared`);
      assert(!pod?.failures, `${zone.name}-${ordinal} may leave after a failed flush`);
    }
  }

  checkRotationRefusal(seen: Cluster, cause: string): void {
    const isBlocked = cause === 'release' || cause === 'health-failed';
    assert(!(isBlocked && this.releases.isRollback(seen)), `"${cause}" holds a rollback`);
  }

  hearOfPodGrant(seen: Cluster, uids: string[], operation: string): void {
    const zone = seen.zones.find(({ pods }) => pods.some(({ uid }) => uid === uids[0]));
    if (!zone) return;
    const { name } = zone;
    const isRotation = operation !== 'eviction';
    const hasBegun =
      (this.begun.get(name) ?? 0) > seen.nowMs || (isRotation && this.rotating.has(name));
    const granted = zone.pods.filter(({ uid }) => uids.includes(uid));
    const howOf = (pod: ModelPod): Write['how'] => {
      if (!isRunning(pod) || hasShutDown(seen, pod)) return 'free';
      if (isRotation && pod.mark === 'force') return 'overridden';
      if (isOverdue(seen, zone, pod)) return 'overridden';
      return operation === 'hurried rotation' && seen.setup.ring ? 'overridden' : 'gated';
    };
    const seenAtMs = seen.nowMs;
    const promised = this.inFlight.flatMap((write) =>
      'uid' in write && this.canLand(write) ? write.uid : [],
    );
    this.inFlight.push(
      ...granted.map((pod) => ({ zone: name, uid: pod.uid, seenAtMs, how: howOf(pod) })),
    );
    this.begun.set(name, seen.nowMs + PERMIT_MS);
    if (isRotation && granted.some((pod) => howOf(pod) !== 'free')) this.rotating.add(name);

    assert(!this.paused, `granted in ${name} during a pause`);
    for (const pod of granted) {
      assert(
        !pod.preparationRecord,
        `${name}-${pod.ordinal} may be deleted while it is being prepared`,
      );
      if (isRotation && pod.mark !== 'force') this.releases.checkRotation(seen, zone, pod);
      if (isOverdue(seen, zone, pod)) this.count('overdue pod');
    }
    const gated = granted.filter((pod) => howOf(pod) === 'gated');
    if (gated.length === 0) return;
    const isRollback = isRotation && this.releases.isReturning(zone);
    if (isRollback && !queryPasses(seen)) this.count('rollback past the query');
    const mustAsk = !hasBegun && !isRollback && operation !== 'hurried rotation';
    assert(!mustAsk || queryPasses(seen), `began in ${name} against the health query`);
    this.checkBudget(seen, zone, gated, isRotation, promised);
  }

  private checkBudget(
    seen: Cluster,
    zone: ModelZone,
    pods: ModelPod[],
    isRotation: boolean,
    promised: string[],
  ): void {
    const { name } = zone;
    assert(seen.unreadable !== 'budgets', `granted pods of ${name} under an unknown budget`);
    if (seen.setup.partitioned && !isRotation) {
      this.count('eviction by partition');
      return this.checkOthersAreWell(seen, name, pods[0].ordinal);
    }
    this.checkOthersAreWell(seen, name);
    const down = this.troubled(seen, zone);
    // A pod that is unready, or has had a yes before, has taken its room already.
    if (pods.every(({ ordinal, uid }) => down.includes(ordinal) || promised.includes(uid))) return;
    const going = zone.pods.filter(({ uid }) => promised.includes(uid));
    const taken = new Set([...down, ...[...going, ...pods].map(({ ordinal }) => ordinal)]);
    assert(taken.size <= seen.setup.maxUnavailable, `${name} may have ${taken.size} pods down`);
  }

  canLand(write: Write): boolean {
    const zone = zoneNamed(this.cluster, write.zone);
    if (write.seenAtMs + WRITE_LIFETIME_MS <= this.cluster.nowMs) return false;
    if ('to' in write) return write.version === zone.version;
    return zone.pods.some((pod) => pod.uid === write.uid && !pod.terminating);
  }

  private ordinalsOf(write: Write): number[] {
    const zone = zoneNamed(this.cluster, write.zone);
    if ('to' in write) return leaving(this.cluster, zone, write.to);
    return zone.pods.filter(({ uid }) => uid === write.uid).map(({ ordinal }) => ordinal);
  }

  /** Called just before the write takes effect. */
  recordLanding(write: Write): void {
    const zone = zoneNamed(this.cluster, write.zone);
    for (const ordinal of this.ordinalsOf(write)) {
      const pod = podAt(zone, ordinal);
      // Its pod has gone since the yes, or a person has accepted what is left on it.
      if (!pod && write.how !== 'free' && zone.volumes[ordinal]) zone.volumes[ordinal].used = false;
      if (!pod) continue;
      if (write.how === 'gated') this.wounds.push({ zone, ordinal });
      if (write.how === 'overridden' && 'to' in write && pod.ran) {
        this.bypassed.push({ zone, pod, to: write.to });
      }
      const isTaken = write.how === 'gated' && 'uid' in write && pod.preparationRecord;
      assert(!isTaken, `${zone.name}-${ordinal} is deleted while prepared`);
    }
  }

  private recordExit(exit: Exit): void {
    const { zone, pod, code, atMs } = exit;
    for (const known of this.bypassed) if (known.pod === pod) known.goneAtMs = atMs;
    const { removedBy } = pod;
    const volume = zone.volumes[pod.ordinal];
    // A shrink accounts for a volume, unless it was a taking back or its pod was seen not to flush.
    const hasFailed = pod.preparationRecord && code !== undefined && (code !== 0 || !pod.prepared);
    const isShrunk =
      zone.shrinks[pod.ordinal]?.how !== 'free' &&
      (pod.ordinal >= zone.replicas || (removedBy && 'to' in removedBy));
    if (volume && isShrunk && !hasFailed) volume.used = false;
    if (!removedBy || !('to' in removedBy)) return;
    const isWatched =
      pod.preparationRecord || (isStateful(this.cluster) && pod.ordinal >= zone.replicas);
    if (code && isWatched) this.kills.push({ ...exit, replicas: zone.replicas });
    if (removedBy.how !== 'gated' || !pod.preparationRecord) return;
    if (pod.prepared) this.startCooldown(zone, atMs);
    this.count(code === undefined ? 'exit unseen' : code ? 'pod killed' : 'pod left');
  }

  private hasGrownBack({ zone, pod, replicas }: Oracle['kills'][number]): boolean {
    const isBack = zone.replicas > (isStateful(this.cluster) ? pod.ordinal : replicas);
    return isBack && outOfOrder(this.cluster, zone).length === 0;
  }

  checkAfterStep(): void {
    const { cluster } = this;
    for (const exit of cluster.exits) this.recordExit(exit);
    this.kills = this.kills.filter((kill) => !this.hasGrownBack(kill));
    this.bypassed = this.bypassed.filter(({ zone, to }) => zone.replicas <= to);
    this.wounds = this.wounds.filter(({ zone, ordinal }) =>
      outOfOrder(cluster, zone).includes(ordinal),
    );
    this.inFlight = this.inFlight.filter((write) => this.canLand(write));

    const gated = this.inFlight.filter(({ how }) => how === 'gated');
    const taken = [
      ...this.wounds.map(({ zone, ordinal }) => ({ zone: zone.name, ordinal })),
      ...gated.flatMap((write) => this.ordinalsOf(write).map((ordinal) => ({ ...write, ordinal }))),
    ];
    for (const one of taken) {
      const other = taken.find(
        ({ zone, ordinal }) =>
          zone !== one.zone && (!cluster.setup.partitioned || ordinal === one.ordinal),
      );
      assert(!other, `${one.zone} and ${other?.zone} are disrupted at once`);
    }
  }
}
