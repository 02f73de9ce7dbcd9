import {
  condition,
  continueAsNew,
  isCancellation,
  log,
  proxyActivities,
  setHandler,
} from '@temporalio/workflow';
import { counted, messageOf } from '../../rules/text.ts';
import { formatTime, SECOND_MS } from '../../rules/time.ts';
import type { Restarter } from '../../rules/watchdog/model.ts';
import {
  type WatchdogInput,
  type RestarterStatus,
  restarterStatusQuery,
  type WatchdogActivities,
} from '../contract/watchdog.ts';
import { firstOf } from '../timing.ts';
import { type Handover, Post, until, waits } from './control.ts';

// A Service that has only just recovered must not meet all of its dependants at once.
const BATCH_PODS = 5;
const BATCH_PERIOD_MS = 5 * SECOND_MS;

const { restartPods } = proxyActivities<WatchdogActivities>({
  scheduleToCloseTimeout: '30s',
  // A second attempt would be a second batch.
  retry: { maximumAttempts: 1 },
  summary: `Delete up to ${BATCH_PODS} crash-looping dependants`,
});

type RestarterPost = Post<Restarter>;
type Progress = Pick<RestarterStatus, 'service' | 'windowEndsAtMs' | 'restarted'> & {
  nextBatchAtMs: number;
};

/** Spares a Service's dependants the rest of their crash-loop back-off once the Service is back. */
export async function restarter(
  assignment: WatchdogInput<Restarter>,
  handover?: Handover & { progress: Progress },
): Promise<string> {
  const post = new Post(assignment, handover);
  const progress = handover?.progress ?? { restarted: 0, nextBatchAtMs: 0 };
  setHandler(restarterStatusQuery, (): RestarterStatus => {
    const { service, windowEndsAtMs, restarted } = progress;
    const identity = { namespace: assignment.namespace, name: assignment.duty.name };
    return {
      kind: 'restarter',
      ...identity,
      pause: post.pause,
      service,
      windowEndsAtMs,
      restarted,
    };
  });
  await post.recallPause();
  await firstOf(() => [restart(post, progress), followService(post, progress), post.keepPause()]);
  if (post.retiring) return 'The restarter was retired';
  if (isGone(post, progress)) return `Service ${assignment.duty.service} does not exist`;
  return continueAsNew<typeof restarter>(post.assignment, { ...post.handover, progress });
}

function isGone(post: RestarterPost, { service }: Progress): boolean {
  return service === 'absent' && post.handover.pauseIsSaved;
}

async function followService(post: RestarterPost, progress: Progress): Promise<never> {
  const { duty } = post.assignment;
  for (;;) {
    const { awaitService } = waits(`Watch the endpoints of Service ${duty.service}`);
    progress.service = await awaitService({
      ...post.site,
      service: duty.service,
      known: progress.service,
    });
    const ready = progress.service === 'ready';
    progress.windowEndsAtMs = ready ? Date.now() + post.assignment.duty.windowMs : undefined;
    show(post, progress);
  }
}

async function restart(post: RestarterPost, progress: Progress): Promise<void> {
  const isOver = (): boolean => post.leaving || isGone(post, progress);
  while (!isOver()) {
    if ((progress.windowEndsAtMs ?? Infinity) <= Date.now()) progress.windowEndsAtMs = undefined;
    show(post, progress);
    const { assignment, pause } = post;
    const { windowEndsAtMs, nextBatchAtMs } = progress;
    const reconfigured = (): boolean => post.assignment !== assignment || post.pause !== pause;
    const changed = (): boolean =>
      isOver() || reconfigured() || progress.windowEndsAtMs !== windowEndsAtMs;
    if (windowEndsAtMs === undefined || pause) {
      await until(changed);
    } else if (Date.now() < nextBatchAtMs) {
      await condition(changed, nextBatchAtMs - Date.now(), { summary: 'Rest between batches' });
    } else {
      const { awaitCrashLoop } = waits('Look for crash-looping dependants');
      const found = await firstOf(() => [
        awaitCrashLoop({ ...post.site, restarter: assignment.duty }).then(() => true),
        condition(changed, windowEndsAtMs - Date.now(), { summary: 'Window' }).then(() => false),
      ]);
      if (found && !changed()) await restartBatch(post, progress);
    }
  }
}

async function restartBatch(
  { site, assignment }: RestarterPost,
  progress: Progress,
): Promise<void> {
  try {
    const deleted = await restartPods({ ...site, restarter: assignment.duty, most: BATCH_PODS });
    progress.restarted += deleted.length;
  } catch (error) {
    if (isCancellation(error)) throw error;
    log.warn(`Cannot restart the dependants of ${assignment.duty.name}: ${messageOf(error)}`);
  }
  progress.nextBatchAtMs = Date.now() + BATCH_PERIOD_MS;
}

function show(post: RestarterPost, { service, windowEndsAtMs, restarted }: Progress): void {
  const window =
    windowEndsAtMs === undefined
      ? 'Nothing is restarted until an endpoint turns ready'
      : `Crash-looping dependants are restarted until ${formatTime(windowEndsAtMs)}`;
  post.show([
    `Service ${post.assignment.duty.service} is ${service ?? 'not read yet'}`,
    window,
    `${counted(restarted, 'pod')} restarted so far`,
  ]);
}
