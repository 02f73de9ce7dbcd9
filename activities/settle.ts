import { Context } from '@temporalio/activity';
import { subjectOf } from '../kube/workload.ts';
import { type PodExit, describeUnclean, mergedExits, uncleanAmong } from '../rules/exits.ts';
import type { DownscaleOrder } from '../rules/ledger.ts';
import type { Records } from '../rules/memory.ts';
import { valueOr } from '../rules/parsed.ts';
import type { Pod, Zone } from '../rules/snapshot.ts';
import { listOf } from '../rules/text.ts';
import { SECOND_MS } from '../rules/time.ts';
import { changedVolumes } from '../rules/volumes.ts';
import { inRange, type UncleanExit, type Workload, zoneName } from '../rules/workload.ts';
import { isStateful, ordinalsLeaving, podName } from '../rules/zone.ts';
import { sleep } from '../runtime/wait.ts';
import type { SettleInput, Settled } from '../workflows/contract/activities.ts';
import { lookUntil, reportProgress } from './progress.ts';
import { changeRecords } from './records.ts';
import type { WorkerContext } from './context.ts';
import { Undo } from './undo.ts';

// For a watch that lags, and for the stamp that is written alongside. Neither is waited for longer.
const CATCH_UP_MS = 10 * SECOND_MS;

/** What became of a downscale's pods. */
interface Ending {
  input: SettleInput;
  zone: Zone;
  undo: Undo;
  departures: PodExit[];
  nowMs: number;
}

function namesOf(pods: readonly Pod[]): string[] {
  return pods.map(({ name }) => name).sort();
}

/** Whether the workload's stamp is this shrink's, still the earlier one, or a person's own. */
function stampState(
  { settings }: Workload,
  order: DownscaleOrder,
  nowMs: number,
): 'written' | 'due' | 'edited' {
  const lastDownscaleMs = valueOr(settings.lastDownscaleMs, undefined);
  if (
    lastDownscaleMs !== undefined &&
    lastDownscaleMs > order.grantedAtMs &&
    lastDownscaleMs <= nowMs
  )
    return 'written';
  const known = order.memory?.zones.find(({ workload }) => workload.uid === order.workload.uid);
  return lastDownscaleMs === undefined || lastDownscaleMs === known?.lastDownscaleMs
    ? 'due'
    : 'edited';
}

/** With no cooldown to count, the time of the store serves, and a write and a review are spared. */
function movesStamp({ order, stored }: SettleInput): boolean {
  return (
    stored !== undefined && (order.memory?.zones.some(({ minTimeMs }) => minTimeMs > 0) ?? true)
  );
}

/**
 * Only a watch sees how a pod exits, so ours must have seen every pod go that has gone. Returns the
 * workload if no wait has made the read of it old.
 */
async function untilCaughtUp(
  context: WorkerContext,
  input: SettleInput,
  zone: Zone,
): Promise<Workload | undefined> {
  const { order } = input;
  const present = new Set(zone.pods.map(({ uid }) => uid));
  const hasGone = ({ uid, createdAtMs, preparationRecord: note }: Pod): boolean =>
    !present.has(uid) && (note !== undefined || createdAtMs < order.grantedAtMs);
  const isBehind = (): boolean => context.watchedPods(order.workload)?.some(hasGone) ?? true;
  const awaitsStamp = (workload: Workload | undefined): boolean =>
    workload !== undefined &&
    movesStamp(input) &&
    stampState(workload, order, context.now()) === 'due';

  const deadlineMs = Date.now() + CATCH_UP_MS;
  let workload: Workload | undefined = zone.workload;
  while ((isBehind() || awaitsStamp(workload)) && Date.now() < deadlineMs) {
    await sleep(50);
    workload = awaitsStamp(workload) ? await context.reader.workload(order.workload) : undefined;
  }
  return workload;
}

/** The ordinals that the shrink was to remove, and whose pods of that time are gone. */
function goneOrdinals({ input: { order, stored }, zone, departures }: Ending): number[] {
  if (!stored || !isStateful(zone)) return [];
  const departed = new Set(departures.map(({ ordinal }) => ordinal));
  const present = new Set(zone.pods.map(({ ordinal }) => ordinal));
  return ordinalsLeaving(order.from, order.to).filter(
    (ordinal) =>
      departed.has(ordinal) || !(present.has(ordinal) && inRange(zone.workload.range, ordinal)),
  );
}

function isConfirmed({ code, hasRestarted }: PodExit): boolean {
  return code !== undefined && !hasRestarted;
}

/** Of the ordinals that are gone, those whose last pod left while it was prepared. */
function flushedOrdinals({ zone, undo, departures }: Ending, gone: readonly number[]): number[] {
  const others = [
    ...zone.pods.filter(({ hasRun }) => hasRun),
    ...undo.undone,
    ...undo.stuck,
    ...departures.filter(({ hasRestarted }) => hasRestarted),
  ];
  const mayHoldData = new Set(others.map(({ ordinal }) => ordinal));
  const departed = new Set(departures.map(({ ordinal }) => ordinal));
  // One that is back in range may have had another pod since, unless we saw its pod leave.
  return gone.filter(
    (ordinal) =>
      !mayHoldData.has(ordinal) &&
      (departed.has(ordinal) || !inRange(zone.workload.range, ordinal)),
  );
}

function unconfirmedPods(ending: Ending): string[] {
  const { input, zone, undo, departures } = ending;
  if (!input.stored) return [];
  const stayed = undo.undone.length + undo.stuck.length + undo.restarting.length;
  const unseen = departures.filter((departure) => !isConfirmed(departure)).map(({ pod }) => pod);
  if (departures.length + stayed >= (input.order.dataHolders ?? undo.seen.size)) return unseen;
  if (!isStateful(zone)) return [input.order.leaving];
  const confirmed = new Set(departures.filter(isConfirmed).map(({ pod }) => pod));
  return goneOrdinals(ending)
    .map((ordinal) => podName(zone, ordinal))
    .filter((name) => !confirmed.has(name));
}

/** Another worker's watch may have recorded exits that this one did not see. */
function uncleanExitsOf({ input, departures }: Ending, live: Workload): UncleanExit[] {
  const recorded = valueOr(live.settings.uncleanExits, []);
  return mergedExits(recorded, uncleanAmong(live, departures)).filter(
    ({ atMs }) => atMs >= input.order.grantedAtMs,
  );
}

function recordsAfter(ending: Ending, live: Workload): Records {
  const { input, zone, undo, departures, nowMs } = ending;
  const gone = goneOrdinals(ending);
  const unclean = uncleanExitsOf(ending, live);
  const records: Records = {};
  if (unclean.length > 0) {
    records.uncleanExits = mergedExits(valueOr(live.settings.uncleanExits, []), unclean);
  }

  if (live.claimTemplates.length > 0) {
    const byDelete = valueOr(live.settings.preparation, undefined)?.undo !== 'restart';
    const present = new Set(zone.pods.map(({ uid }) => uid));
    const replaced = [...undo.seen.values()].filter(({ uid }) => !present.has(uid));
    const called = [...departures, ...replaced, ...undo.stuck].flatMap(
      ({ ordinal }) => ordinal ?? [],
    );
    const isFlushed = input.stored?.wasPrepared && unclean.length === 0;
    records.volumes = changedVolumes(
      live,
      [byDelete ? [...gone, ...called] : [], { prepared: true }],
      [isFlushed ? flushedOrdinals(ending, gone) : [], { emptyAtMs: nowMs }],
    );
  }

  // The data has reached storage only once the last pod is gone, so the cooldown counts from then.
  const sawAll = departures.length > 0 && unconfirmedPods(ending).length === 0;
  const goneAtMs = sawAll ? Math.max(...departures.map(({ atMs }) => atMs)) : nowMs;
  const isLater = goneAtMs > (valueOr(live.settings.lastDownscaleMs, undefined) ?? 0);
  if (movesStamp(input) && isLater && stampState(live, input.order, nowMs) !== 'edited') {
    records.lastDownscaleMs = goneAtMs;
  }
  return records;
}

async function announce(
  context: WorkerContext,
  { order, why }: SettleInput,
  settled: Settled,
): Promise<void> {
  const { undone, restarting = [], unconfirmed = [] } = settled;
  const subject = subjectOf(order.workload);
  if (undone.length > 0) {
    const message = `Undid the preparation of ${listOf(undone)} by ${order.owner}, because ${why}.`;
    await context.events.record(subject, { type: 'Normal', reason: 'Undone', message });
  }
  if (restarting.length > 0) {
    const message = `Restarting ${listOf(restarting)} to undo the preparation by ${order.owner}, because ${why}.`;
    await context.events.record(subject, { type: 'Normal', reason: 'Undone', message });
  }
  if (unconfirmed.length > 0) {
    const message = `Nobody saw ${listOf(unconfirmed)} exit while prepared, so ${order.owner} is done but unconfirmed.`;
    await context.events.record(subject, { type: 'Warning', reason: 'ExitUnconfirmed', message });
  }
}

/** Waits until each prepared pod is gone or undone, and records on the workload how they left. */
export async function settlePods(context: WorkerContext, input: SettleInput): Promise<Settled> {
  const { group, order } = input;
  const undo = new Undo(context, input, Context.current().info.scheduledTimestampMs);
  reportProgress(() => undo.describe());
  const { zone } = await lookUntil(
    context,
    order.workload,
    () => undo.nextTryMs(),
    async () => {
      const read = await context.reader.zone(order.workload);
      return !read || (await undo.advance(read)) ? { zone: read } : undefined;
    },
  );
  const settled: Settled = {
    undone: namesOf(undo.undone),
    stuck: namesOf(undo.stuck),
    restarting: namesOf(undo.restarting),
  };

  if (zone) {
    const read = await untilCaughtUp(context, input, zone);
    const ending = {
      input,
      zone,
      undo,
      departures: context.departures(order.owner),
      nowMs: context.now(),
    };
    let unclean: UncleanExit[] = [];
    await changeRecords(
      context,
      zone.workload,
      (live) => {
        unclean = uncleanExitsOf(ending, live);
        return recordsAfter(ending, live);
      },
      read,
    );
    settled.unconfirmed = unconfirmedPods(ending);
    if (input.stored && unclean.length > 0) {
      settled.unclean = describeUnclean(group, zoneName(order.workload), unclean);
    }
  }
  if (!zone && input.stored) settled.unconfirmed = [order.leaving];
  await announce(context, input, settled);
  return settled;
}
