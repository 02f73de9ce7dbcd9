import assert from 'node:assert/strict';
import { diskOf, push, QUORUM, serves } from './model-application.ts';
import {
  type Cluster,
  isStateful,
  leaving,
  type ModelZone,
  ordinals,
  podAt,
  type Shrink,
  type Write,
} from './model-cluster.ts';
import type { Oracle } from './model-oracle.ts';
import { counts } from './model-state.ts';

// Judges what a client of the application would notice, whichever promises were kept. Pods also
// crash and people override, so a loss is a violation only where one of Zonegate's yeses led to it.

export const MOST_PODS = 5;

/** A member of the ring that takes no writes. */
interface Outage {
  zone: ModelZone;
  ordinal: number;
  sinceMs: number;
  /** Set where Zonegate let a pod that was serving be stopped. */
  grant?: Write;
}

export class DataJudge {
  private outages: Outage[] = [];
  /** By disk, from the shrink that removes it until it is wanted again. */
  private readonly faults = new Map<string, string>();
  private key = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly oracle: Oracle,
    private readonly count: (outcome: string) => void,
  ) {
    for (const key of ordinals(0, MOST_PODS)) push(cluster, key);
  }

  /** A yes to a shrink, with what could be known against it in `seen`. */
  shrinkOf(seen: Cluster, zone: ModelZone, to: number, how: Shrink['how']): Shrink {
    const kill = this.oracle.kills.find((known) => known.zone.name !== zone.name);
    const faults = new Map<string, string>();
    for (const ordinal of how === 'overridden' ? [] : leaving(seen, zone, to)) {
      const pod = podAt(zone, ordinal);
      const disk = diskOf(seen, zone, ordinal);
      if (!pod?.ran && !zone.volumes[ordinal]?.used) continue;
      if (kill) faults.set(disk, 'after a pod of another zone was killed');
      if (!pod?.prepared) faults.set(disk, 'unprepared');
      if (pod?.failures) faults.set(disk, 'after its flush had failed');
    }
    return { zone: zone.name, seenAtMs: seen.nowMs, how, to, version: zone.version, faults };
  }

  recordLanding(write: Write): void {
    if ('to' in write) for (const [disk, fault] of write.faults) this.faults.set(disk, fault);
  }

  checkAfterStep(): void {
    push(this.cluster, this.key++ % MOST_PODS);
    this.checkWrites();
    this.checkReads();
  }

  /** Some key belongs to any two members of different zones, so two outages are a failed write. */
  private checkWrites(): void {
    const { cluster, oracle } = this;
    const earlier = this.outages;
    this.outages = [];
    for (const zone of cluster.zones.filter(counts)) {
      for (const ordinal of zone.members) {
        const pod = podAt(zone, ordinal);
        if (serves(cluster, pod)) continue;
        const grant = pod?.removedBy?.how === 'gated' ? pod.removedBy : undefined;
        const known = earlier.find((one) => one.zone === zone && one.ordinal === ordinal);
        if (oracle.acknowledged.includes(`${zone.name}-${ordinal}`)) continue;
        this.outages.push(known ?? { zone, ordinal, sinceMs: cluster.nowMs, grant });
      }
    }
    for (const { zone, ordinal, grant } of this.outages) {
      for (const other of this.outages) {
        if (other.zone === zone || (cluster.setup.partitioned && other.ordinal !== ordinal)) {
          continue;
        }
        const isToBlame = grant && (other.grant || other.sinceMs < grant.seenAtMs);
        const both = `${zone.name}-${ordinal} was stopped beside ${other.zone.name}-${other.ordinal}`;
        const state = other.grant ? 'was let go too' : 'was down already';
        assert(!isToBlame, `a write fails: ${both}, which ${state}`);
        if (!earlier.includes(other)) this.count('write failed by mishap');
      }
    }
  }

  private disksOf(zone: ModelZone, wanted: number[]): string[] {
    return wanted.map((ordinal) => diskOf(this.cluster, zone, ordinal));
  }

  private checkReads(): void {
    const { cluster, faults } = this;
    if (faults.size === 0) return;
    const mounted = new Set<string>();
    for (const zone of cluster.zones) {
      const present = zone.pods.map(({ ordinal }) => ordinal);
      const staying = isStateful(cluster)
        ? ordinals(0, zone.replicas)
        : present.filter(
            (ordinal) =>
              !podAt(zone, ordinal)!.terminating &&
              !leaving(cluster, zone, zone.replicas).includes(ordinal),
          );
      for (const disk of this.disksOf(zone, staying)) faults.delete(disk);
      for (const disk of this.disksOf(zone, [...staying, ...present])) mounted.add(disk);
    }
    for (const [disk, fault] of faults) {
      if (mounted.has(disk)) continue;
      const isLost = cluster.disks
        .get(disk)
        ?.some(
          ({ disks, inStorage }) =>
            !inStorage && disks.filter((one) => mounted.has(one)).length < QUORUM,
        );
      assert(!isLost, `an acknowledged write is lost: ${disk} was let go ${fault}`);
    }
  }
}
