import { listOf } from '../text.ts';
import { type Probe, refKey, refLabel, type Target, type TargetRef } from './model.ts';

/** `stay` leaves every count as it is, while the verdict is unknown or lowering is paused. */
export type Direction = 'down' | 'up' | 'stay';

type NamedRef = TargetRef & { name: string };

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
  recordedReplicas?: number;
}

export type TargetState<Found = FoundTarget> =
  | Found
  | { kind: 'missing'; ref: TargetRef }
  | { kind: 'unreadable'; ref: TargetRef; reason: string };

export interface TargetStates<Found = FoundTarget> {
  /** The objects that each of the probe's targets matches, in the probe's order. */
  listed: TargetState<Found>[][];
  /** Lowered earlier, and perhaps no longer listed. */
  earlier: TargetState<Found>[];
}

export interface PlanInput {
  probe: Probe;
  /** Which way the probe's verdict says to scale. */
  course: Direction;
  lowered: Lowered[];
}

export interface Action {
  /** `undo` lowers again what someone raised. `release` takes the marker off and scales nothing. */
  kind: 'lower' | 'undo' | 'raise' | 'release';
  ref: NamedRef;
  uid: string;
  /** The count to record when lowering, or to set when raising. */
  replicas: number;
  delayMs: number;
  /** The targets that have yet to go first. */
  waitsFor?: string;
  /** How long to wait for them. Undefined means for as long as it takes. */
  patienceMs?: number;
}

/** Why a target is not scaled. */
export interface TargetProblem {
  kind: 'skipped' | 'refused';
  ref: TargetRef;
  uid?: string;
  reason: string;
}

export interface Plan {
  actions: Action[];
  remarks: TargetProblem[];
  lowered: Lowered[];
}

/** What to do about each target. The plan changes only when an action, a problem or a count does. */
export function planTargets(input: PlanInput, observed: TargetStates): Plan {
  const owned = matchesByTarget(input.probe, observed.listed);
  const plan: Plan = { actions: [], remarks: [], lowered: [] };
  const planned = new Set<string>();
  const consider = (state: TargetState, target?: Target): void => {
    const key = refKey(state.ref);
    if (planned.has(key)) return;
    planned.add(key);
    const lowered = loweredOf(input, state);
    if (lowered) plan.lowered.push(lowered);
    const problem = problemWith(state, target);
    if (problem) plan.remarks.push(problem);
    if (state.kind !== 'found') return;
    const action = actionOn(input, owned, state, target);
    if (action) plan.actions.push(action);
  };
  input.probe.targets.forEach((target, position) => {
    if (target.scaled) owned[position]?.forEach((state) => consider(state, target));
  });
  for (const state of observed.earlier) consider(state);
  return plan;
}

/** An object that several entries match belongs to the one that names it, else to the first. */
function matchesByTarget(probe: Probe, listed: TargetState[][]): TargetState[][] {
  const scaled = probe.targets.filter((target) => target.scaled);
  const taken = new Set(scaled.map((target) => refKey(target.ref)));
  return probe.targets.map((target, position) => {
    const states = listed[position] ?? [];
    if (target.ref.name !== undefined || !target.scaled) return states;
    const own = states.filter(({ kind, ref }) => kind !== 'found' || !taken.has(refKey(ref)));
    for (const { ref } of own) taken.add(refKey(ref));
    return own;
  });
}

/** A target counts as lowered by the workflow's state or by its annotations, as either may be lost. */
function loweredOf({ probe, lowered }: PlanInput, state: TargetState): Lowered | undefined {
  const known = lowered.find(({ ref }) => refKey(ref) === refKey(state.ref));
  if (state.kind !== 'found') return state.kind === 'unreadable' ? known : undefined;
  const { ref, uid, heldBy, recordedReplicas } = state;
  const remembered = known?.uid === uid ? known : undefined;
  if (heldBy === undefined) return remembered;
  if (heldBy.length > 0 && !heldBy.includes(probe.name)) return undefined;
  return { ref, uid, replicas: recordedReplicas ?? remembered?.replicas ?? 1 };
}

function problemWith(state: TargetState, target?: Target): TargetProblem | undefined {
  const { ref } = state;
  if (state.kind === 'unreadable') return { kind: 'refused', ref, reason: state.reason };
  if (!target) return undefined;
  if (state.kind === 'missing') {
    if (target.optional) return { kind: 'skipped', ref, reason: 'it does not exist' };
    return { kind: 'refused', ref, reason: 'it does not exist and is not optional' };
  }
  const { uid, ignored, guard } = state;
  if (ignored) return { kind: 'skipped', ref, uid, reason: 'it is annotated ignore-scaling' };
  if (guard === undefined) return undefined;
  const reason = `${guard}, and an emergency must not queue behind a cooldown`;
  return { kind: 'refused', ref, uid, reason };
}

function actionOn(
  input: PlanInput,
  owned: TargetState[][],
  found: FoundTarget,
  target?: Target,
): Action | undefined {
  const lowered = loweredOf(input, found);
  const { ref, uid } = found;
  const atOnce = { ref, uid, delayMs: 0 };
  if (lowered && (found.ignored || !target || input.course === 'up')) {
    const replicas = target?.replicas ?? lowered.replicas;
    if (found.ignored || found.replicas > 0) return { kind: 'release', ...atOnce, replicas };
    if (!target) return { kind: 'raise', ...atOnce, replicas };
    const waitsFor = labelsOf(notUpYet(input, owned, target.up.after));
    return { kind: 'raise', ref, uid, replicas, delayMs: target.up.delayMs, waitsFor };
  }
  if (!target || input.course !== 'down' || !mayLower(found)) return undefined;
  if (lowered) {
    if (found.replicas === 0 && found.heldBy?.includes(input.probe.name)) return undefined;
    return { kind: found.replicas > 0 ? 'undo' : 'lower', ...atOnce, replicas: lowered.replicas };
  }
  // Leave a target that someone else scaled to zero. One that another probe lowered is shared.
  if (found.replicas === 0 && found.heldBy === undefined) return undefined;
  const replicas = found.heldBy ? (found.recordedReplicas ?? 1) : found.replicas;
  const { after, delayMs, patienceMs } = target.down;
  const waitsFor = labelsOf(notDownYet(input.probe, owned, after));
  return { kind: 'lower', ref, uid, replicas, delayMs, waitsFor, patienceMs };
}

function mayLower(found: FoundTarget): boolean {
  return !found.ignored && found.guard === undefined;
}

function notUpYet(input: PlanInput, owned: TargetState[][], after: number[]): TargetState[] {
  const { targets, order } = input.probe;
  const awaited = new Set(after);
  const pending: TargetState[] = [];
  for (const position of awaited) {
    const target = targets[position];
    const states = owned[position] ?? [];
    if (target?.optional && states.every(({ kind }) => kind === 'missing')) {
      // An optional target that is missing is skipped, but what it depends on still goes first.
      for (const further of target.up.after) awaited.add(further);
      continue;
    }
    pending.push(...states.filter((state) => !isUp(state, order)));
  }
  return pending;
}

function isUp(state: TargetState, order: Probe['order']): boolean {
  if (state.kind !== 'found') return false;
  const { replicas, availableReplicas, heldBy } = state;
  if (order === 'dependencies') return replicas > 0 && availableReplicas >= replicas;
  if (!mayLower(state)) return true;
  return replicas > 0 ? availableReplicas > 0 : heldBy === undefined;
}

function notDownYet(probe: Probe, owned: TargetState[][], after: number[]): TargetState[] {
  return after.flatMap((position) =>
    (owned[position] ?? []).filter((state) => {
      if (state.kind === 'unreadable') return true;
      if (state.kind === 'missing') return !probe.targets[position]?.optional;
      return mayLower(state) && (state.replicas > 0 || state.availableReplicas > 0);
    }),
  );
}

function labelsOf(states: TargetState[]): string | undefined {
  return states.length > 0 ? listOf(states.map(({ ref }) => refLabel(ref))) : undefined;
}

/** Restores every target at once, whatever the verdict, for a probe that is going away. */
export function planRestore(input: PlanInput, observed: TargetStates): Action[] {
  const { actions } = planTargets({ ...input, course: 'up' }, observed);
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
