import {
  setCurrentDetails,
  upsertMemo,
  upsertSearchAttributes,
  workflowInfo,
} from '@temporalio/workflow';
import { listOf, markdownText } from '../rules/text.ts';
import { formatTime } from '../rules/time.ts';
import type { Answers } from './contract/activities.ts';
import type { ChildStatus } from './contract/messages.ts';
import { attributePairs, SEARCH_ATTRIBUTES } from './contract/visibility.ts';

const MOST_FACTS = 10;

/** Setting an unregistered search attribute fails a workflow. One that started without any sets none. */
export function isIndexed(): boolean {
  return workflowInfo().typedSearchAttributes.get(SEARCH_ATTRIBUTES.namespace) !== undefined;
}

/** Keeps what a workflow is doing, for its details in the Temporal UI and its `status` query. */
export class ProgressReporter {
  status: ChildStatus = { doing: 'Starting' };
  private facts: string[] = [];

  say(doing: string, untilMs?: number): void {
    const until = untilMs === undefined ? undefined : new Date(untilMs).toISOString();
    this.status = { doing, until };
    const end = untilMs === undefined ? '' : `\n\nUntil ${formatTime(untilMs)}`;
    const facts = this.facts.map((fact) => `\n- ${markdownText(fact)}`).join('');
    setCurrentDetails(`${markdownText(doing)}${end}\n${facts}`);
  }

  /** The pods' answers stay in the details, below each later line. */
  recordAnswers(answers: Answers): void {
    const news = Object.entries(answers).map(([answer, pods]) => `${listOf(pods)} ${answer}`);
    this.facts = [...this.facts, ...news].slice(-MOST_FACTS);
  }

  conclude(outcome: string, reason: string): void {
    this.say(`Ended as ${outcome}: ${reason}`);
    upsertMemo({ outcome, reason });
    if (isIndexed()) upsertSearchAttributes(attributePairs({ outcome }));
  }
}
