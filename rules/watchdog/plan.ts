import { listOf } from '../text.ts';
import { type Probe, refKey, refLabel, type Target, type TargetRef } from './model.ts';

/** `stay` leaves every count as it is, while the verdict is unknown or lowering is paused. */
export type Course = 'down' | 'up' | 'stay';

export type NamedRef = TargetRef & { name: string };

/** A target that the watchdog holds at zero, and the count that it had. */
export interface Lowered {
  ref: NamedRef;
  uid: string;
  replicas: number;
}

export interface FoundTarget {
  kind: 'found';
  ref: NamedRef;
  uid: string;
  replicas: number;
  availableReplicas: number;
  ignored: boolean;
  /** Why it may not be lowered. */
  guard?: string;
  /** The probes that hold it. Empty under a marker that dependency-watchdog left. */
  heldBy?: string[];
  notedReplicas?: number;
}

export type Sighting =
  | FoundTarget
  | { kind: 'missing'; ref: TargetRef }
  | { kind: 'unreadable'; ref: TargetRef; reason: string };

export interface Survey {
  /** What each of the probe's targets stands for, in the probe's order. */
  listed: Sighting[][];
  /** Lowered earlier, and perhaps no longer listed. */
  earlier: Sighting[];
}

export interface Situation {
  probe: Probe;
  course: Course;
  lowered: Lowered[];
}

export interface Action {
  /** `undo` lowers again what someone raised. `release` takes the marker off and scales nothing. */
  kind: 'lower' | 'undo' | 'raise' | 'release';
  ref: NamedRef;
  uid: string;
  /** The count to note when lowering, or to set when raising. */
  replicas: number;
  delayMs: number;
  /** The targets that have yet to go first. */
  waitsFor?: string;
  /** How long to wait for them. Undefined means for as long as it takes. */
  patienceMs?: number;
}

export interface Remark {
  kind: 'skipped' | 'refused';
  ref: TargetRef;
  uid?: string;
  reason: string;
}

export interface Plan {
  actions: Action[];
  remarks: Remark[];
  lowered: Lowered[];
}

/** What to do about each target. It stays the same while nothing of consequence changes. */
export function planTargets(situation: Situation, survey: Survey): Plan {
  const owned = assign(situation.probe, survey.listed);
  const plan: Plan = { actions: [], remarks: [], lowered: [] };
  const planned = new Set<string>();
  const consider = (sighting: Sighting, target?: Target): void => {
    const key = refKey(sighting.ref);
    if (planned.has(key)) return;
    planned.add(key);
    const lowered = loweredOf(situation, sighting);
    if (lowered) plan.lowered.push(lowered);
    const remark = remarkOn(sighting, target);
    if (remark) plan.remarks.push(remark);
    if (sighting.kind !== 'found') return;
    const action = actionOn(situation, owned, sighting, target);
    if (action) plan.actions.push(action);
  };
  situation.probe.targets.forEach((target, position) => {
    if (target.scaled) owned[position]?.forEach((sighting) => consider(sighting, target));
  });
  for (const sighting of survey.earlier) consider(sighting);
  return plan;
}

/** An object that several entries match belongs to the one that names it, else to the first. */
function assign(probe: Probe, listed: Sighting[][]): Sighting[][] {
  const scaled = probe.targets.filter((target) => target.scaled);
  const taken = new Set(scaled.map((target) => refKey(target.ref)));
  return probe.targets.map((target, position) => {
    const sightings = listed[position] ?? [];
    if (target.ref.name !== undefined || !target.scaled) return sightings;
    const own = sightings.filter(({ kind, ref }) => kind !== 'found' || !taken.has(refKey(ref)));
    for (const { ref } of own) taken.add(refKey(ref));
    return own;
  });
}

/** The workflow and the annotations each vouch for a target, since either may be lost. */
function loweredOf({ probe, lowered }: Situation, sighting: Sighting): Lowered | undefined {
  const known = lowered.find(({ ref }) => refKey(ref) === refKey(sighting.ref));
  if (sighting.kind !== 'found') return sighting.kind === 'unreadable' ? known : undefined;
  const { ref, uid, heldBy, notedReplicas } = sighting;
  const remembered = known?.uid === uid ? known : undefined;
  if (heldBy === undefined) return remembered;
  if (heldBy.length > 0 && !heldBy.includes(probe.name)) return undefined;
  return { ref, uid, replicas: notedReplicas ?? remembered?.replicas ?? 1 };
}

function remarkOn(sighting: Sighting, target?: Target): Remark | undefined {
  const { ref } = sighting;
  if (sighting.kind === 'unreadable') return { kind: 'refused', ref, reason: sighting.reason };
  if (!target) return undefined;
  if (sighting.kind === 'missing') {
    if (target.optional) return { kind: 'skipped', ref, reason: 'it does not exist' };
    return { kind: 'refused', ref, reason: 'it does not exist and is not optional' };
  }
  const { uid, ignored, guard } = sighting;
  if (ignored) return { kind: 'skipped', ref, uid, reason: 'it is annotated ignore-scaling' };
  if (guard === undefined) return undefined;
  const reason = `${guard}, and an emergency must not queue behind a cooldown`;
  return { kind: 'refused', ref, uid, reason };
}

function actionOn(
  situation: Situation,
  owned: Sighting[][],
  found: FoundTarget,
  target?: Target,
): Action | undefined {
  const lowered = loweredOf(situation, found);
  const { ref, uid } = found;
  const atOnce = { ref, uid, delayMs: 0 };
  if (lowered && (found.ignored || !target || situation.course === 'up')) {
    const replicas = target?.replicas ?? lowered.replicas;
    if (found.ignored || found.replicas > 0) return { kind: 'release', ...atOnce, replicas };
    if (!target) return { kind: 'raise', ...atOnce, replicas };
    const waitsFor = labelsOf(notUpYet(situation, owned, target.up.after));
    return { kind: 'raise', ref, uid, replicas, delayMs: target.up.delayMs, waitsFor };
  }
  if (!target || situation.course !== 'down' || !mayLower(found)) return undefined;
  if (lowered) {
    if (found.replicas === 0 && found.heldBy?.includes(situation.probe.name)) return undefined;
    return { kind: found.replicas > 0 ? 'undo' : 'lower', ...atOnce, replicas: lowered.replicas };
  }
  // Someone else's zero is theirs to end. Another probe's zero is held by both.
  if (found.replicas === 0 && found.heldBy === undefined) return undefined;
  const replicas = found.heldBy ? (found.notedReplicas ?? 1) : found.replicas;
  const { after, delayMs, patienceMs } = target.down;
  const waitsFor = labelsOf(notDownYet(situation.probe, owned, after));
  return { kind: 'lower', ref, uid, replicas, delayMs, waitsFor, patienceMs };
}

function mayLower(found: FoundTarget): boolean {
  return !found.ignored && found.guard === undefined;
}

function notUpYet(situation: Situation, owned: Sighting[][], after: number[]): Sighting[] {
  const { targets, order } = situation.probe;
  const awaited = new Set(after);
  const pending: Sighting[] = [];
  for (const position of awaited) {
    const target = targets[position];
    const sightings = owned[position] ?? [];
    if (target?.optional && sightings.every(({ kind }) => kind === 'missing')) {
      // A missing link leaves the rest of the chain in order.
      for (const further of target.up.after) awaited.add(further);
      continue;
    }
    pending.push(...sightings.filter((sighting) => !isUp(sighting, order)));
  }
  return pending;
}

function isUp(sighting: Sighting, order: Probe['order']): boolean {
  if (sighting.kind !== 'found') return false;
  const { replicas, availableReplicas, heldBy } = sighting;
  if (order === 'dependencies') return replicas > 0 && availableReplicas >= replicas;
  if (!mayLower(sighting)) return true;
  return replicas > 0 ? availableReplicas > 0 : heldBy === undefined;
}

function notDownYet(probe: Probe, owned: Sighting[][], after: number[]): Sighting[] {
  return after.flatMap((position) =>
    (owned[position] ?? []).filter((sighting) => {
      if (sighting.kind === 'unreadable') return true;
      if (sighting.kind === 'missing') return !probe.targets[position]?.optional;
      return mayLower(sighting) && (sighting.replicas > 0 || sighting.availableReplicas > 0);
    }),
  );
}

function labelsOf(sightings: Sighting[]): string | undefined {
  return sightings.length > 0 ? listOf(sightings.map(({ ref }) => refLabel(ref))) : undefined;
}

/** Ends every hold at once, whatever the verdict: for a probe that is going away. */
export function planRetreat(situation: Situation, survey: Survey): Action[] {
  const { actions } = planTargets({ ...situation, course: 'up' }, survey);
  return actions.map((action) => ({ ...action, delayMs: 0, waitsFor: undefined }));
}

/** The action that a new plan has in place of one whose delay is over, if it still has one. */
export function stillDue({ actions }: Plan, due: Action): Action | undefined {
  return actions.find((action) => {
    const blocked = action.waitsFor !== undefined && action.patienceMs === undefined;
    return action.uid === due.uid && lowers(action) === lowers(due) && !blocked;
  });
}

export function afterAction(lowered: Lowered[], action: Action): Lowered[] {
  const { ref, uid, replicas } = action;
  const others = lowered.filter((target) => refKey(target.ref) !== refKey(ref));
  return lowers(action) ? [...others, { ref, uid, replicas }] : others;
}

export function lowers({ kind }: Action): boolean {
  return kind === 'lower' || kind === 'undo';
}
