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
import {
  type WatchdogInput,
  type WatchdogActivities,
  watchdogStatusQuery,
} from '../contract/watchdog.ts';
import { firstOf, summary } from '../timing.ts';
import { type Handover, Post, until, waits } from './control.ts';
import { describeStatus, freshWatch, statusOf, type Watch } from './state.ts';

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

type ProbePost = Post<Probe>;

/** Watches one API server, and holds its controllers at zero while its nodes cannot reach it. */
export async function watchdog(
  assignment: WatchdogInput<Probe>,
  handover?: Handover & { watch: Watch },
): Promise<string> {
  const post = new Post(assignment, handover);
  const watch = handover?.watch ?? freshWatch(Date.now());
  setHandler(watchdogStatusQuery, () => statusOf(post, watch));
  try {
    await post.recallPause();
    await firstOf(() => [steer(post, watch), followVerdicts(post, watch), post.keepPause()]);
  } catch (error) {
    if (isCancellation(error)) await retreat(post, watch);
    throw error;
  }
  const restored = post.retiring ? await retreat(post, watch) : undefined;
  // The probe may have been configured again meanwhile.
  if (restored && post.retiring) return ['The probe was retired', ...restored].join('; ');
  if (hasNothingToWatch(post, watch)) return watch.verdict.reason;
  return continueAsNew<typeof watchdog>(post.assignment, { ...post.handover, watch });
}

function hasNothingToWatch(post: ProbePost, { verdict, plan }: Watch): boolean {
  const settled = plan.lowered.length === 0 && post.handover.pauseIsSaved;
  return settled && unknownCauseOf(verdict) === 'secret-missing';
}

async function followVerdicts(post: ProbePost, watch: Watch): Promise<never> {
  const { startDelayMs } = post.assignment.duty;
  if (unknownCauseOf(watch.verdict) === 'starting' && startDelayMs > 0) {
    await sleep(startDelayMs, summary('Initial delay'));
  }
  for (;;) {
    const { assignment } = post;
    const { awaitVerdict } = waits(`Probe until the verdict is no longer ${watch.verdict.kind}`);
    const verdict = await firstOf(() => [
      awaitVerdict({ ...post.site, probe: assignment.duty, known: watch.verdict }),
      until(() => post.assignment !== assignment),
    ]);
    if (verdict) Object.assign(watch, { verdict, verdictSinceMs: Date.now() });
    show(post, watch);
  }
}

/** As for a group, a pause stops what shrinks and lets growth go on. */
function courseOf(post: ProbePost, { verdict }: Watch): Direction {
  if (verdict.kind === 'healthy') return 'up';
  return verdict.kind === 'unhealthy' && !post.pause ? 'down' : 'stay';
}

/** Moves each target when its turn and its time have come. A change of course cancels all delays. */
async function steer(post: ProbePost, watch: Watch): Promise<void> {
  const isOver = (): boolean => post.leaving || hasNothingToWatch(post, watch);
  while (!isOver()) {
    const course = courseOf(post, watch);
    if (course !== watch.course) {
      const plan = { ...watch.plan, actions: [] };
      Object.assign(watch, { course, plan, schedule: {}, failures: {} });
    }
    watch.schedule = reschedule(watch.schedule, watch.plan.actions, Date.now());
    show(post, watch);
    const due = dueBy(watch, Date.now());
    if (due.length > 0) await move(post, watch, due);
    else await untilNews(post, watch, () => isOver() || courseOf(post, watch) !== course);
  }
}

function dueBy({ plan, schedule }: Watch, timeMs: number): Action[] {
  return plan.actions.filter((action) => (dueAtMs(schedule, action) ?? Infinity) <= timeMs);
}

async function untilNews(post: ProbePost, watch: Watch, turned: () => boolean): Promise<void> {
  const { assignment, pause } = post;
  const { course, plan, schedule } = watch;
  const input = { probe: assignment.duty, course, lowered: plan.lowered };
  const changed = (): boolean => turned() || post.assignment !== assignment || post.pause !== pause;
  const nextMs = Math.min(...plan.actions.map((action) => dueAtMs(schedule, action) ?? Infinity));
  const untilDue = async (): Promise<undefined> => {
    const purpose = summary(`Then ${listOf(dueBy(watch, nextMs).map(describeAction))}`);
    await condition(changed, nextMs - Date.now(), purpose);
    return undefined;
  };
  const news = await firstOf(() => [
    waits('Watch the targets').awaitPlan({ ...post.site, ...input, known: plan }),
    nextMs === Infinity ? until(changed) : untilDue(),
  ]);
  if (news) watch.plan = news;
}

async function move(post: ProbePost, watch: Watch, actions: Action[]): Promise<void> {
  const probe = post.assignment.duty;
  const { course, plan, verdict, verdictSinceMs } = watch;
  const input = { probe, course, lowered: plan.lowered };
  const order = { ...post.site, ...input, actions, verdict, verdictSinceMs };
  const purpose = summary(`Now ${listOf(actions.map(describeAction))}`);
  try {
    const { lowered, failures } = await moveTargets.executeWithOptions(purpose, [order]);
    const left = plan.actions.filter((it) => !actions.includes(it) || actionKey(it) in failures);
    Object.assign(watch, { plan: { ...plan, actions: left, lowered }, failures });
  } catch (error) {
    if (isCancellation(error)) throw error;
    watch.failures = Object.fromEntries(
      actions.map((it) => [actionKey(it), rootCauseOf(error).message]),
    );
  }
  watch.schedule = tried(watch.schedule, actions, Date.now());
}

async function retreat(post: ProbePost, watch: Watch): Promise<string[]> {
  setCurrentDetails('Ending. Whatever this probe lowered is restored first.');
  const restored = await CancellationScope.nonCancellable(() =>
    restoreTargets({ ...post.site, probe: post.assignment.duty, lowered: watch.plan.lowered }),
  );
  watch.plan = { actions: [], remarks: [], lowered: [] };
  return restored;
}

function show(post: ProbePost, watch: Watch): void {
  post.show(describeStatus(statusOf(post, watch)));
}
