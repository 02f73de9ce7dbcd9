import { formatTime } from '../../rules/time.ts';
import { type Probe, refLabel } from '../../rules/watchdog/model.ts';
import type { Action, Direction, Plan } from '../../rules/watchdog/plan.ts';
import {
  actionKey,
  describeAction,
  dueAtMs,
  type Schedule,
} from '../../rules/watchdog/schedule.ts';
import { unknown, type Verdict } from '../../rules/watchdog/verdict.ts';
import type { WatchdogStatus } from '../contract/watchdog.ts';
import type { Control } from './control.ts';

/** All that a watchdog workflow knows. It is plain JSON, and is carried over when it continues as new. */
export interface ProbeState {
  verdict: Verdict;
  verdictSinceMs: number;
  course: Direction;
  plan: Plan;
  schedule: Schedule;
  /** By action key: why the last try failed. */
  failures: Record<string, string>;
}

export function initialState(nowMs: number): ProbeState {
  return {
    verdict: unknown('starting', 'the probe has no verdict yet'),
    verdictSinceMs: nowMs,
    course: 'stay',
    plan: { actions: [], remarks: [], lowered: [] },
    schedule: {},
    failures: {},
  };
}

function reasonToWait({ failures }: ProbeState, action: Action): string {
  const failure = failures[actionKey(action)];
  if (failure !== undefined) return failure;
  if (action.kind === 'undo') return 'another writer keeps raising it';
  if (action.waitsFor === undefined) return 'its delay is running';
  return `${action.waitsFor} must first be ${action.kind === 'raise' ? 'available' : 'down'}`;
}

export function statusOf({ input, pause }: Control<Probe>, state: ProbeState): WatchdogStatus {
  const { verdict, verdictSinceMs, plan, schedule } = state;
  return {
    kind: 'watchdog',
    namespace: input.namespace,
    name: input.duty.name,
    verdict,
    verdictSinceMs,
    pause,
    lowered: plan.lowered.map(({ ref, replicas }) => ({ target: refLabel(ref), replicas })),
    waits: plan.actions.map((action) => ({
      action: describeAction(action),
      reason: reasonToWait(state, action),
      untilMs: dueAtMs(schedule, action),
    })),
    remarks: plan.remarks.map(({ ref, kind, reason }) => ({ target: refLabel(ref), kind, reason })),
  };
}

export function show(control: Control<Probe>, state: ProbeState): void {
  const { verdict, verdictSinceMs, lowered, waits, remarks } = statusOf(control, state);
  control.show([
    `Verdict since ${formatTime(verdictSinceMs)}: ${verdict.kind} (${verdict.reason})`,
    ...lowered.map(({ target, replicas }) => `${target} is held at 0, down from ${replicas}`),
    ...waits.map(({ action, reason, untilMs }) => {
      const end = untilMs === undefined ? '' : ` until ${formatTime(untilMs)}`;
      return `Waiting${end} to ${action}: ${reason}`;
    }),
    ...remarks.map(({ target, kind, reason }) => `${target} is ${kind}: ${reason}`),
  ]);
}
