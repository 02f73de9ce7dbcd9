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
import { type HoldOrder, holdOrderFrom, type HoldTarget } from '../../rules/autoscale/hold.ts';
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

const FIRST_RETRY_MS = 2 * SECOND_MS;

function activities(purpose: string): HoldActivities {
  return proxyActivities<HoldActivities>({
    // Going back to a lower count lasts as long as the pods' preparation.
    startToCloseTimeout: '24h',
    heartbeatTimeout: '10s',
    retry: { maximumInterval: '30s' },
    ...summary(purpose),
  });
}

interface HoldState {
  status: HoldStatus;
  /** An order that has not been carried out yet. */
  order?: HoldOrder;
  released: boolean;
  /** How often the cluster has refused a step, which sets the back-off. */
  refusals: number;
}

/**
 * Keeps a workload at a count that was set by hand, then gives it back to its autoscaler. Started
 * without a signal, it continues the hold that is recorded in the cluster.
 */
export async function hold(held: HoldTarget, carriedOver?: HoldState): Promise<HoldOutcome> {
  const status: HoldStatus = { kind: 'hold', ...held, phase: 'pinning', changes: [] };
  const state = carriedOver ?? { status, released: false, refusals: 0 };
  const release = (): void => void Object.assign(state, { order: undefined, released: true });
  setHandler(holdStatusQuery, () => state.status);
  setHandler(releaseSignal, release);
  setHandler(holdSignal, (input) => {
    const order = holdOrderFrom(input);
    if (order) Object.assign(state, { order, released: false, refusals: 0 });
  });

  try {
    await readRecordedHold(held, state);
    await pinWaitAndRelease(held, state);
  } catch (error) {
    if (!isCancellation(error)) throw error;
    release();
    await CancellationScope.nonCancellable(() => pinWaitAndRelease(held, state));
    throw error;
  }
  const { terms, changes } = state.status;
  const ending = state.released ? 'released' : 'expired';
  const kind = terms ? ending : 'not-held';
  if (isIndexed()) upsertSearchAttributes(attributePairs({ outcome: kind }));
  return { kind, changes };
}

async function readRecordedHold(held: HoldTarget, state: HoldState): Promise<void> {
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

/** A new order may arrive during any step, and starts the hold over. */
async function pinWaitAndRelease(held: HoldTarget, state: HoldState): Promise<void> {
  while (state.order || state.status.phase !== 'ended') {
    if (isHistoryLong()) await continueAsNew<typeof hold>(held, state);
    const leftMs = (state.status.terms?.untilMs ?? 0) - Date.now();
    if (state.order) {
      await pin(held, state, state.order);
    } else if (leftMs > 0 && !state.released) {
      enter(state, 'holding');
      const interrupted = (): boolean => state.order !== undefined || state.released;
      await condition(interrupted, leftMs, { summary: 'Until the hold expires' });
    } else {
      enter(state, 'releasing');
      const step = await activities('Put back what the hold changed').releaseHold(held);
      await advance(state, step, 'ended');
    }
  }
}

async function pin(held: HoldTarget, state: HoldState, order: HoldOrder): Promise<void> {
  enter(state, 'pinning');
  const purpose = `Pin ${labelOf(held.target)} at ${order.replicas} for ${order.by}`;
  const step = await activities(purpose).pinHold({ ...held, order });
  if (step.kind === 'done' || order.untilMs <= Date.now()) {
    state.status.terms = order;
    if (state.order === order) state.order = undefined;
  }
  await advance(state, step, 'holding');
}

async function advance(state: HoldState, step: HoldStep, next: HoldStatus['phase']): Promise<void> {
  if (step.kind === 'waiting') return backOff(state, step.reason);
  Object.assign(state.status, { changes: step.changes, obstacle: undefined });
  enter(state, next);
}

async function backOff(state: HoldState, reason: string): Promise<void> {
  state.status.obstacle = reason;
  enter(state, state.status.phase);
  const { order, released } = state;
  const delayMs = Math.min(MINUTE_MS, FIRST_RETRY_MS * 2 ** state.refusals++);
  const signalled = (): boolean => state.order !== order || state.released !== released;
  await condition(signalled, delayMs, { summary: 'Refused; try again' });
}

function enter({ status }: HoldState, phase: HoldStatus['phase']): void {
  status.phase = phase;
  const { terms, changes, obstacle } = status;
  const held =
    terms && `Held at ${terms.replicas} by ${terms.by} until ${formatTime(terms.untilMs)}`;
  const lines = [`Phase: ${phase}`, held, ...changes, obstacle && `Waiting: ${obstacle}`];
  setCurrentDetails(lines.flatMap((line) => (line ? `- ${markdownText(line)}` : [])).join('\n'));
}
