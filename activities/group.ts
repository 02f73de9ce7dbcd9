import { hasStatus } from '../kube/client.ts';
import { readBackup, readMemory, writeBackup } from '../kube/group-backup.ts';
import { subjectOf } from '../kube/workload.ts';
import { ANSWER_LIFETIME_MS } from '../rules/application.ts';
import { describePause } from '../rules/disruption.ts';
import { followWorkflowId, rotationWorkflowId } from '../rules/ids.ts';
import { entryOf, type Ledger, memoryOf, type Situation } from '../rules/ledger.ts';
import { isSet } from '../rules/parsed.ts';
import { reconcile, type Reconciliation } from '../rules/reconcile.ts';
import type { Snapshot } from '../rules/snapshot.ts';
import { type ReportedWait, waitsOf } from '../rules/status.ts';
import { gistOf, messageOf } from '../rules/text.ts';
import { SECOND_MS } from '../rules/time.ts';
import { type WorkloadRef, zoneName } from '../rules/workload.ts';
import { metrics } from '../runtime/metrics.ts';
import type { GroupActivities, ReconcileInput } from '../workflows/contract/activities.ts';
import { writeRecords } from './records.ts';
import { readSituation, type WorkerContext } from './context.ts';

const TEMPORAL_TIMEOUT_MS = 5 * SECOND_MS;
const REVIEW_LIFETIME_MS = 10 * SECOND_MS;
const REPAIR_RETRY_MS = 30 * SECOND_MS;

async function restoredLedger(
  context: WorkerContext,
  { group, ledger, restored, backup }: ReconcileInput,
): Promise<Ledger> {
  if (restored) {
    return { ...ledger, memory: ledger.memory ?? (await readMemory(context.kube, group)) };
  }
  const stored = await readBackup(context.kube, group, context.now());
  // A pause or resume that came with the start is newer than the copy.
  return backup === 'stale' ? { ...stored, pause: ledger.pause } : stored;
}

function hasNewPermit(before: Ledger, after: Ledger): boolean {
  const keysOf = ({ downscales, pods }: Ledger): string[] => [
    ...downscales.map(({ holder }) => holder),
    ...pods.map(({ uid, lapsesAtMs }) => `${uid} ${lapsesAtMs}`),
  ];
  const known = new Set(keysOf(before));
  return keysOf(after).some((key) => !known.has(key));
}

/** As text. It leaves out the zones that are shrinking, which are copied when their permits end. */
function settledMemory({ memory }: Ledger, { downscales }: Ledger): string {
  const isShrinking = (zone: string): boolean => downscales.some((permit) => permit.zone === zone);
  const zones = memory?.zones.filter(({ workload }) => !isShrinking(zoneName(workload)));
  return JSON.stringify({ ...memory, zones });
}

/** Runs before any grant is given out. A spent pod permit may stay in the copy, as its pod is gone. */
async function backUp(
  context: WorkerContext,
  input: ReconcileInput,
  seen: Situation,
  { ledger, atMs }: Reconciliation,
): Promise<ReconcileInput['backup']> {
  const isGranting = hasNewPermit(input.ledger, ledger);
  const isSame = settledMemory(seen.ledger, ledger) === settledMemory(ledger, ledger);
  if (input.backup === 'current' && isSame && !isGranting) return 'current';
  // Temporal may have given this review to another worker by now, whose copy is newer.
  if (context.now() - atMs > REVIEW_LIFETIME_MS) throw new Error('reading it took too long');
  try {
    await writeBackup(context.kube, input.group, ledger);
    return 'current';
  } catch (error) {
    // An installation that may not keep the copy works without it.
    if (isGranting && !hasStatus(error, 403)) throw error;
    context.log.warn(
      input.group,
      `Cannot copy the group's state into the cluster: ${messageOf(error)}`,
    );
    return 'stale';
  }
}

async function runningChildren(
  { temporal }: WorkerContext,
  { group, zones }: Snapshot,
): Promise<string[]> {
  const followers = zones.filter(({ workload }) => isSet(workload.settings.source));
  const ids = [
    rotationWorkflowId(group),
    ...followers.map(({ workload }) => followWorkflowId(workload)),
  ];
  const deadlineMs = Date.now() + TEMPORAL_TIMEOUT_MS;
  const runs = await Promise.all(ids.map((id) => temporal.runOf(id, deadlineMs)));
  return ids.filter((_, index) => runs[index] === 'running');
}

function checkAnswersAreFresh(
  context: WorkerContext,
  input: ReconcileInput,
  { application, ledger }: Reconciliation,
): void {
  const hasAnswer =
    application?.ring?.ok === true ||
    Object.values(application?.queries ?? {}).some(({ kind }) => kind === 'passed');
  const isOld = hasAnswer && context.now() - (application?.askedAtMs ?? 0) > ANSWER_LIFETIME_MS;
  if (isOld && hasNewPermit(input.ledger, ledger)) {
    throw new Error("the application's answers were out of date before they could be used");
  }
}

/** With its memory of the zone as it was, the next review finds the same repair again. */
function repairLater(seen: Situation, result: Reconciliation, zone: string, afterMs: number): void {
  const { memory } = result.ledger;
  const known = memoryOf(seen.ledger, zone);
  if (memory && known) {
    memory.zones = memory.zones.map((one) => (zoneName(one.workload) === zone ? known : one));
  }
  result.recheckAtMs = Math.min(result.recheckAtMs ?? Infinity, seen.nowMs + afterMs);
}

/** Starts the cooldown of each shrink that no downscale saw, and puts back records that were lost. */
async function repair(
  context: WorkerContext,
  seen: Situation,
  result: Reconciliation,
): Promise<void> {
  for (const { name, workload } of seen.snapshot.zones) {
    try {
      await writeRecords(context, workload, entryOf(result.repairs, name) ?? {});
    } catch (error) {
      repairLater(seen, result, name, hasStatus(error, 409) ? SECOND_MS : REPAIR_RETRY_MS);
      continue;
    }
    if (!result.unrecorded.includes(name) || !isSet(workload.settings.preparation)) continue;
    const message = `Shrank to ${workload.range.count} without passing Zonegate, so its pods left unprepared. The cooldown starts once they are gone.`;
    void context.events.record(subjectOf(workload), {
      type: 'Warning',
      reason: 'UngatedShrink',
      message,
    });
  }
}

function recordWait(
  context: WorkerContext,
  workload: WorkloadRef,
  wait: ReportedWait,
): Promise<void> {
  const isTrouble = ['stalled', 'health-failed', 'health-unknown', 'unanswered'].includes(
    wait.cause,
  );
  return context.events.record(subjectOf(workload), {
    type: isTrouble ? 'Warning' : 'Normal',
    reason: wait.cause === 'stalled' ? 'RotationStalled' : 'Waiting',
    message: `The ${wait.operation === 'follow' ? 'shrink' : wait.operation} waits: ${wait.reason}.`,
    topic: `${wait.operation} ${gistOf(wait.reason)}`,
  });
}

function postEvents(context: WorkerContext, input: ReconcileInput, result: Reconciliation): void {
  const { pause } = result.ledger;
  // No news are a rotation's own replacements, a wait of a moment, and a cooldown that holds nobody.
  const waits = waitsOf(result).filter(
    ({ cause, operation }) => cause !== 'budget' && cause !== 'busy' && operation !== 'downscale',
  );
  for (const { name, workload, problems } of result.zones) {
    const subject = subjectOf(workload);
    for (const problem of problems) {
      void context.events.record(subject, { type: 'Warning', ...problem });
    }
    for (const wait of waits) if (wait.zone === name) void recordWait(context, workload, wait);
    if (pause && input.backup === 'stale') {
      const message = `Shrinks and pod deletions are held: ${describePause(input.group, pause)}.`;
      void context.events.record(subject, { type: 'Normal', reason: 'Paused', message });
    }
  }
}

export function groupActivities(context: WorkerContext): GroupActivities {
  return {
    async reviewGroup(input) {
      const read = await readSituation(context, input.group, await restoredLedger(context, input));
      const situation = { ...read, acknowledgedAtMs: input.acknowledgedAtMs };
      const found = input.restored ? [] : await runningChildren(context, situation.snapshot);
      const result = reconcile(situation, input.requests);
      await repair(context, situation, result);
      const backup = await backUp(context, input, situation, result);
      checkAnswersAreFresh(context, input, result);
      postEvents(context, input, result);
      return { ...result, backup, found };
    },

    async announceWait({ group, workload, wait }) {
      if (wait.cause === 'stalled') {
        metrics.stalls.inc({ namespace: group.namespace, group: group.name });
      }
      await recordWait(context, workload, wait);
    },
  };
}
