import { hasStatus } from '../kube/client.ts';
import { writeScale } from '../kube/scale.ts';
import { scaleTargetOf } from '../kube/workload.ts';
import { KEYS } from '../rules/keys.ts';
import { emptyLedger } from '../rules/ledger.ts';
import { valueOr } from '../rules/parsed.ts';
import {
  type Confirmation,
  confirmDownscale,
  fenceValue,
  hasShrunk,
  mayHaveGoneAndReturned,
} from '../rules/preparation.ts';
import { SECOND_MS } from '../rules/time.ts';
import { describeChange, removesPods, sameRange } from '../rules/workload.ts';
import type { DownscaleActivities, Write } from '../workflows/contract/activities.ts';
import type { DownscaleStart } from '../workflows/contract/starts.ts';
import { prepareActivities } from './prepare.ts';
import { lookUntil } from './progress.ts';
import { annotate, writeStamp } from './stamp.ts';
import { readSituation, type Tools } from './tools.ts';
import { undoActivities } from './undo.ts';

async function confirm(tools: Tools, { group, order }: DownscaleStart): Promise<Confirmation> {
  // While this downscale holds its permit no other zone can have one, so the ledger adds nothing.
  return confirmDownscale(await readSituation(tools, group, emptyLedger()), order);
}

async function lookForWrite(tools: Tools, start: DownscaleStart): Promise<Write | undefined> {
  const { workload, from } = start.order;
  const live = await tools.reader.workload(workload);
  if (live?.uid !== workload.uid) return { kind: 'withdrawn', reason: 'the workload was deleted' };
  if (removesPods(from, live.range)) return { kind: 'stored', seenAtMs: tools.now() };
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

async function tryWrite(tools: Tools, start: DownscaleStart): Promise<Write | undefined> {
  const found = await confirm(tools, start);
  if (found.kind === 'unprepared') return found;
  if (found.kind === 'refused') {
    return found.cause === 'busy' ? undefined : { kind: 'withdrawn', reason: found.reason };
  }
  const { workload, to } = start.order;
  try {
    await writeScale(tools.kube, scaleTargetOf(workload), to.count, found.resourceVersion);
    return { kind: 'stored', seenAtMs: tools.now() };
  } catch (error) {
    if (hasStatus(error, 409, 429)) return undefined;
    if (hasStatus(error, 400, 403, 404, 422)) return { kind: 'not-stored', reason: error.message };
    throw error;
  }
}

export function downscaleActivities(tools: Tools): DownscaleActivities {
  return {
    ...prepareActivities(tools),
    ...undoActivities(tools),

    confirmDownscale: (start) => confirm(tools, start),

    awaitWrite: (start) =>
      lookUntil(
        tools,
        start.order.workload,
        () => SECOND_MS,
        () => lookForWrite(tools, start),
      ),

    writeReplicas: (start) =>
      lookUntil(
        tools,
        start.order.workload,
        () => SECOND_MS,
        () => tryWrite(tools, start),
      ),

    fenceWorkload: ({ order }) =>
      annotate(tools, order.workload, { [KEYS.fence]: fenceValue(order, Date.now()) }),

    async findShrink({ order }) {
      const zone = await tools.reader.zone(order.workload);
      return zone && hasShrunk(zone, order) ? tools.now() : null;
    },

    async stampWorkload({ order, atMs }) {
      const live = await tools.reader.workload(order.workload);
      const stampMs = (live && valueOr(live.settings.stampMs, undefined)) ?? 0;
      // A repeat, or a recovery, must not move a cooldown that this downscale has already started.
      const isStamped = stampMs > order.grantedAtMs && stampMs <= tools.now();
      if (!isStamped) await writeStamp(tools, order.workload, atMs);
    },
  };
}
