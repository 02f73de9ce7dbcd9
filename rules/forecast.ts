import { withSoakStart } from './canary.ts';
import { type BatchStep, requestFor, type ShrinkStep } from './next-step.ts';
import {
  caughtUp,
  resized,
  withLastDownscale,
  withoutAging,
  withReplaced,
  withSourceAt,
} from './forecast-effects.ts';
import { downscalePermitOf, type Situation } from './ledger.ts';
import { applyMemory } from './memory.ts';
import { valueOr } from './parsed.ts';
import { reconcile, type Reconciliation } from './reconcile.ts';
import { findZone, withZone, type Zone } from './snapshot.ts';
import { growthOf } from './target.ts';
import { formatDuration } from './time.ts';
import type { Refusal, Request } from './verdict.ts';
import {
  isBypassed,
  isGuardedByKeys,
  type Range,
  refOf,
  scaledThrough,
  zoneName,
} from './workload.ts';
import { dataHolders, leavingPods } from './zone.ts';

export interface Step {
  /** The earliest that it can happen. */
  atMs: number;
  zone: string;
  action: 'grow' | 'shrink' | 'retire' | 'rotate' | 'wait' | 'stuck';
  text: string;
  pods: string[];
}

export interface PlannedChange {
  zone: string;
  count: number;
}

/** A wait that the running rotation is in, and that only its workflow knows of. */
export interface PacingWait {
  reason: string;
  untilMs: number;
}

// This is enough to rotate three zones of the largest size one pod at a time.
const MAX_ROUNDS = 50_000;
const ASKED_BY = 'plan';

/** Simulates a group under the real rules, with pods that start and stop at once. */
export function forecast(start: Situation, change?: PlannedChange, pacing?: PacingWait): Step[] {
  return new Forecast(start, change, pacing).run();
}

function leavingNames(zone: Zone, to: Range): string[] {
  return leavingPods(zone, to).map(({ name }) => name);
}

type Blocker = Pick<Refusal, 'reason' | 'untilMs'>;

/** Each round tries the possible actions in turn. An action returns whether it changed anything. */
class Forecast {
  private readonly steps: Step[] = [];
  private blockers: (Blocker & { zone: string })[] = [];
  /** When the delay of each zone's delayed downscale ends. */
  private readonly retiredAtMs = new Map<string, number>();
  private lastBatch?: { zone: string; atMs: number };

  constructor(
    private situation: Situation,
    private change?: PlannedChange,
    private readonly pacing?: PacingWait,
  ) {}

  run(): Step[] {
    this.finishRunning();
    this.scaleSource();
    for (let round = 0; round < MAX_ROUNDS; round++) {
      this.blockers = [];
      const { situation } = applyMemory(this.situation);
      this.situation = { ...situation, ledger: withSoakStart(situation) };
      const result = reconcile(this.situation, []);
      const hasProgressed =
        this.applyChange() || this.grow() || this.follow(result) || this.rotate(result);
      if (!hasProgressed && !this.wait(result)) break;
    }
    return this.steps;
  }

  private get nowMs(): number {
    return this.situation.nowMs;
  }

  private zone(name: string): Zone {
    const zone = findZone(this.situation.snapshot, name);
    if (!zone) throw new Error(`the group has no zone ${name}`);
    return zone;
  }

  private set(zone: Zone): void {
    this.situation = { ...this.situation, snapshot: withZone(this.situation.snapshot, zone) };
  }

  private add(zone: string, action: Step['action'], text: string, pods: string[] = []): true {
    this.steps.push({ atMs: this.nowMs, zone, action, text, pods });
    return true;
  }

  private block(zone: string, { reason, untilMs }: Blocker): false {
    this.blockers.push({ zone, reason, untilMs });
    return false;
  }

  private finishRunning(): void {
    const { ledger, snapshot } = this.situation;
    for (const zone of snapshot.zones) {
      const order = downscalePermitOf(ledger, zone.name)?.order;
      if (order && !order.recovery) {
        const text = `finishes its shrink to ${order.to.count}, which is under way`;
        this.add(zone.name, 'shrink', text, leavingNames(zone, order.to));
        this.set(withLastDownscale(resized(zone, order.to, this.nowMs), this.nowMs));
      }
      this.set(withoutAging(caughtUp(this.zone(zone.name), this.nowMs), this.nowMs));
    }
    const idle = { ...ledger, downscales: [], pods: [] };
    this.situation = { ...this.situation, ledger: idle };
  }

  /** Scaling a zone through its source moves every other zone of that source too. */
  private scaleSource(): void {
    const { change } = this;
    const sourceOf = ({ workload }: Zone): string | undefined =>
      JSON.stringify(scaledThrough(workload));
    const source = change && sourceOf(this.zone(change.zone));
    if (!change || source === undefined) return;
    for (const zone of this.situation.snapshot.zones) {
      if (sourceOf(zone) === source) this.set(withSourceAt(zone, change.count));
    }
    this.change = undefined;
  }

  private applyChange(): boolean {
    if (!this.change) return false;
    const { count } = this.change;
    const zone = this.zone(this.change.zone);
    const { range } = zone.workload;
    if (count < range.count) {
      if (!this.isGated(zone)) this.shrinkUngated(zone, count);
      else if (!this.shrink(zone, count)) return false;
    }
    if (count > range.count) this.growTo(zone, count, '');
    this.change = undefined;
    return true;
  }

  /** The webhook makes the same test before it asks the group. */
  private isGated({ name, workload }: Zone): boolean {
    const { budgets } = this.situation.snapshot;
    const isBudgeted = !budgets.ok || budgets.value.some(({ zones }) => zones.includes(name));
    return (isGuardedByKeys(workload) || isBudgeted) && !isBypassed(workload, this.nowMs);
  }

  private shrinkUngated(zone: Zone, count: number): void {
    const { range } = zone.workload;
    const to = { ...range, count };
    this.set(withLastDownscale(resized(zone, to, this.nowMs), this.nowMs));
    const text = `shrinks from ${range.count} to ${count}, unguarded and unprepared`;
    this.add(zone.name, 'shrink', text, leavingNames(zone, to));
  }

  private grow(): boolean {
    const { snapshot } = this.situation;
    return snapshot.zones.some((zone) => {
      const target = growthOf(snapshot, zone, this.nowMs);
      return target && this.growTo(zone, target.count, `, following ${target.source}`);
    });
  }

  private growTo(zone: Zone, count: number, why: string): true {
    const { range } = zone.workload;
    const grown = resized(zone, { ...range, count }, this.nowMs);
    this.set(grown);
    const added = grown.pods.filter((pod) => !zone.pods.includes(pod)).map(({ name }) => name);
    return this.add(zone.name, 'grow', `grows from ${range.count} to ${count}${why}`, added);
  }

  private follow({ zones }: Reconciliation): boolean {
    return zones.some(({ name, follow, target, replicas }) => {
      if (target?.growthWaitsFor !== undefined && target.count > replicas) {
        const reason = `it grows once all pods of ${target.growthWaitsFor} are ready`;
        return this.block(name, { reason });
      }
      if (follow.kind === 'settled') return false;
      if (follow.kind === 'unknown') return this.block(name, follow.heldBy);
      const zone = this.zone(name);
      if (follow.freeCount !== undefined) return this.shrink(zone, follow.freeCount, follow.source);
      return this.isRetired(zone, follow) && this.shrink(zone, follow.count, follow.source);
    });
  }

  private isRetired(zone: Zone, { delay, heldBy, from, count }: ShrinkStep): boolean {
    if (!delay) return true;
    if (heldBy?.cause === 'pause') return this.block(zone.name, heldBy);
    const length = formatDuration(delay.lengthMs);
    const untilMs = this.retiredAtMs.get(zone.name) ?? this.nowMs + delay.lengthMs;
    if (!this.retiredAtMs.has(zone.name)) {
      const pods = dataHolders(zone, { ...from, count }).map(({ name }) => name);
      this.add(zone.name, 'retire', `tells its leaving pods to retire for ${length}`, pods);
      this.retiredAtMs.set(zone.name, untilMs);
    }
    return (
      untilMs <= this.nowMs || this.block(zone.name, { reason: `the ${length} delay`, untilMs })
    );
  }

  private shrink(zone: Zone, count: number, source?: string): boolean {
    const { range: from, settings } = zone.workload;
    const to = { ...from, count };
    const byFollower = source !== undefined;
    const workload = refOf(zone.workload);
    const asked = { askedBy: ASKED_BY, deadlineMs: Infinity };
    const request: Request = { kind: 'downscale', workload, from, to, byFollower, ...asked };
    const [verdict] = reconcile(this.situation, [request]).verdicts;
    if (verdict?.kind === 'refused') {
      const reason = byFollower ? verdict.reason : `the request is refused: ${verdict.reason}`;
      return this.block(zone.name, { ...verdict, reason });
    }

    const isFree = verdict?.kind === 'free';
    const shrunk = resized(zone, to, this.nowMs);
    this.set(isFree ? shrunk : withLastDownscale(shrunk, this.nowMs));
    const preparation = valueOr(settings.preparation, undefined);
    const facts = [
      `shrinks from ${from.count} to ${count}`,
      ...(byFollower ? [`following ${source}`] : []),
      ...(isFree ? ['removing only pods that never ran'] : []),
      ...(!isFree && preparation ? [`after POST ${preparation.endpoint.path}`] : []),
    ];
    return this.add(zone.name, 'shrink', facts.join(', '), leavingNames(zone, to));
  }

  private rotate({ rotation }: Reconciliation): boolean {
    if (rotation.kind === 'done') return false;
    const name = zoneName(rotation.workload);
    if (rotation.kind === 'held') {
      return rotation.by.cause === 'approval' ? this.approve(name) : this.block(name, rotation.by);
    }
    if (!this.isBatchDue(rotation)) return false;
    const { verdicts, ledger } = reconcile(this.situation, [requestFor(rotation, ASKED_BY)]);
    const pods = verdicts.flatMap((verdict) => (verdict.kind === 'granted' ? verdict.pods : []));
    if (pods.length === 0) return false;

    const progress = { memory: ledger.memory, rotation: { ...ledger.rotation, replacing: {} } };
    this.situation = { ...this.situation, ledger: { ...this.situation.ledger, ...progress } };
    const uids = pods.map(({ uid }) => uid);
    this.set(withReplaced(this.zone(name), uids, this.nowMs));
    if (!rotation.mending) this.lastBatch = { zone: name, atMs: this.nowMs };
    const names = pods.map((pod) => pod.name);
    const last = this.steps.at(-1);
    if (last?.action !== 'rotate' || last.zone !== name) {
      return this.add(name, 'rotate', `replaces pods, ${pods.length} at a time`, names);
    }
    last.pods.push(...names);
    return true;
  }

  private approve(zone: string): true {
    const approvedRelease = this.situation.ledger.memory?.release?.revision;
    this.situation = { ...this.situation, approvedRelease };
    return this.add(zone, 'wait', 'for an approval, which is taken to come at once');
  }

  private isBatchDue({ workload: { name }, pacing, mending }: BatchStep): boolean {
    const { lastBatch } = this;
    if (mending) return true;
    if (this.pacing && this.pacing.untilMs > this.nowMs) return this.block(name, this.pacing);
    if (!lastBatch) return true;
    const isNewZone = lastBatch.zone !== name;
    const untilMs = lastBatch.atMs + ((isNewZone ? pacing.zoneSoakMs : pacing.batchWaitMs) ?? 0);
    const reason = isNewZone ? `the soak after ${lastBatch.zone}` : '';
    return untilMs <= this.nowMs || this.block(name, { reason, untilMs });
  }

  /** Moves the clock to the next change. Returns false if time alone changes nothing more. */
  private wait({ recheckAtMs }: Reconciliation): boolean {
    const moments = [recheckAtMs, ...this.blockers.map(({ untilMs }) => untilMs)];
    const nextMs = Math.min(...moments.map((atMs = 0) => (atMs > this.nowMs ? atMs : Infinity)));
    if (this.blockers.length === 0 || nextMs === Infinity) {
      for (const { zone, reason } of this.blockers) this.add(zone, 'stuck', reason);
      return false;
    }
    for (const { zone, reason, untilMs } of this.blockers) {
      if (untilMs === nextMs && reason !== '') this.add(zone, 'wait', reason);
    }
    this.situation = { ...this.situation, nowMs: nextMs };
    return true;
  }
}
