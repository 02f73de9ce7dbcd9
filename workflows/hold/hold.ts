import {
  CancellationScope,
  condition,
  continueAsNew,
  isCancellation,
  proxyActivities,
  setCurrentDetails,
  setHandler,
  upsertSearchAttributes,
} from '@temporalio/workflow';
import type { HoldOrder, HoldTarget } from '../../rules/autoscale/hold.ts';
import { labelOf } from '../../rules/autoscale/references.ts';
import { markdownText } from '../../rules/text.ts';
import { formatTime, MINUTE_MS, SECOND_MS } from '../../rules/time.ts';
import {
  type HoldActivities,
  type HoldOutcome,
  holdSignal,
  type HoldStatus,
  holdStatusQuery,
  type HoldStep,
  releaseSignal,
} from '../contract/hold.ts';
import { attributePairs } from '../contract/visibility.ts';
import { isIndexed } from '../progress.ts';
import { isHistoryLong, summary } from '../timing.ts';

function activities(purpose: string): HoldActivities {
  return proxyActivities<HoldActivities>({
    // Going back to a lower count lasts as long as the pods' preparation.
    startToCloseTimeout: '24h',
    heartbeatTimeout: '10s',
    retry: { maximumInterval: '30s' },
    ...summary(purpose),
  });
}

const FIRST_RETRY_MS = 2 * SECOND_MS;
const LONGEST_RETRY_MS = MINUTE_MS;

interface Hold {
  status: HoldStatus;
  /** Asked for, and not pinned yet. */
  order?: HoldOrder;
  released: boolean;
  refusals: number;
}

/**
 * Keeps a workload at a count that was set by hand, then gives it back to its autoscaler. Started
 * without a signal, it takes up the hold that stands in the cluster.
 */
export async function hold(held: HoldTarget, handover?: Hold): Promise<HoldOutcome> {
  const state: Hold = handover ?? {
    status: { kind: 'hold', ...held, phase: 'pinning', changes: [] },
    released: false,
    refusals: 0,
  };
  setHandler(holdStatusQuery, () => state.status);
  setHandler(releaseSignal, () => {
    Object.assign(state, { order: undefined, released: true });
  });
  setHandler(holdSignal, (order) => {
    Object.assign(state, { order, released: false, refusals: 0 });
  });

  try {
    await recall(held, state);
    await keep(held, state);
  } catch (error) {
    if (!isCancellation(error)) throw error;
    Object.assign(state, { order: undefined, released: true });
    await CancellationScope.nonCancellable(() => keep(held, state));
    throw error;
  }
  const { terms, changes } = state.status;
  const ending = state.released ? 'released' : 'expired';
  const kind = terms ? ending : 'not-held';
  if (isIndexed()) upsertSearchAttributes(attributePairs({ outcome: kind }));
  return { kind, changes };
}

async function recall(held: HoldTarget, state: Hold): Promise<void> {
  while (!state.order && !state.status.terms) {
    if (isHistoryLong()) await continueAsNew<typeof hold>(held, state);
    const step = await activities('Read the hold').readHold(held);
    if (step.kind === 'read') {
      Object.assign(state.status, { terms: step.terms, obstacle: undefined });
      return;
    }
    await backOff(state, step.reason);
  }
}

async function keep(held: HoldTarget, state: Hold): Promise<void> {
  while (state.order || state.status.phase !== 'ended') {
    if (isHistoryLong()) await continueAsNew<typeof hold>(held, state);
    const leftMs = (state.status.terms?.untilMs ?? 0) - Date.now();
    if (state.order) await pin(held, state, state.order);
    else if (leftMs > 0 && !state.released) await waitOut(state, leftMs);
    else await release(held, state);
  }
}

async function pin(held: HoldTarget, state: Hold, order: HoldOrder): Promise<void> {
  enter(state, 'pinning');
  const purpose = `Pin ${labelOf(held.target)} at ${order.replicas} for ${order.by}`;
  const step = await activities(purpose).pinHold({ ...held, order });
  if (step.kind === 'done' || order.untilMs <= Date.now()) {
    state.status.terms = order;
    if (state.order === order) state.order = undefined;
  }
  await conclude(state, step, 'holding');
}

async function waitOut(state: Hold, leftMs: number): Promise<void> {
  enter(state, 'holding');
  const interrupted = (): boolean => state.order !== undefined || state.released;
  await condition(interrupted, leftMs, { summary: 'Until the hold expires' });
}

async function release(held: HoldTarget, state: Hold): Promise<void> {
  enter(state, 'releasing');
  const step = await activities('Put back what the hold changed').releaseHold(held);
  await conclude(state, step, 'ended');
}

async function conclude(state: Hold, step: HoldStep, next: HoldStatus['phase']): Promise<void> {
  if (step.kind === 'done') {
    Object.assign(state.status, { changes: step.changes, obstacle: undefined });
    enter(state, next);
    return;
  }
  await backOff(state, step.reason);
}

async function backOff(state: Hold, reason: string): Promise<void> {
  state.status.obstacle = reason;
  enter(state, state.status.phase);
  const { order, released } = state;
  const restMs = Math.min(LONGEST_RETRY_MS, FIRST_RETRY_MS * 2 ** state.refusals++);
  const overtaken = (): boolean => state.order !== order || state.released !== released;
  await condition(overtaken, restMs, { summary: 'Refused; try again' });
}

function enter({ status }: Hold, phase: HoldStatus['phase']): void {
  status.phase = phase;
  const { terms, changes, obstacle } = status;
  const held =
    terms && `Held at ${terms.replicas} by ${terms.by} until ${formatTime(terms.untilMs)}`;
  const lines = [`Phase: ${phase}`, held, ...changes, obstacle && `Waiting: ${obstacle}`];
  setCurrentDetails(lines.flatMap((line) => (line ? `- ${markdownText(line)}` : [])).join('\n'));
}
