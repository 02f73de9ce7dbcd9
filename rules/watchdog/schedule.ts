import { MINUTE_MS, SECOND_MS } from '../time.ts';
import { refKey, refLabel } from './model.ts';
import type { Action } from './plan.ts';

/** Since when an action has been wanted, and how often it was tried, in the present direction. */
interface ActionTiming {
  wantedAtMs?: number;
  unblockedAtMs?: number;
  tries: number;
  triedAtMs?: number;
}

export type Schedule = Record<string, ActionTiming>;

const LONGEST_BACKOFF_MS = MINUTE_MS;
// The back-off against a competing writer starts over once it has been quiet for this long.
const FORGET_TRIES_AFTER_MS = 10 * MINUTE_MS;

export function actionKey(action: Action): string {
  return `${action.kind} ${refKey(action.ref)}`;
}

/** Starts an action's delay once it waits for no other target, and resets it if it must wait again. */
export function reschedule(schedule: Schedule, actions: Action[], nowMs: number): Schedule {
  const next: Schedule = {};
  for (const [key, { tries, triedAtMs }] of Object.entries(schedule)) {
    const recent = triedAtMs !== undefined && nowMs - triedAtMs < FORGET_TRIES_AFTER_MS;
    if (recent) next[key] = { tries, triedAtMs };
  }
  for (const action of actions) {
    const key = actionKey(action);
    const { wantedAtMs = nowMs, unblockedAtMs = nowMs } = schedule[key] ?? {};
    next[key] = { tries: 0, ...next[key], wantedAtMs };
    if (action.waitsFor === undefined) next[key].unblockedAtMs = unblockedAtMs;
  }
  return next;
}

export function tried(schedule: Schedule, actions: Action[], nowMs: number): Schedule {
  const next = { ...schedule };
  for (const key of actions.map(actionKey)) {
    next[key] = { ...next[key], tries: (next[key]?.tries ?? 0) + 1, triedAtMs: nowMs };
  }
  return next;
}

/** Undefined while the action waits for other targets without a limit. */
export function dueAtMs(schedule: Schedule, action: Action): number | undefined {
  const timing = schedule[actionKey(action)];
  if (timing?.wantedAtMs === undefined) return undefined;
  const { wantedAtMs, unblockedAtMs = Infinity, tries, triedAtMs } = timing;
  const startMs = Math.min(unblockedAtMs, wantedAtMs + (action.patienceMs ?? Infinity));
  if (startMs === Infinity) return undefined;
  const backoffMs = Math.min(LONGEST_BACKOFF_MS, SECOND_MS * 2 ** (tries - 1));
  return Math.max(startMs + action.delayMs, triedAtMs === undefined ? 0 : triedAtMs + backoffMs);
}

export function describeAction({ kind, ref, replicas }: Action): string {
  const label = refLabel(ref);
  if (kind === 'lower') return `scale ${label} from ${replicas} to 0`;
  if (kind === 'raise') return `scale ${label} up to ${replicas}`;
  return kind === 'undo' ? `scale ${label} back to 0` : `let go of ${label}`;
}
