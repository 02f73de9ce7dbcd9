import assert from 'node:assert/strict';
import { uncleanAmong } from '../../rules/exits.ts';
import { type DownscaleOrder, type DownscalePermit, emptyLedger } from '../../rules/ledger.ts';
import type { DownscaleEnding } from '../../rules/permits.ts';
import * as preparation from '../../rules/preparation.ts';
import type { Zone } from '../../rules/snapshot.ts';
import { changedVolumes } from '../../rules/volumes.ts';
import { isRunning, post, undo } from './model-application.ts';
import {
  annotate,
  type Cluster,
  isStateful,
  type ModelPod,
  type ModelZone,
  ordinals,
  podAt,
  zoneNamed,
} from './model-cluster.ts';
import type { Gate } from './model-gate.ts';
import { ENDPOINT, incarnationOf, readZone } from './model-reader.ts';

const PATIENCE_MS = 120_000;

/** Stands in for the downscale workflow and its activities. Each `advance` is one of their steps. */
export class Downscale {
  readonly holder: string;
  private readonly order: DownscaleOrder;
  private readonly cluster: Cluster;
  private readonly zone: ModelZone;
  private isPrepared = false;
  private ending?: { kind: DownscaleEnding; sinceMs: number };
  /** The pods that had its preparation record when it looked for any to undo. */
  private readonly withRecord = new Set<ModelPod>();
  private readonly stayed = new Set<ModelPod>();

  constructor(
    private readonly gate: Gate,
    { holder, order, zone }: DownscalePermit,
  ) {
    this.holder = holder;
    this.order = order;
    this.cluster = gate.cluster;
    this.zone = zoneNamed(gate.cluster, zone);
  }

  advance(): void {
    const { cluster, order, zone } = this;
    if (this.ending) return this.settle();
    if (order.recovery || zone.uid !== order.workload.uid) return this.withdraw();
    if (this.isPrepared && zone.replicas < order.from.count) return this.end('done');
    if (zone.replicas !== order.from.count) return this.withdraw();
    if (cluster.nowMs > order.grantedAtMs + PATIENCE_MS) return this.withdraw('not-stored');
    if (!this.isPrepared) return this.prepare();

    const ledger = { ...emptyLedger(), memory: order.memory };
    const found = preparation.confirmDownscale(this.gate.situationOf(cluster, ledger, true), order);
    if (found.kind === 'unprepared') this.isPrepared = false;
    if (found.kind === 'confirmed') this.gate.admit(zone, order.to.count);
  }

  /** Fences off any write in flight, and then looks whether the workload has shrunk after all. */
  withdraw(kind: DownscaleEnding = 'withdrawn'): void {
    const { cluster, order, zone } = this;
    if (this.ending) return;
    if (zone.uid === order.workload.uid) {
      annotate(zone, { fence: preparation.fenceValue(order, cluster.nowMs) });
    }
    this.end(zone.uid && preparation.hasShrunk(readZone(cluster, zone), order) ? 'done' : kind);
  }

  private end(kind: DownscaleEnding): void {
    const { cluster, order, zone } = this;
    this.ending = { kind, sinceMs: cluster.nowMs };
    const isRecorded = (zone.annotations.lastDownscaleMs ?? 0) > order.grantedAtMs;
    if (kind === 'done' && !isRecorded) annotate(zone, { lastDownscaleMs: cluster.nowMs });
  }

  private podWith(uid: string | undefined): ModelPod | undefined {
    return this.zone.pods.find((pod) => pod.uid === uid);
  }

  private prepare(): void {
    const { cluster, order, zone } = this;
    const due = preparation.unpreparedPods(readZone(cluster, zone), order);
    const answers = due.map((leaver) => this.call(this.podWith(leaver.pod?.uid)));
    this.isPrepared = answers.every((answer) => answer === 'prepared');
    if (!answers.includes('failed')) return;
    this.gate.count('flush failed');
    this.withdraw('failed');
  }

  private call(pod: ModelPod | undefined): 'prepared' | 'failed' | 'later' {
    const { owner, grantedAtMs: sinceMs } = this.order;
    if (!pod || pod.terminating || pod.hung || !isRunning(pod)) return 'later';
    const start = incarnationOf(pod);
    const first = pod.firstPost?.start === start ? pod.firstPost : undefined;
    if (first?.failure) return 'failed';
    if (!first && !pod.ready) return 'later';

    const counters = first?.counters ?? { failures: pod.failures };
    post(this.cluster, this.zone, pod);
    const failure = pod.failures > counters.failures ? 'failures rose' : undefined;
    pod.preparationRecord = {
      owner,
      sinceMs,
      endpoint: ENDPOINT,
      openCallsMs: [],
      preparedAs: start,
    };
    pod.firstPost = { start, counters, failure };
    return failure ? 'failed' : 'prepared';
  }

  private undo(pod: ModelPod): void {
    const { cluster, gate, zone } = this;
    const isLeaving = isStateful(cluster) && pod.ordinal >= zone.replicas;
    assert(!isLeaving, `${zone.name}-${pod.ordinal} is undone though it is leaving`);
    if (cluster.setup.flushes === 'in the POST') {
      // Without a volume, the data that was not flushed would go with the pod.
      const mustStay = !cluster.setup.volumes && pod.failures > 0;
      Object.assign(pod, { preparationRecord: undefined, mark: mustStay ? pod.mark : 'undo' });
      if (!mustStay) gate.count('restarted to undo');
    } else if (undo(cluster, zone, pod)) {
      Object.assign(pod, {
        preparationRecord: undefined,
        firstPost: undefined,
        undoPending: undefined,
      });
      gate.count('undone');
    } else if (cluster.nowMs > this.ending!.sinceMs + PATIENCE_MS) {
      Object.assign(pod, { preparationRecord: undefined, undoPending: true });
    }
  }

  private settle(): void {
    const { cluster, gate, order, zone } = this;
    let { kind } = this.ending!;
    if (zone.uid) {
      const read = readZone(cluster, zone);
      for (const seen of preparation.podsRecordedFor(read, order.owner)) {
        const pod = this.podWith(seen.uid)!;
        this.withRecord.add(pod);
        if (preparation.stays(read, seen)) this.undo(pod);
        if (!pod.preparationRecord) this.stayed.add(pod);
      }
      if (zone.pods.some(({ preparationRecord }) => preparationRecord?.owner === order.owner)) {
        return;
      }
      if (this.record(read) === 'unclean' && kind === 'done') kind = 'unclean';
    }
    gate.release(this, { kind, reason: 'as the model chose' });
  }

  /** Records on the workload when the pods were gone, and what they left on their volumes. */
  private record({ workload }: Zone): 'clean' | 'unclean' {
    const { cluster, order, zone } = this;
    const isStored = this.ending!.kind === 'done';
    const departures = this.gate.worker.departures.get(order.owner) ?? [];
    const isUnclean = uncleanAmong(workload, departures).length > 0;
    if (isStored) annotate(zone, { lastDownscaleMs: cluster.nowMs });

    const departed = departures.map(({ ordinal }) => ordinal!);
    const gone = ordinals(order.to.count, isStored ? order.from.count : 0).filter(
      (ordinal) => departed.includes(ordinal) || !podAt(zone, ordinal) || ordinal >= zone.replicas,
    );
    const unanswered = [...this.withRecord].filter(
      (pod) => pod.undoPending || !this.podWith(pod.uid),
    );
    const called = [...gone, ...departed, ...unanswered.map(({ ordinal }) => ordinal)];
    const mayHoldData = [
      ...zone.pods.filter(({ ran }) => ran),
      ...this.stayed,
      ...departures.filter(({ hasRestarted }) => hasRestarted),
    ].map(({ ordinal }) => ordinal);
    const isFlushed = (ordinal: number) =>
      !mayHoldData.includes(ordinal) && (departed.includes(ordinal) || ordinal >= zone.replicas);
    const flushed = this.isPrepared && !isUnclean ? gone.filter(isFlushed) : [];
    if (cluster.setup.volumes) {
      const volumes = changedVolumes(
        workload,
        [cluster.setup.flushes === 'on exit' ? called : [], { prepared: true }],
        [flushed, { emptyAtMs: cluster.nowMs }],
      );
      annotate(zone, { volumes });
    }
    return isUnclean ? 'unclean' : 'clean';
  }
}
