import type { WorkflowStartOptions } from '@temporalio/client';
import { summaryText } from '../rules/text.ts';
import type { Attributes } from '../workflows/contract/visibility.ts';
import type { Temporal } from './connection.ts';

interface Start extends Omit<WorkflowStartOptions, 'taskQueue'> {
  summary: string;
  attributes: Attributes;
  deadlineMs?: number;
}

/** Starts a workflow on our task queue. `send` may add a signal or an update to the start. */
export function startWorkflow<T>(
  temporal: Temporal,
  { summary, attributes, deadlineMs, ...options }: Start,
  send: (options: WorkflowStartOptions) => Promise<T>,
): Promise<T> {
  const all = { ...options, taskQueue: temporal.taskQueue, staticSummary: summaryText(summary) };
  return temporal.indexed(attributes, (typedSearchAttributes) =>
    temporal.before(deadlineMs, () => send({ ...all, typedSearchAttributes })),
  );
}
