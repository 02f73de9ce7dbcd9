import type { Run } from './run.ts';

type Checks = Record<string, (run: Run) => boolean>;

const ANY = /^/;

function isPausedWithoutEnd(run: Run): boolean {
  const last = run.signals('pause', 'resume').at(-1);
  return run.isWaiting && last?.name === 'pause' && !run.waitsOnTimer(/pause/);
}

function waitsWithoutTimer(run: Run): boolean {
  return run.isWaiting && !run.waitsOnTimer(ANY);
}

function reports(run: Run, cause: string, timer: RegExp): boolean {
  return run.reportedWaits.at(-1) === cause && run.waitsOnTimer(timer);
}

const continuing: Checks = {
  'continuing-as-new': (run) => run.ending === 'CONTINUED_AS_NEW',
  continued: (run) => run.isContinuation && run.isWaiting,
};

/**
 * Each kind of wait, by workflow type, and how a history shows it. A name that begins with `after`
 * or is an ending is for the code that follows a wait. The others catch a run that is still in it.
 */
export const WAITS: Record<string, Checks> = {
  group: {
    'in-cooldown': (run) => run.waitsOnTimer(/^Cooldown/),
    'after-cooldown': (run) => run.firedTimer(/^Cooldown/),
    'in-timed-pause': (run) => run.waitsOnTimer(/^The pause runs out/),
    'after-timed-pause': (run) => run.firedTimer(/^The pause runs out/) && run.isWaiting,
    'in-open-pause': isPausedWithoutEnd,
    unreadable: (run) => run.failedLocalActivities > 1 && run.waitsOnTimer(/^Try again to read/),
    'after-unreadable': (run) =>
      run.failedLocalActivities > 0 && run.firedTimer(/^Try again/) && waitsWithoutTimer(run),
    'with-pod-permit': (run) => run.waitsOnTimer(/^A permit lapses/),
    'after-permit-lapse': (run) => run.firedTimer(/^A permit lapses/) && run.isWaiting,
    ...continuing,
  },
  downscale: {
    'preparing-with-caller': (run) =>
      run.waitsOnActivity('preparePods') &&
      run.hasOpenUpdate &&
      run.waitsOnTimer(/waits for the preparation/),
    'preparing-alone': (run) => run.waitsOnActivity('preparePods') && !run.hasOpenUpdate,
    'after-waiting-to-tell': (run) =>
      run.startedTimer(/^Wait to tell the caller/) && run.ending !== undefined,
    'awaiting-write': (run) =>
      run.waitsOnActivity('awaitWrite') && run.waitsOnTimer(/^Time for the write/),
    'after-awaiting-write': (run) => run.firedTimer(/^Time for the write/),
    fencing: (run) => run.waitsOnActivity('fenceWorkload'),
    'after-outliving-write': (run) =>
      run.firedTimer(/^Outlive any write/) && run.ending !== undefined,
    'awaiting-pods': (run) => run.waitsOnActivity('settlePods', /^Wait for .* to go/),
    undoing: (run) => run.waitsOnActivity('settlePods', /^Undo/),
    'after-preparing-again': (run) =>
      run.scheduledTwice('preparePods') && run.result?.kind === 'done',
  },
  follow: {
    'in-cooldown': (run) => run.waitsOnTimer(/cooldown/),
    'in-delay': (run) => reports(run, 'delay', /delay of/),
    'after-delay': (run) => run.firedTimer(/delay of/) && run.result?.kind === 'followed',
    unanswered: (run) => reports(run, 'unanswered', /when asked to retire/),
    reactivating: (run) => reports(run, 'unanswered', /cannot be reactivated yet/),
    paused: (run) => run.nextStep?.heldBy?.cause === 'pause' && waitsWithoutTimer(run),
    'with-unknown-target': (run) => run.nextStep?.kind === 'unknown' && waitsWithoutTimer(run),
    'after-setbacks': (run) =>
      run.firedTimer(/when asked to retire/) &&
      run.firedTimer(/cannot be reactivated yet/) &&
      run.result?.kind === 'stood-down',
    ...continuing,
  },
  rotation: {
    'in-batch-wait': (run) => reports(run, 'batch-wait', /wait between batches/),
    'after-batch-wait': (run) => run.firedTimer(/wait between batches/),
    'in-soak': (run) => reports(run, 'soak', /soak after/),
    'after-soak': (run) => run.firedTimer(/soak after/),
    'outside-window': (run) => reports(run, 'window', /maintenance window/),
    'health-unknown': (run) => reports(run, 'health-unknown', /could not be measured/),
    'health-failed': (run) => reports(run, 'health-failed', /health gate .* failed/),
    'after-health-gate': (run) => run.firedTimer(/health gate/) && run.result?.kind === 'done',
    'awaiting-pod': (run) => run.nextStep.kind === 'held' && run.waitsOnTimer(/^Report a stall/),
    stalled: (run) => run.reportedWaits.at(-1) === 'stalled' && run.isWaiting,
    paused: (run) => run.nextStep.by?.cause === 'pause' && waitsWithoutTimer(run),
    hurried: (run) => run.signals('hurry').length > 0 && run.result?.kind === 'done',
    'after-mending': (run) =>
      run.scheduledActivity('replacePods', /already down|need not wait/) &&
      run.result?.kind === 'done',
    ...continuing,
  },
  hold: {
    holding: (run) => run.waitsOnTimer(/^Until the hold expires/),
    expired: (run) => run.result?.kind === 'expired',
    refused: (run) => run.waitsOnTimer(/^Refused/),
    released: (run) => run.firedTimer(/^Refused/) && run.result?.kind === 'released',
    'taken-up': (run) =>
      run.scheduledActivity('readHold') && run.waitsOnTimer(/^Until the hold expires/),
    cancelled: (run) => run.scheduledActivity('releaseHold') && run.ending === 'CANCELED',
    ...continuing,
  },
  watchdog: {
    'in-initial-delay': (run) => run.waitsOnTimer(/^Initial delay/),
    probing: (run) =>
      run.waitsOnActivity('awaitVerdict', /no longer healthy/) && run.waitsOnActivity('awaitPlan'),
    'in-move-delay': (run) => run.waitsOnTimer(/^Then scale/),
    'in-timed-pause': (run) => run.waitsOnTimer(/^End of the pause/),
    'in-open-pause': isPausedWithoutEnd,
    retired: (run) => run.scheduledActivity('restoreTargets') && run.ending === 'COMPLETED',
    ...continuing,
  },
  restarter: {
    'awaiting-service': (run) => run.waitsOnActivity('awaitService') && !run.waitsOnTimer(ANY),
    'in-window': (run) => run.waitsOnActivity('awaitCrashLoop') && run.waitsOnTimer(/^Window/),
    'between-batches': (run) => run.waitsOnTimer(/^Rest between batches/),
    'in-timed-pause': (run) => run.waitsOnTimer(/^End of the pause/),
    'in-open-pause': isPausedWithoutEnd,
    retired: (run) => run.signals('retire').length > 0 && run.ending === 'COMPLETED',
    ...continuing,
  },
};
