import type { ShrinkStep } from '../../rules/next-step.ts';
import { type PodExit, podExitOf, mergedExits, uncleanAmong } from '../../rules/exits.ts';
import { growthOf, isRetiring } from '../../rules/target.ts';
import { changedVolumes, volumeOf } from '../../rules/volumes.ts';
import { dataHolders, unusedOrdinals } from '../../rules/zone.ts';
import { isRunning, undo } from './model-application.ts';
import {
  annotate,
  changeSpec,
  type Cluster,
  type Exit,
  isStateful,
  type ModelZone,
  podAt,
  zoneNamed,
} from './model-cluster.ts';
import { readGroup, readPod, readWorkload, readZone } from './model-reader.ts';

/** Stands in for what a worker does from its watch, and for its calls about a delay. */
export class Worker {
  /** By the downscale whose preparation record they had. */
  readonly departures = new Map<string, PodExit[]>();

  constructor(private readonly cluster: Cluster) {}

  watch(): void {
    const { exits, setup, zones } = this.cluster;
    for (const exit of exits) this.recordDeparture(exit);
    if (setup.volumes) for (const zone of zones) this.recordEmptyVolumes(zone);
  }

  growFollowers(): void {
    const { cluster } = this;
    if (cluster.setup.source === 'none') return;
    const snapshot = readGroup(cluster);
    for (const zone of snapshot.zones) {
      const replicas = growthOf(snapshot, zone, cluster.nowMs)?.count;
      if (replicas !== undefined) changeSpec(zoneNamed(cluster, zone.name), { replicas });
    }
  }

  /** Tells the leaving pods to retire, and returns the count that their timestamps allow. */
  retire({ workload, from, count, delay }: ShrinkStep): {
    count: number;
    mostDataHolders?: number;
  } {
    const { cluster } = this;
    const zone = zoneNamed(cluster, workload.name);
    if (!delay) return { count };
    if (!zone.uid) return { count: from.count };
    const holders = dataHolders(readZone(cluster, zone), { first: 0, count });
    const waiting = holders.filter((holder) => {
      const pod = podAt(zone, holder.ordinal!);
      if (!pod || !isRunning(pod)) return true;
      pod.retiringSinceMs ??= cluster.nowMs;
      return pod.retiringSinceMs + delay.lengthMs > cluster.nowMs;
    });
    const reachable = waiting.length > 0 ? waiting.at(-1)!.ordinal! + 1 : count;
    const elapsed = holders.filter(({ ordinal }) => ordinal! >= reachable);
    return { count: reachable, mostDataHolders: elapsed.length };
  }

  /** Sends the DELETEs that no downscale waits for, and returns how many pods answered. */
  undoInBackground(): number {
    const { cluster } = this;
    const snapshot = cluster.setup.source === 'mirror' ? readGroup(cluster) : undefined;
    let undone = 0;
    for (const zone of cluster.zones.filter(({ uid }) => uid)) {
      const workload = readWorkload(cluster, zone);
      const back: number[] = [];
      for (const pod of zone.pods) {
        const isOutOfRange = isStateful(cluster) && pod.ordinal >= zone.replicas;
        if (pod.preparationRecord || pod.terminating || isOutOfRange) continue;
        if (snapshot && !isRetiring(snapshot, pod.ordinal, cluster.nowMs)) {
          pod.retiringSinceMs = undefined;
        }
        const isOwed = pod.undoPending || (pod.ready && volumeOf(workload, pod.ordinal).prepared);
        if (!isOwed || cluster.setup.flushes === 'in the POST' || !undo(cluster, zone, pod)) {
          continue;
        }
        Object.assign(pod, { undoPending: undefined, firstPost: undefined });
        back.push(pod.ordinal);
      }
      annotate(zone, { volumes: changedVolumes(workload, [back, { prepared: undefined }]) });
      undone += back.length;
    }
    return undone;
  }

  private recordDeparture({ zone, pod, code, atMs }: Exit): void {
    const isOutOfRange = isStateful(this.cluster) && pod.ordinal >= zone.replicas;
    if (!zone.uid || !(pod.preparationRecord || isOutOfRange)) return;
    const workload = readWorkload(this.cluster, zone);
    const departure = podExitOf(workload, readPod(workload, pod, code), atMs);
    const owner = pod.preparationRecord?.owner;
    if (owner) this.departures.set(owner, [...(this.departures.get(owner) ?? []), departure]);
    const unclean = uncleanAmong(workload, [departure]);
    if (unclean.length === 0) return;
    annotate(zone, {
      uncleanExits: mergedExits(zone.annotations.uncleanExits ?? [], unclean),
      volumes: changedVolumes(workload, [[pod.ordinal], { emptyAtMs: undefined }]),
    });
  }

  private recordEmptyVolumes(zone: ModelZone): void {
    const { cluster } = this;
    const isRecordedEmpty = (ordinal: number) =>
      zone.annotations.volumes?.some(
        ({ first, count, emptyAtMs }) => emptyAtMs && ordinal >= first && ordinal < first + count,
      ) ?? false;
    if (!zone.uid || zone.pods.every((pod) => pod.ran !== isRecordedEmpty(pod.ordinal))) return;
    const read = readZone(cluster, zone);
    const unused = unusedOrdinals(read).filter((ordinal) => !isRecordedEmpty(ordinal));
    const used = zone.pods.filter(({ ran }) => ran).map(({ ordinal }) => ordinal);
    const volumes = changedVolumes(
      read.workload,
      [unused, { emptyAtMs: cluster.nowMs }],
      [used, { emptyAtMs: undefined }],
    );
    annotate(zone, { volumes });
  }
}
