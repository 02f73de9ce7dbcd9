import {
  allHandlersFinished,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  condition,
  isCancellation,
  proxyActivities,
  proxyLocalActivities,
  setHandler,
  sleep,
  workflowInfo,
} from '@temporalio/workflow';
import { groupWorkflowId } from '../../rules/ids.ts';
import { type DownscaleEnding, WRITE_LIFETIME_MS } from '../../rules/permits.ts';
import { listOf } from '../../rules/text.ts';
import { formatDuration } from '../../rules/time.ts';
import { type Refusal, refuse } from '../../rules/verdict.ts';
import { AdmissionGate } from './admission.ts';
import { hasFailureType, isTransient, rootCauseOf, trySignal } from '../calls.ts';
import {
  type DownscaleActivities,
  OVERTAKEN,
  type Settled,
  type SettleInput,
  TRANSIENT,
  type Write,
} from '../contract/activities.ts';
import {
  type Admission,
  type AdmitRequest,
  admitUpdate,
  childStatusQuery,
  haltSignal,
  releasedSignal,
} from '../contract/messages.ts';
import type { DownscaleStart } from '../contract/starts.ts';
import { hasReason } from '../inputs.ts';
import { ProgressReporter } from '../progress.ts';
import { firstOf, summary, unless } from '../timing.ts';

const activities = proxyActivities<DownscaleActivities>({
  // Waiting for a pod to stop may take hours. The heartbeat is what notices a dead worker.
  startToCloseTimeout: '1 day',
  heartbeatTimeout: '8s',
  retry: { initialInterval: '500ms', maximumInterval: '5s' },
  cancellationType: 'TRY_CANCEL',
});

const { stampWorkload: recordLastDownscale } = proxyLocalActivities<DownscaleActivities>({
  startToCloseTimeout: '30s',
  retry: { initialInterval: '500ms', maximumInterval: '1m' },
});

type Attempt =
  | { kind: 'stored'; seenAtMs: number }
  | { kind: Exclude<DownscaleEnding, 'done' | 'unclean'>; reason: string };

export interface DownscaleOutcome extends Settled {
  kind: DownscaleEnding;
  reason: string;
}

interface Run {
  start: DownscaleStart;
  gate: AdmissionGate;
  reporter: ProgressReporter;
  /** It ran out of time through no fault of the workload. */
  wasSlow?: boolean;
}

/** Prepares the leaving pods, sees the shrink stored or not, and leaves no pod prepared. */
export async function downscale(start: DownscaleStart): Promise<DownscaleOutcome> {
  const gate = new AdmissionGate(start);
  const run: Run = { start, gate, reporter: new ProgressReporter() };

  setHandler(childStatusQuery, () => run.reporter.status, { description: 'What it is doing now' });
  setHandler(haltSignal, (refusal) => {
    if (hasReason(refusal)) gate.halted ??= refusal;
  });
  setHandler<Admission, [AdmitRequest], typeof admitUpdate>(
    admitUpdate,
    (request) => CancellationScope.nonCancellable(() => gate.admit(request)),
    { validator: (request) => gate.validate(request) },
  );

  const attempt = start.order.recovery ? await takeOver(run) : await attemptShrink(run);
  gate.close(gate.halted ?? refusalAfter(attempt));

  // A cancellation must not leave a pod prepared or the permit held.
  const outcome = await CancellationScope.nonCancellable(async () => {
    const shrankAtMs =
      attempt.kind === 'stored' ? attempt.seenAtMs : await fence(run, attempt.reason);
    const ended =
      shrankAtMs === null && attempt.kind !== 'stored'
        ? { ...attempt, ...(await undo(run, attempt.reason)) }
        : await untilPodsAreGone(run, shrankAtMs ?? Date.now());
    await gate.untilCallerIsTold();
    await release(run, ended);
    return ended;
  });
  if (outcome.kind === 'withdrawn' && CancellationScope.current().consideredCancelled) {
    throw new CancelledFailure('Cancelled and undone');
  }
  return outcome;
}

async function attemptShrink(run: Run): Promise<Attempt> {
  const { gate, start } = run;
  try {
    const attempt = await unless(
      () => gate.halted !== undefined,
      () => prepareAndStore(run),
    );
    run.wasSlow = !start.order.byFollower && !gate.hasAdmitted;
    return attempt ?? { kind: 'withdrawn', reason: gate.halted?.reason ?? 'it was halted' };
  } catch (error) {
    if (isCancellation(error)) return { kind: 'withdrawn', reason: 'its workflow was cancelled' };
    const cause = rootCauseOf(error);
    if (hasFailureType(error, OVERTAKEN)) return { kind: 'withdrawn', reason: cause.message };
    // A preparation that times out has waited for a pod, unless the API server was the cause.
    run.wasSlow = gate.isPrepared ? isTransient(error) : hasFailureType(error, TRANSIENT);
    if (gate.isPrepared) return { kind: 'not-stored', reason: cause.message };
    const { preparation, leaving } = start.order;
    const isFinal = cause instanceof ApplicationFailure && cause.nonRetryable;
    const limit = `${leaving} could not be prepared in ${formatDuration(preparation?.limitMs ?? 0)}`;
    const lastFailure = cause instanceof ApplicationFailure ? `: ${cause.message}` : '';
    return { kind: 'failed', reason: isFinal ? cause.message : limit + lastFailure };
  }
}

async function prepareAndStore(run: Run): Promise<Attempt> {
  const { start, gate } = run;
  const deadlineMs = Date.now() + (start.order.preparation?.limitMs ?? 0);
  for (;;) {
    await prepare(run, deadlineMs);
    gate.isPrepared = true;
    const write = await untilStored(run);
    if (write.kind !== 'unprepared') return write;
    // A pod has restarted or been replaced since its POST.
    gate.isPrepared = false;
  }
}

async function prepare({ start, reporter }: Run, deadlineMs: number): Promise<void> {
  const { preparation, leaving } = start.order;
  if (!preparation) return;
  reporter.say(`Preparing ${leaving}`, deadlineMs);
  const scheduleToCloseTimeout = Math.max(1, deadlineMs - Date.now());
  const options = { scheduleToCloseTimeout, ...summary(`Prepare ${leaving}`) };
  reporter.recordAnswers(await activities.preparePods.executeWithOptions(options, [start]));
}

async function untilStored({ start, gate, reporter }: Run): Promise<Write> {
  const { to, byFollower, askedBy, writeWindowMs } = start.order;
  if (byFollower) {
    reporter.say(`Setting the replicas to ${to.count}`);
    const options = {
      scheduleToCloseTimeout: writeWindowMs,
      ...summary(`Set replicas to ${to.count}`),
    };
    return firstOf(() => [
      activities.writeReplicas.executeWithOptions(options, [start]),
      needsPreparing(gate),
    ]);
  }
  reporter.say(
    `Admitting the shrink, and waiting for ${askedBy} to store it`,
    Date.now() + writeWindowMs,
  );
  const reason = `the new count was not stored within ${formatDuration(writeWindowMs)}`;
  const watching = summary(`Watch for the count of ${to.count} to be stored`);
  return firstOf<Write>(() => [
    activities.awaitWrite.executeWithOptions(watching, [start]),
    sleep(writeWindowMs, summary('Time for the write to arrive')).then(() => ({
      kind: 'not-stored',
      reason,
    })),
    needsPreparing(gate),
  ]);
}

async function needsPreparing(gate: AdmissionGate): Promise<Write> {
  await condition(() => !gate.isPrepared);
  return { kind: 'unprepared' };
}

async function takeOver({ start }: Run): Promise<Attempt> {
  const reason = `${start.order.owner} was ended or lost before it had finished`;
  // The old downscale may still be running, if only its group's workflow was lost.
  await trySignal(start.order.owner, haltSignal, refuse('busy', 'its group has lost its permit'));
  return { kind: 'recovered', reason };
}

function refusalAfter(attempt: Attempt): Refusal {
  if (attempt.kind === 'stored') return refuse('stale', 'it has just been scaled');
  return refuse(attempt.kind === 'not-stored' ? 'busy' : 'preparation-failed', attempt.reason);
}

function undo(run: Run, why: string): Promise<Settled> {
  return settle(run, 'Undo the preparation of the pods that stay', { why });
}

async function untilPodsAreGone(run: Run, shrankAtMs: number): Promise<DownscaleOutcome> {
  const { group, order } = run.start;
  // These run side by side, so that a policy which forbids the annotation does not block the undo.
  const [, settled] = await Promise.all([
    recordLastDownscale.executeWithOptions(summary('Record the time of the shrink'), [
      { group, order, atMs: shrankAtMs },
    ]),
    settle(run, `Wait for ${order.leaving} to go, and undo any that stays`, {
      why: 'the shrink did not remove them after all',
      stored: { wasPrepared: run.gate.isPrepared },
    }),
  ]);
  const stored = `the shrink that removes ${order.leaving} was stored`;
  const kind = settled.unclean === undefined ? 'done' : 'unclean';
  return { kind, reason: settled.unclean ?? stored, ...settled };
}

/** After this, no admitted write can land. Returns the time of the shrink if one landed before. */
async function fence({ start, reporter }: Run, reason: string): Promise<number | null> {
  reporter.say(`Withdrawing, because ${reason}`);
  const purpose = summary('Fence off any write that is still in flight');
  const options = { scheduleToCloseTimeout: WRITE_LIFETIME_MS, ...purpose };
  const givenUpAtMs = Date.now() + WRITE_LIFETIME_MS;
  // If a policy forbids the fence, waiting out the write's lifetime has the same effect.
  await activities.fenceWorkload
    .executeWithOptions(options, [start])
    .catch(() =>
      sleep(Math.max(1, givenUpAtMs - Date.now()), summary('Outlive any write in flight')),
    );
  return activities.findShrink.executeWithOptions(summary('Check whether it shrank after all'), [
    start,
  ]);
}

async function settle(
  { start, reporter }: Run,
  doing: string,
  input: Pick<SettleInput, 'why' | 'stored'>,
): Promise<Settled> {
  if (!start.order.preparation && !start.order.recovery) return { undone: [], stuck: [] };
  reporter.say(doing);
  return activities.settlePods.executeWithOptions(summary(doing), [{ ...start, ...input }]);
}

async function release(run: Run, outcome: DownscaleOutcome): Promise<void> {
  const { start, reporter, wasSlow } = run;
  const { kind, reason, undone, stuck, restarting = [], unconfirmed = [] } = outcome;
  const facts = [reason];
  if (undone.length > 0) facts.push(`undone on ${listOf(undone)}`);
  if (restarting.length > 0) facts.push(`${listOf(restarting)} will be restarted to undo it`);
  if (stuck.length > 0) {
    facts.push(`${listOf(stuck)} could not be undone and may still be prepared`);
  }
  if (unconfirmed.length > 0) {
    facts.push(`unconfirmed, as nobody saw ${listOf(unconfirmed)} exit while prepared`);
  }
  reporter.conclude(kind, facts.join('; '));
  const holder = workflowInfo().workflowId;
  await trySignal(groupWorkflowId(start.group), releasedSignal, {
    holder,
    outcome: { kind, reason, wasSlow },
  });
  await condition(allHandlersFinished);
}
