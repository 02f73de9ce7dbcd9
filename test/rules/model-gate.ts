import assert from 'node:assert/strict';
import { memoryText } from '../../kube/group-backup.ts';
import * as ledgers from '../../rules/ledger.ts';
import { type Release, released } from '../../rules/permits.ts';
import { reconcile, type Reconciliation } from '../../rules/reconcile.ts';
import type { DownscaleRequest, Request, Verdict } from '../../rules/verdict.ts';
import { forgetPodless } from './model-application.ts';
import {
  annotate,
  type Cluster,
  copyOf,
  isStateful,
  podAt,
  type ModelZone,
  store,
  type Write,
  zoneNamed,
} from './model-cluster.ts';
import { DataJudge } from './model-data.ts';
import { Downscale } from './model-downscale.ts';
import { Oracle } from './model-oracle.ts';
import { readGroup } from './model-reader.ts';
import { checkCooldownRefusal, checkEvictionAnswer, checkShrinkRefusal } from './model-refusals.ts';
import { dataLeaving } from './model-state.ts';
import { Worker } from './model-worker.ts';

type Ledger = ledgers.Ledger;

/** Stands in for the group workflow: it asks the real rules, and lets the judges hear each answer. */
export class Gate {
  readonly oracle: Oracle;
  readonly data: DataJudge;
  readonly worker: Worker;
  ledger = ledgers.emptyLedger();
  downscales: Downscale[] = [];
  /** The last reconcile, whose next steps may well be out of date. */
  lastResult?: Reconciliation;
  /** What is copied into the cluster. */
  private backup = this.ledger;
  private acknowledgedAtMs?: number;
  private early?: { cluster: Cluster; ledger: Ledger };

  constructor(
    readonly cluster: Cluster,
    readonly count: (outcome: string) => void,
  ) {
    this.oracle = new Oracle(cluster, count);
    this.data = new DataJudge(cluster, this.oracle, count);
    this.worker = new Worker(cluster);
  }

  afterStep(): void {
    const { cluster } = this;
    // Where Zonegate is not shown the ring, the ring forgets by itself.
    if (!cluster.setup.ring) for (const zone of cluster.zones) forgetPodless(cluster, zone);
    this.worker.watch();
    this.oracle.checkAfterStep();
    this.data.checkAfterStep();
    cluster.exits = [];
    cluster.nowMs++;
  }

  /** The next reconcile decides on what is read now, however the cluster moves meanwhile. */
  readEarly(): void {
    this.early = { cluster: copyOf(this.cluster), ledger: this.ledger };
  }

  /** A reconcile that a watch event has caused. */
  look(): void {
    this.early = undefined;
    this.ask([]);
  }

  ask(requests: Request[]): void {
    const { cluster, oracle, acknowledgedAtMs } = this;
    // As in the workflow, a read is thrown away if the ledger has changed since.
    const seen = this.early?.ledger === this.ledger ? this.early.cluster : copyOf(cluster);
    if (seen === this.early?.cluster) this.count('stale read');
    const before = { ...this.ledger, memory: this.ledger.memory ?? this.copiedMemory() };
    const result = reconcile({ ...this.situationOf(seen, before), acknowledgedAtMs }, requests);
    this.lastResult = result;
    this.ledger = JSON.parse(JSON.stringify(result.ledger));
    this.repair(seen, before, result);
    this.backup = this.ledger;
    oracle.onReconcile(seen);

    for (const permit of this.ledger.downscales) {
      if (before.downscales.some(({ holder }) => holder === permit.holder)) continue;
      this.downscales.push(new Downscale(this, permit));
      if (!permit.order.recovery) oracle.checkStart(seen, permit.zone, permit.order.to.count);
    }
    for (const [index, request] of requests.entries()) {
      const verdict = result.verdicts[index];
      this.count(verdict.kind === 'refused' ? verdict.cause : `${request.kind} ${verdict.kind}`);
      if (verdict.kind === 'refused') assert.match(verdict.reason, /\w+ \w+/);
      if (verdict.kind === 'refused' && verdict.reason.includes('in the ring')) {
        this.count('held by the ring');
      }
      if (request.kind === 'downscale') this.hearOfShrink(seen, request, verdict);
      else this.hearOfPods(seen, request, verdict);
    }
  }

  situationOf(seen: Cluster, ledger: Ledger, isRingOnly = false): ledgers.Situation {
    return {
      snapshot: readGroup(seen, ledger.memory, isRingOnly),
      ledger,
      limits: ledgers.DEFAULT_LIMITS,
      nowMs: seen.nowMs,
      readByMs: this.cluster.nowMs,
    };
  }

  /** A downscale's yes. */
  admit(zone: ModelZone, to: number): void {
    const { cluster, oracle } = this;
    const isHarmless = dataLeaving(cluster, zone, to).length === 0;
    oracle.inFlight.push(this.data.shrinkOf(cluster, zone, to, isHarmless ? 'free' : 'gated'));
    if (!isHarmless) oracle.checkShrinkGrant(cluster, zone.name);
    oracle.checkPrepared(zone, to);
  }

  land(write: Write): void {
    if (!this.oracle.canLand(write)) return;
    this.oracle.recordLanding(write);
    this.data.recordLanding(write);
    store(this.cluster, write);
    this.count(`${write.how} ${'to' in write ? 'shrink' : 'deletion'}`);
    if (!isStateful(this.cluster) && 'to' in write && write.how === 'gated') {
      this.count('Deployment shrunk');
    }
  }

  /** With no outcome, the downscale was terminated. */
  release(downscale: Downscale, outcome?: Release['outcome']): void {
    this.downscales = this.downscales.filter((running) => running !== downscale);
    this.ledger = released(this.ledger, { holder: downscale.holder, outcome }, this.cluster.nowMs);
    this.count(`ended ${outcome?.kind ?? 'by force'}`);
  }

  /** Temporal loses its data, and the new group has only the copy in the cluster. */
  loseEverything(): void {
    const downscales = this.backup.downscales.map((permit) => ({
      zone: permit.zone,
      holder: permit.order.owner,
      order: { ...permit.order, memory: undefined, recovery: true },
      abandoned: true,
    }));
    const { pause } = this.ledger;
    this.ledger = { ...ledgers.emptyLedger(), pause, downscales, pods: this.backup.pods };
    this.downscales = [];
    this.lastResult = this.acknowledgedAtMs = undefined;
    this.count('Temporal lost');
  }

  /** A worker of version 1 keeps only the fields that it knows. */
  passThroughVersion1(): void {
    const { pause, downscales, pods, setbacks, followed, sizes, rotation } = this.ledger;
    this.ledger = { pause, downscales, pods, setbacks, followed, sizes, rotation };
    this.count('version 1');
  }

  setPaused(paused: boolean): void {
    const change = paused
      ? { pause: { sinceMs: this.cluster.nowMs } }
      : { pause: undefined, setbacks: {} };
    this.ledger = { ...this.ledger, ...change };
    this.oracle.paused = paused;
    if (paused) for (const downscale of this.downscales) downscale.withdraw();
  }

  acknowledge(): void {
    this.acknowledgedAtMs = this.cluster.nowMs;
    this.oracle.acknowledge();
    this.look();
  }

  private copiedMemory(): ledgers.Memory {
    return JSON.parse(memoryText(this.backup.memory) ?? 'null') ?? ledgers.emptyMemory();
  }

  private repair(seen: Cluster, before: Ledger, { repairs }: Reconciliation): void {
    for (const [name, records] of Object.entries(repairs)) {
      const [read, live] = [zoneNamed(seen, name), zoneNamed(this.cluster, name)];
      if (read.uid !== live.uid) continue;
      if (read.version === live.version || !(records.volumes ?? records.uncleanExits)) {
        annotate(live, records);
        this.count('repaired');
        continue;
      }
      // The write conflicts. With the memory as it was, the next reconcile finds the repair again.
      const known = ledgers.memoryOf(before, name);
      const memory = this.ledger.memory!;
      memory.zones = memory.zones.map((one) => (one.workload.name === read.name && known) || one);
    }
  }

  private hearOfShrink(seen: Cluster, { workload, to }: DownscaleRequest, verdict: Verdict): void {
    const zone = zoneNamed(seen, workload.name);
    const isHarmless = dataLeaving(seen, zone, to.count).length === 0;
    if (verdict.kind === 'downscaling' && !isHarmless) {
      this.oracle.checkShrinkGrant(seen, zone.name);
    }
    if (verdict.kind === 'refused') {
      const isRepaired = Object.keys(this.lastResult!.repairs).length > 0;
      if (verdict.cause === 'cooldown' && !isRepaired) {
        checkCooldownRefusal(seen, zone.name, verdict.untilMs);
        if (seen.zones.some(({ uid }) => !uid)) this.count('cooldown beside an orphaned zone');
      }
      checkShrinkRefusal(seen, zone, to.count, verdict.cause);
    }
    if (verdict.kind !== 'free') return;
    assert(isHarmless, `pods of ${zone.name} that hold data leave without a permit`);
    const [pod, volume] = [podAt(zone, to.count), zone.volumes[to.count]];
    if (pod && volume?.madeAtMs < pod.createdAtMs) this.count('taken back after a shrink');
    this.land(this.data.shrinkOf(seen, zone, to.count, 'free'));
  }

  private hearOfPods(seen: Cluster, request: Request, verdict: Verdict): void {
    const { oracle } = this;
    if (request.kind === 'eviction') checkEvictionAnswer(seen, request.uid, verdict);
    if (request.kind === 'rotation' && verdict.kind === 'refused') {
      oracle.checkRotationRefusal(seen, verdict.cause);
    }
    if (verdict.kind !== 'granted') return;
    const uids = verdict.pods.map(({ uid }) => uid);
    const isHurried = request.kind === 'rotation' && request.isHurried;
    oracle.hearOfPodGrant(seen, uids, isHurried ? 'hurried rotation' : request.kind);
  }
}
