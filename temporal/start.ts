import type { WorkflowHandle, WorkflowStartOptions } from '@temporalio/client';
import { summaryText } from '../rules/text.ts';
import type { Attributes } from '../workflows/contract/visibility.ts';
import type { Temporal } from './connection.ts';

export interface Start extends Omit<WorkflowStartOptions, 'taskQueue'> {
  type: string;
  summary: string;
  attributes: Attributes;
  deadlineMs?: number;
}

/** Hands `send` the options of a start on our task queue. */
export function withStartOptions<T>(
  temporal: Temporal,
  { summary, attributes, deadlineMs, ...options }: Start,
  send: (options: WorkflowStartOptions) => Promise<T>,
): Promise<T> {
  const all = { ...options, taskQueue: temporal.taskQueue, staticSummary: summaryText(summary) };
  return temporal.searchAttributes.start(attributes, deadlineMs, (typedSearchAttributes) =>
    temporal.before(deadlineMs, () => send({ ...all, typedSearchAttributes })),
  );
}

/** With a signal, a workflow that is running already gets only that. */
export function startWorkflow(
  temporal: Temporal,
  start: Start,
  signal?: { name: string },
  ...signalArgs: unknown[]
): Promise<WorkflowHandle> {
  const { workflow } = temporal.client;
  return withStartOptions<WorkflowHandle>(temporal, start, (options) =>
    signal
      ? workflow.signalWithStart(start.type, { ...options, signal: signal.name, signalArgs })
      : workflow.start(start.type, options),
  );
}
