import {
  allHandlersFinished,
  condition,
  continueAsNew,
  isCancellation,
  proxyLocalActivities,
  setCurrentDetails,
} from '@temporalio/workflow';
import { counted, listOf } from '../../rules/text.ts';
import { refuse, type Request, type Verdict } from '../../rules/verdict.ts';
import { zoneName } from '../../rules/workload.ts';
import { rootCauseOf } from '../calls.ts';
import type { GroupActivities, ReconcileResult } from '../contract/activities.ts';
import type { GroupStart } from '../contract/starts.ts';
import { GroupAlarms } from './timers.ts';
import { groupDetails } from './details.ts';
import { GroupState } from './state.ts';
import { isHistoryLong, summary } from '../timing.ts';

const { reviewGroup } = proxyLocalActivities<GroupActivities>({
  startToCloseTimeout: '30s',
  // Whoever asked is waiting, and gets a refusal rather than a retry.
  retry: { maximumAttempts: 1 },
});

/** The one place where a group's disruptions are granted. It lives as long as the group does. */
export async function group(start: GroupStart): Promise<void> {
  const state = new GroupState(start);
  const alarms = new GroupAlarms(state);
  const showDetails = (): void => setCurrentDetails(groupDetails(state.status()));
  const hasWork = (): boolean => state.isStale || state.questions.length > 0;
  state.listen(showDetails);

  for (;;) {
    await condition(hasWork);
    await state.haltDownscalesIfPaused();
    await answerQuestions(state);
    alarms.update();
    showDetails();

    if (!isGone(state) && !isHistoryLong()) continue;
    await condition(() => allHandlersFinished() || hasWork());
    // A change that is still unseen is no loss: the next run begins with a review.
    if (!allHandlersFinished()) continue;
    if (isGone(state) && !hasWork()) return;
    if (isHistoryLong()) await continueAsNew<typeof group>({ ...start, carried: state.memory });
  }
}

function isGone({ review, unreadable, memory }: GroupState): boolean {
  const isEmpty = unreadable === undefined && review?.zones.length === 0;
  return isEmpty && memory.ledger.downscales.length === 0;
}

/** Requests that arrived together share one read of the cluster. */
async function answerQuestions(state: GroupState): Promise<void> {
  const { memory } = state;
  const questions = state.questions.slice();
  const requests = questions.flatMap((question) => question.requests);
  const { ledger, backup, restored, acknowledgedAtMs } = memory;
  state.isStale = false;

  let verdicts: Verdict[];
  try {
    const input = { group: state.group, ledger, backup, restored, acknowledgedAtMs, requests };
    const review = await reviewGroup.executeWithOptions(summary(purposeOf(requests)), [input]);
    // A pause or a release came in meanwhile, so these verdicts rest on a ledger that is no more.
    if (memory.ledger !== ledger) return;
    await carryOut(state, review);
    verdicts = review.verdicts;
  } catch (error) {
    if (isCancellation(error)) throw error;
    const reason = `group ${state.group.name} cannot be read: ${rootCauseOf(error).message}`;
    state.unreadable = reason;
    state.children.adviseAfresh(state.children.running());
    verdicts = requests.map(() => refuse('unreadable', reason));
  }
  for (const question of state.questions.splice(0, questions.length)) {
    question.answer(verdicts.splice(0, question.requests.length));
  }
}

async function carryOut(state: GroupState, review: ReconcileResult): Promise<void> {
  const { memory, children } = state;
  const holders = memory.ledger.downscales.map(({ holder }) => holder);
  const granted = review.ledger.downscales.filter(({ holder }) => !holders.includes(holder));
  memory.ledger = review.ledger;
  memory.backup = review.backup;
  memory.restored = true;
  state.review = review;
  state.unreadable = undefined;
  children.adviseAfresh(review.found);
  await Promise.all([
    ...granted.map((permit) => children.startDownscale(permit)),
    children.advise(review),
  ]);
}

function purposeOf(requests: readonly Request[]): string {
  const evicted = requests.flatMap((request) => (request.kind === 'eviction' ? [request.pod] : []));
  const asks = requests.flatMap((request) => {
    if (request.kind === 'eviction') return [];
    if (request.kind === 'rotation') return [`rotate pods of ${request.zone}`];
    return [`shrink ${zoneName(request.workload)} to ${request.to.count}`];
  });
  if (evicted.length > 0) {
    asks.push(`evict ${evicted.length > 2 ? counted(evicted.length, 'pod') : listOf(evicted)}`);
  }
  const askers = listOf([...new Set(requests.map(({ askedBy }) => askedBy))]);
  return asks.length > 0 ? `Decide: ${listOf(asks)}, for ${askers}` : 'Look at the group';
}
