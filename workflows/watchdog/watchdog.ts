import {
  CancellationScope,
  condition,
  continueAsNew,
  isCancellation,
  proxyActivities,
  setCurrentDetails,
  setHandler,
  sleep,
} from '@temporalio/workflow';
import { pauseFrom } from '../../rules/pause.ts';
import { listOf } from '../../rules/text.ts';
import type { Probe } from '../../rules/watchdog/model.ts';
import type { Action, Direction } from '../../rules/watchdog/plan.ts';
import {
  actionKey,
  describeAction,
  dueAtMs,
  reschedule,
  tried,
} from '../../rules/watchdog/schedule.ts';
import { unknownCauseOf } from '../../rules/watchdog/verdict.ts';
import { rootCauseOf } from '../calls.ts';
import { pauseSignal, resumeSignal } from '../contract/messages.ts';
import {
  configureSignal,
  stopSignal,
  type WatchdogActivities,
  type WatchdogInput,
  watchdogStatusQuery,
} from '../contract/watchdog.ts';
import { firstOf, summary } from '../timing.ts';
import { Control, type PauseState, until, waits } from './control.ts';
import { initialState, show, statusOf, type ProbeState } from './state.ts';

const { moveTargets } = proxyActivities<WatchdogActivities>({
  startToCloseTimeout: '10m',
  heartbeatTimeout: '10s',
  // The workflow tries again itself, so that a pause or a new verdict counts from the next try.
  retry: { maximumAttempts: 1 },
  scheduleToStartTimeout: '10s',
  cancellationType: 'WAIT_CANCELLATION_COMPLETED',
});

const { restoreTargets } = proxyActivities<WatchdogActivities>({
  startToCloseTimeout: '2m',
  heartbeatTimeout: '10s',
  retry: { maximumInterval: '30s' },
  summary: 'Restore everything that this probe lowered',
});

type ProbeControl = Control<Probe>;

/** Watches one API server, and holds its controllers at zero while its nodes cannot reach it. */
export async function watchdog(
  input: WatchdogInput<Probe>,
  carriedOver?: PauseState & { watch: ProbeState },
): Promise<string> {
  const control = new Control(input, carriedOver);
  const state = carriedOver?.watch ?? initialState(Date.now());
  setHandler(pauseSignal, (request) => control.setPause(pauseFrom(request, Date.now())));
  setHandler(resumeSignal, () => control.setPause(undefined));
  setHandler(stopSignal, () => void (control.stopping = true));
  setHandler(configureSignal, (next) => control.configure(next));
  setHandler(watchdogStatusQuery, () => statusOf(control, state));

  try {
    await control.loadPause();
    await firstOf(() => [
      scaleWhenDue(control, state),
      followVerdicts(control, state),
      control.maintainPause(),
    ]);
  } catch (error) {
    if (isCancellation(error)) await restoreAll(control, state);
    throw error;
  }
  const restored = control.stopping ? await restoreAll(control, state) : undefined;
  // The probe may have been configured again meanwhile.
  if (restored && control.stopping) return ['The probe was retired', ...restored].join('; ');
  if (hasNothingToWatch(control, state)) return state.verdict.reason;
  return continueAsNew<typeof watchdog>(control.input, { ...control.pauseState, watch: state });
}

function hasNothingToWatch(control: ProbeControl, { verdict, plan }: ProbeState): boolean {
  const settled = plan.lowered.length === 0 && control.pauseState.pauseIsSaved;
  return settled && unknownCauseOf(verdict) === 'secret-missing';
}

async function followVerdicts(control: ProbeControl, state: ProbeState): Promise<never> {
  const { startDelayMs } = control.input.duty;
  if (unknownCauseOf(state.verdict) === 'starting' && startDelayMs > 0) {
    await sleep(startDelayMs, summary('Initial delay'));
  }
  for (;;) {
    const { input } = control;
    const { awaitVerdict } = waits(`Probe until the verdict is no longer ${state.verdict.kind}`);
    const verdict = await firstOf(() => [
      awaitVerdict({ ...control.scope, probe: input.duty, known: state.verdict }),
      until(() => control.input !== input),
    ]);
    if (verdict) Object.assign(state, { verdict, verdictSinceMs: Date.now() });
    show(control, state);
  }
}

/** As for a group, a pause stops shrinking but not growth. */
function directionOf(control: ProbeControl, { verdict }: ProbeState): Direction {
  if (verdict.kind === 'healthy') return 'up';
  return verdict.kind === 'unhealthy' && !control.pause ? 'down' : 'stay';
}

/** Scales each target once it is due. A change of direction cancels all delays. */
async function scaleWhenDue(control: ProbeControl, state: ProbeState): Promise<void> {
  const isOver = (): boolean => control.shouldEndRun || hasNothingToWatch(control, state);
  while (!isOver()) {
    const course = directionOf(control, state);
    if (course !== state.course) {
      const plan = { ...state.plan, actions: [] };
      Object.assign(state, { course, plan, schedule: {}, failures: {} });
    }
    state.schedule = reschedule(state.schedule, state.plan.actions, Date.now());
    show(control, state);
    const due = dueBy(state, Date.now());
    const interrupted = (): boolean => isOver() || directionOf(control, state) !== course;
    if (due.length > 0) await scale(control, state, due);
    else await untilChange(control, state, interrupted);
  }
}

function dueBy({ plan, schedule }: ProbeState, timeMs: number): Action[] {
  return plan.actions.filter((action) => (dueAtMs(schedule, action) ?? Infinity) <= timeMs);
}

async function untilChange(
  control: ProbeControl,
  state: ProbeState,
  interrupted: () => boolean,
): Promise<void> {
  const { input, pause } = control;
  const { course, plan, schedule } = state;
  const request = { ...control.scope, probe: input.duty, course, lowered: plan.lowered };
  const changed = (): boolean =>
    interrupted() || control.input !== input || control.pause !== pause;
  const nextMs = Math.min(...plan.actions.map((action) => dueAtMs(schedule, action) ?? Infinity));
  const untilDue = async (): Promise<undefined> => {
    const purpose = summary(`Then ${listOf(dueBy(state, nextMs).map(describeAction))}`);
    await condition(changed, nextMs - Date.now(), purpose);
    return undefined;
  };
  const newPlan = await firstOf(() => [
    waits('Watch the targets').awaitPlan({ ...request, known: plan }),
    nextMs === Infinity ? until(changed) : untilDue(),
  ]);
  if (newPlan) state.plan = newPlan;
}

async function scale(control: ProbeControl, state: ProbeState, actions: Action[]): Promise<void> {
  const probe = control.input.duty;
  const { course, plan, verdict, verdictSinceMs } = state;
  const planInput = { probe, course, lowered: plan.lowered };
  const order = { ...control.scope, ...planInput, actions, verdict, verdictSinceMs };
  const purpose = summary(`Now ${listOf(actions.map(describeAction))}`);
  try {
    const { lowered, failures } = await moveTargets.executeWithOptions(purpose, [order]);
    const left = plan.actions.filter((it) => !actions.includes(it) || actionKey(it) in failures);
    Object.assign(state, { plan: { ...plan, actions: left, lowered }, failures });
  } catch (error) {
    if (isCancellation(error)) throw error;
    state.failures = Object.fromEntries(
      actions.map((it) => [actionKey(it), rootCauseOf(error).message]),
    );
  }
  state.schedule = tried(state.schedule, actions, Date.now());
}

async function restoreAll(control: ProbeControl, state: ProbeState): Promise<string[]> {
  setCurrentDetails('Ending. Whatever this probe lowered is restored first.');
  const restored = await CancellationScope.nonCancellable(() =>
    restoreTargets({ ...control.scope, probe: control.input.duty, lowered: state.plan.lowered }),
  );
  state.plan = { actions: [], remarks: [], lowered: [] };
  return restored;
}
