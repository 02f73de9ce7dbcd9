import { hasStatus } from '../kube/client.ts';
import { writeScale } from '../kube/scale.ts';
import { scaleTargetOf } from '../kube/workload.ts';
import { ANSWER_LIFETIME_MS } from '../rules/application.ts';
import { KEYS } from '../rules/keys.ts';
import { valueOr } from '../rules/parsed.ts';
import {
  type Confirmation,
  confirmDownscale,
  fenceValue,
  hasShrunk,
  mayHaveGoneAndReturned,
} from '../rules/preparation.ts';
import { findZone } from '../rules/snapshot.ts';
import { SECOND_MS } from '../rules/time.ts';
import { changedVolumes } from '../rules/volumes.ts';
import { describeChange, removesPods, sameRange, zoneName } from '../rules/workload.ts';
import { dataHolders, ordinalsLeaving } from '../rules/zone.ts';
import type { DownscaleActivities, Write } from '../workflows/contract/activities.ts';
import type { DownscaleStart } from '../workflows/contract/starts.ts';
import { FailureCounters } from './failure-counters.ts';
import { prepareActivities } from './prepare.ts';
import { lookUntil } from './progress.ts';
import { annotate, changeRecords } from './records.ts';
import { settlePods } from './settle.ts';
import { readForDownscale, type WorkerContext } from './context.ts';

async function confirm(context: WorkerContext, start: DownscaleStart): Promise<Confirmation> {
  const { order } = start;
  const readAtMs = Date.now();
  const situation = await readForDownscale(context, start);
  const found = confirmDownscale(situation, order);
  const { snapshot } = situation;
  const zone = findZone(snapshot, zoneName(order.workload));
  if (found.kind !== 'confirmed' || !zone || !order.preparation) return found;

  const counters = new FailureCounters(context, zone.workload);
  const pods = dataHolders(zone, order.to).flatMap(({ pod }) => pod ?? []);
  const obstacles = await Promise.all(pods.map((pod) => counters.check(pod, readAtMs)));
  // The preparation then meets the same obstacle, and waits or fails with its reason.
  if (obstacles.some(Boolean)) return { kind: 'unprepared' };
  const ageMs = context.now() - (snapshot.application?.askedAtMs ?? Infinity);
  if (ageMs < ANSWER_LIFETIME_MS) return found;
  // The pages took so long that the ring must be asked again.
  return confirmDownscale(await readForDownscale(context, start), order);
}

async function lookForWrite(
  context: WorkerContext,
  start: DownscaleStart,
): Promise<Write | undefined> {
  const { workload, from } = start.order;
  const live = await context.reader.workload(workload);
  if (live?.uid !== workload.uid) return { kind: 'withdrawn', reason: 'the workload was deleted' };
  if (removesPods(from, live.range)) return { kind: 'stored', seenAtMs: context.now() };
  if (!sameRange(from, live.range)) {
    return {
      kind: 'withdrawn',
      reason: `it was scaled ${describeChange(from, live.range)} instead`,
    };
  }
  const wentThereAndBack = mayHaveGoneAndReturned(live, start.order);
  return wentThereAndBack
    ? { kind: 'withdrawn', reason: `it was changed, and its count is ${from.count}` }
    : undefined;
}

async function tryWrite(context: WorkerContext, start: DownscaleStart): Promise<Write | undefined> {
  const found = await confirm(context, start);
  if (found.kind === 'unprepared') return found;
  if (found.kind === 'refused') {
    // A ring that does not answer once is no reason to undo a preparation.
    const mayPass = found.cause === 'busy' || found.cause === 'health-unknown';
    return mayPass ? undefined : { kind: 'withdrawn', reason: found.reason };
  }
  const { workload, to } = start.order;
  try {
    await writeScale(context.kube, scaleTargetOf(workload), to.count, found.resourceVersion);
    return { kind: 'stored', seenAtMs: context.now() };
  } catch (error) {
    if (hasStatus(error, 409, 429)) return undefined;
    if (hasStatus(error, 400, 403, 404, 422)) return { kind: 'not-stored', reason: error.message };
    throw error;
  }
}

export function downscaleActivities(context: WorkerContext): DownscaleActivities {
  return {
    ...prepareActivities(context),
    settlePods: (input) => settlePods(context, input),

    confirmDownscale: (start) => confirm(context, start),

    awaitWrite: (start) =>
      lookUntil(context, start, {
        look: () => lookForWrite(context, start),
        watch: {
          showsNothing: ({ workload }) => workload.generation <= start.order.generation,
          trustMs: 5 * SECOND_MS,
        },
      }),

    writeReplicas: (start) => lookUntil(context, start, { look: () => tryWrite(context, start) }),

    fenceWorkload: ({ order }) =>
      annotate(context, order.workload, { [KEYS.fence]: fenceValue(order, Date.now()) }),

    async findShrink({ order }) {
      const zone = await context.reader.zone(order.workload);
      return zone && hasShrunk(zone, order) ? context.now() : null;
    },

    stampWorkload: ({ order, atMs }) =>
      changeRecords(context, order.workload, (live) => {
        const lastDownscaleMs = valueOr(live.settings.lastDownscaleMs, undefined) ?? 0;
        // A repeat, or a recovery, must not move a cooldown that this downscale has already started.
        const isRecorded = lastDownscaleMs > order.grantedAtMs && lastDownscaleMs <= context.now();
        const retired = valueOr(live.settings.delay, undefined)
          ? ordinalsLeaving(order.from, order.to)
          : [];
        const volumes = changedVolumes(live, [retired, { retired: true }]);
        return { lastDownscaleMs: isRecorded ? undefined : atMs, volumes };
      }),
  };
}
