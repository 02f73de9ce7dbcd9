import assert from 'node:assert/strict';
import { DEFAULT_LIMITS, type DownscalePermit, emptyLedger } from '../../rules/ledger.ts';
import { released } from '../../rules/permits.ts';
import * as preparation from '../../rules/preparation.ts';
import { review, type Review } from '../../rules/review.ts';
import type { DownscaleRequest, Request, Verdict } from '../../rules/verdict.ts';
import { ASKED, NAMESPACE, uidOf } from './builders.ts';
import {
  changeSpec,
  type Cluster,
  copyOf,
  podAt,
  prepare,
  readGroup,
  readZone,
  zoneNamed,
} from './model-cluster.ts';
import { dataLeaving, type InFlight, isDead, Oracle } from './model-oracle.ts';

// The API server gives up on a write after this.
const WRITE_LIFETIME_MS = 34_000;
const PATIENCE_MS = 120_000;

interface Downscale extends DownscalePermit {
  stage: 'preparing' | 'admitted' | 'settling';
  shrank?: boolean;
}

export function shrinkOf(zone: string, from: number, to: number, byFollower = false): Request {
  const workload = { kind: 'StatefulSet', namespace: NAMESPACE, name: zone, uid: uidOf(zone) };
  const ranges = { from: { first: 0, count: from }, to: { first: 0, count: to } };
  return { kind: 'downscale', workload, ...ranges, byFollower, ...ASKED } as Request;
}

/** Stands in for the workflows: it asks the real rules, and lets the oracle hear each answer. */
export class Gate {
  readonly oracle: Oracle;
  ledger = emptyLedger();
  downscales: Downscale[] = [];
  /** The last review, whose advice may well be out of date. */
  advice?: Review;
  private early?: { cluster: Cluster; ledger: unknown };

  constructor(
    readonly cluster: Cluster,
    private readonly count: (outcome: string) => void,
  ) {
    this.oracle = new Oracle(cluster);
  }

  /** The next review decides on what is read now, however the cluster moves meanwhile. */
  readEarly(): void {
    this.early = { cluster: copyOf(this.cluster), ledger: this.ledger };
  }

  ask(requests: Request[]): void {
    // As in the workflow, a read is thrown away if the ledger has changed since.
    const seen = this.early?.ledger === this.ledger ? this.early.cluster : copyOf(this.cluster);
    if (seen === this.early?.cluster) this.count('stale read');
    const result = review(this.situationOf(seen, this.ledger), requests);
    const holders = this.ledger.downscales.map(({ holder }) => holder);
    this.advice = result;
    this.ledger = JSON.parse(JSON.stringify(result.ledger));
    for (const [name, { stampMs }] of Object.entries(result.repairs)) {
      if (stampMs !== undefined) zoneNamed(this.cluster, name).stampMs = stampMs;
    }
    for (const permit of result.ledger.downscales) {
      if (!holders.includes(permit.holder)) this.downscales.push({ ...permit, stage: 'preparing' });
    }
    for (const [index, request] of requests.entries()) {
      const verdict = result.verdicts[index];
      this.count(verdict.kind === 'refused' ? verdict.cause : `${request.kind} ${verdict.kind}`);
      if (verdict.kind === 'refused') assert.match(verdict.reason, /\w+ \w+/);
      if (request.kind === 'downscale') this.hearOfShrink(seen, request, verdict);
      else this.hearOfPods(seen, request, verdict);
    }
  }

  land(write: InFlight): void {
    if (!this.oracle.canLand(write)) return;
    this.oracle.noteLanding(write);
    const zone = zoneNamed(this.cluster, write.zone);
    if ('to' in write) changeSpec(zone, { replicas: write.to });
    else zone.pods.find(({ uid }) => uid === write.uid)!.terminating = true;
    if (!write.harmless) this.count('to' in write ? 'shrink stored' : 'pod deleted');
  }

  advance(downscale: Downscale): void {
    const { stage, order, zone } = downscale;
    if (stage === 'settling') return this.settle(downscale);
    if (order.recovery || zoneNamed(this.cluster, zone).replicas !== order.from.count) {
      return this.withdraw(downscale);
    }
    // It asks first, so that pods can change between their POST and the next step's yes.
    const found = preparation.confirmDownscale(
      this.situationOf(this.cluster, { ...emptyLedger(), memory: order.memory }),
      order,
    );
    if (found.kind === 'unprepared') this.preparePods(downscale);
    if (found.kind === 'confirmed') this.admit(downscale);
    if (this.cluster.nowMs > order.grantedAtMs + PATIENCE_MS) this.withdraw(downscale);
  }

  /** Fences, and starts the cooldown if the workload has shrunk. */
  withdraw(downscale: Downscale): void {
    if (downscale.stage === 'settling') return;
    const zone = zoneNamed(this.cluster, downscale.zone);
    zone.fence = preparation.fenceValue(downscale.order, this.cluster.nowMs);
    zone.version++;
    downscale.shrank = preparation.hasShrunk(readZone(this.cluster, zone), downscale.order);
    if (downscale.shrank) zone.stampMs = this.cluster.nowMs;
    downscale.stage = 'settling';
  }

  terminate({ holder }: Downscale): void {
    this.downscales = this.downscales.filter((running) => running.holder !== holder);
    this.ledger = released(this.ledger, { holder }, this.cluster.nowMs);
    this.count('terminated');
  }

  /** Temporal loses its data, and the new group has only the copy in the cluster. */
  loseEverything(): void {
    for (const downscale of this.downscales) this.terminate(downscale);
    const { pause, downscales, pods, memory } = this.ledger;
    this.ledger = { ...emptyLedger(), pause, downscales, pods, memory };
    this.advice = undefined;
  }

  setPaused(paused: boolean): void {
    const pause = paused ? { sinceMs: this.cluster.nowMs } : undefined;
    this.ledger = { ...this.ledger, pause };
    this.oracle.paused = paused;
    if (paused) for (const downscale of this.downscales) this.withdraw(downscale);
  }

  private situationOf(cluster: Cluster, ledger: Gate['ledger']) {
    return {
      snapshot: readGroup(cluster),
      ledger,
      limits: DEFAULT_LIMITS,
      nowMs: cluster.nowMs,
      readByMs: this.cluster.nowMs,
    };
  }

  private hearOfShrink(seen: Cluster, { workload, to }: DownscaleRequest, verdict: Verdict): void {
    const zone = zoneNamed(seen, workload.name);
    const isHarmless = dataLeaving(zone, to.count).length === 0;
    if (verdict.kind === 'downscaling' && !isHarmless) {
      this.oracle.checkShrinkGrant(seen, zone.name);
    }
    const isRepaired = Object.keys(this.advice!.repairs).length > 0;
    if (verdict.kind === 'refused' && verdict.cause === 'cooldown' && !isRepaired) {
      this.oracle.checkCooldownRefusal(seen, zone.name, verdict.untilMs);
    }
    if (verdict.kind === 'refused' && verdict.cause === 'pause') {
      assert(!isHarmless, `a pause holds pods of ${zone.name} that never ran`);
    }
    if (verdict.kind !== 'free') return;
    assert(isHarmless, `pods of ${zone.name} that hold data leave without a permit`);
    const write = { zone: zone.name, to: to.count, version: zone.version, harmless: true };
    this.land({ ...write, expiresAtMs: seen.nowMs + WRITE_LIFETIME_MS });
  }

  private hearOfPods(seen: Cluster, request: Request, verdict: Verdict): void {
    const pods = seen.zones.flatMap((zone) => zone.pods.map((pod) => ({ zone, pod })));
    const asked = pods.find(({ pod }) => request.kind === 'eviction' && pod.uid === request.uid);
    const isIdle = asked !== undefined && (!asked.pod.ran || asked.pod.terminating);
    assert.equal(verdict.kind === 'free', isIdle, 'just the pods that serve nobody are free to go');
    if (verdict.kind !== 'granted') return;

    const granted = pods.filter(({ pod }) => verdict.pods.some(({ uid }) => uid === pod.uid));
    const writes = granted.map(({ zone, pod }) => ({
      zone: zone.name,
      uid: pod.uid,
      harmless: isDead(pod),
      expiresAtMs: seen.nowMs + WRITE_LIFETIME_MS,
    }));
    const harmful = writes.filter(({ harmless }) => !harmless);
    const uids = harmful.map(({ uid }) => uid);
    if (harmful.length > 0) this.oracle.checkPodGrant(seen, harmful[0].zone, uids);
    this.oracle.inFlight.push(...writes);
  }

  private preparePods({ zone: name, order }: Downscale): void {
    const zone = zoneNamed(this.cluster, name);
    for (const { ordinal } of preparation.unpreparedLeavers(readZone(this.cluster, zone), order)) {
      const pod = podAt(zone, ordinal!);
      if (pod?.ran && !pod.terminating) prepare(pod, order.owner, order.grantedAtMs);
    }
  }

  private admit(downscale: Downscale): void {
    const { cluster, oracle } = this;
    const zone = zoneNamed(cluster, downscale.zone);
    const to = downscale.order.to.count;
    const harmless = dataLeaving(zone, to).length === 0;
    if (!harmless) oracle.checkShrinkGrant(cluster, zone.name);
    oracle.checkPrepared(zone, to);
    const expiresAtMs = cluster.nowMs + WRITE_LIFETIME_MS;
    oracle.inFlight.push({ zone: zone.name, to, version: zone.version, harmless, expiresAtMs });
    downscale.stage = 'admitted';
  }

  private settle(downscale: Downscale): void {
    const { holder, order, shrank } = downscale;
    const zone = zoneNamed(this.cluster, downscale.zone);
    const read = readZone(this.cluster, zone);
    const noted = preparation.notedPods(read, order.owner);
    const staying = noted.filter((pod) => preparation.stays(read, pod));
    for (const { ordinal } of staying) {
      assert(ordinal! < zone.replicas, `${zone.name}-${ordinal} is undone though it is leaving`);
      Object.assign(podAt(zone, ordinal!)!, { prepared: false, note: undefined });
      this.count('undone');
    }
    if (staying.length < noted.length) return;
    this.oracle.checkNonePrepared(zone);
    if (shrank) zone.stampMs = this.cluster.nowMs;
    this.downscales = this.downscales.filter((running) => running !== downscale);
    const outcome = { kind: shrank ? 'done' : 'not-stored', reason: 'as the model chose' } as const;
    this.ledger = released(this.ledger, { holder, outcome }, this.cluster.nowMs);
  }
}
