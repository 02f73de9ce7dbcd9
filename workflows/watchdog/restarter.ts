import {
  condition,
  continueAsNew,
  isCancellation,
  log,
  proxyActivities,
  setHandler,
} from '@temporalio/workflow';
import { pauseFrom } from '../../rules/pause.ts';
import { counted, messageOf } from '../../rules/text.ts';
import { formatTime, SECOND_MS } from '../../rules/time.ts';
import type { Restarter } from '../../rules/watchdog/model.ts';
import { pauseSignal, resumeSignal } from '../contract/messages.ts';
import {
  configureSignal,
  stopSignal,
  type WatchdogInput,
  type RestarterStatus,
  restarterStatusQuery,
  type WatchdogActivities,
} from '../contract/watchdog.ts';
import { firstOf } from '../timing.ts';
import { Control, type PauseState, until, waits } from './control.ts';

// A Service that has only just recovered could fail again if all its dependants started at once.
const BATCH_PODS = 5;
const BATCH_PERIOD_MS = 5 * SECOND_MS;

const { restartPods } = proxyActivities<WatchdogActivities>({
  scheduleToCloseTimeout: '30s',
  // A second attempt would be a second batch.
  retry: { maximumAttempts: 1 },
  summary: `Delete up to ${BATCH_PODS} crash-looping dependants`,
});

type Progress = Pick<RestarterStatus, 'service' | 'windowEndsAtMs' | 'restarted'> & {
  nextBatchAtMs: number;
};

/** Once a Service is back, deletes its crash-looping dependants, to cut their back-off short. */
export async function restarter(
  input: WatchdogInput<Restarter>,
  carriedOver?: PauseState & { progress: Progress },
): Promise<string> {
  const control = new Control(input, carriedOver);
  const progress = carriedOver?.progress ?? { restarted: 0, nextBatchAtMs: 0 };
  setHandler(pauseSignal, (request) => control.setPause(pauseFrom(request, Date.now())));
  setHandler(resumeSignal, () => control.setPause(undefined));
  setHandler(stopSignal, () => void (control.stopping = true));
  setHandler(configureSignal, (next) => control.configure(next));
  setHandler(restarterStatusQuery, () => {
    const { service, windowEndsAtMs, restarted } = progress;
    const identity = { namespace: input.namespace, name: input.duty.name, pause: control.pause };
    return { kind: 'restarter' as const, ...identity, service, windowEndsAtMs, restarted };
  });

  await control.loadPause();
  await firstOf(() => [
    restart(control, progress),
    followService(control, progress),
    control.maintainPause(),
  ]);
  if (control.stopping) return 'The restarter was retired';
  if (isGone(control, progress)) return `Service ${input.duty.service} does not exist`;
  return continueAsNew<typeof restarter>(control.input, { ...control.pauseState, progress });
}

function isGone(control: Control<Restarter>, { service }: Progress): boolean {
  return service === 'absent' && control.pauseState.pauseIsSaved;
}

async function followService(control: Control<Restarter>, progress: Progress): Promise<never> {
  const { duty } = control.input;
  for (;;) {
    const { awaitService } = waits(`Watch the endpoints of Service ${duty.service}`);
    const request = { ...control.scope, service: duty.service, known: progress.service };
    progress.service = await awaitService(request);
    const ready = progress.service === 'ready';
    progress.windowEndsAtMs = ready ? Date.now() + control.input.duty.windowMs : undefined;
    show(control, progress);
  }
}

async function restart(control: Control<Restarter>, progress: Progress): Promise<void> {
  const isOver = (): boolean => control.shouldEndRun || isGone(control, progress);
  while (!isOver()) {
    if ((progress.windowEndsAtMs ?? Infinity) <= Date.now()) progress.windowEndsAtMs = undefined;
    show(control, progress);
    const { input, pause } = control;
    const { windowEndsAtMs, nextBatchAtMs } = progress;
    const reconfigured = (): boolean => control.input !== input || control.pause !== pause;
    const changed = (): boolean =>
      isOver() || reconfigured() || progress.windowEndsAtMs !== windowEndsAtMs;
    if (windowEndsAtMs === undefined || pause) {
      await until(changed);
    } else if (Date.now() < nextBatchAtMs) {
      await condition(changed, nextBatchAtMs - Date.now(), { summary: 'Rest between batches' });
    } else {
      const { awaitCrashLoop } = waits('Look for crash-looping dependants');
      const found = await firstOf(() => [
        awaitCrashLoop({ ...control.scope, restarter: input.duty }).then(() => true),
        condition(changed, windowEndsAtMs - Date.now(), { summary: 'Window' }).then(() => false),
      ]);
      if (found && !changed()) await restartBatch(control, progress);
    }
  }
}

async function restartBatch(control: Control<Restarter>, progress: Progress): Promise<void> {
  const { scope, input } = control;
  try {
    const deleted = await restartPods({ ...scope, restarter: input.duty, most: BATCH_PODS });
    progress.restarted += deleted.length;
  } catch (error) {
    if (isCancellation(error)) throw error;
    log.warn(`Cannot restart the dependants of ${input.duty.name}: ${messageOf(error)}`);
  }
  progress.nextBatchAtMs = Date.now() + BATCH_PERIOD_MS;
}

function show(control: Control<Restarter>, { service, windowEndsAtMs, restarted }: Progress): void {
  const window =
    windowEndsAtMs === undefined
      ? 'Nothing is restarted until an endpoint turns ready'
      : `Crash-looping dependants are restarted until ${formatTime(windowEndsAtMs)}`;
  control.show([
    `Service ${control.input.duty.service} is ${service ?? 'not read yet'}`,
    window,
    `${counted(restarted, 'pod')} restarted so far`,
  ]);
}
