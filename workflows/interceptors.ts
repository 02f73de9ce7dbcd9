import type { WorkflowInterceptorsFactory } from '@temporalio/workflow';
import { QUERY_AHEAD_OF_TASK } from './contract/messages.ts';

/**
 * To answer a query, the SDK also replays events that no workflow task has completed yet, and keeps
 * the result cached. The real task may bring more events, which then reach the workflow in two
 * activations, while every later replay has one. That history never replays again. Failing such a
 * query makes the worker evict the workflow.
 */
export const interceptors: WorkflowInterceptorsFactory = () => {
  let replayedLength: number | undefined;
  // A history that ends here does not hold the commands that its replay gave.
  let lengthAtLastCommand: number | undefined;
  return {
    internals: [
      {
        activate(input, next): void {
          const { jobs, isReplaying, historyLength } = input.activation;
          const isQuery = jobs?.some(({ queryWorkflow }) => queryWorkflow);
          if (isQuery && historyLength === lengthAtLastCommand) {
            throw new Error(QUERY_AHEAD_OF_TASK);
          }
          replayedLength = isReplaying && !isQuery ? (historyLength ?? undefined) : undefined;
          next(input);
        },
        concludeActivation(input, next): typeof input {
          if (input.commands.length > 0) lengthAtLastCommand = replayedLength;
          return next(input);
        },
      },
    ],
  };
};
