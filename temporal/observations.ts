import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import type { Observation } from '../rules/observation.ts';
import { markdownText, summaryText } from '../rules/text.ts';
import { OBSERVATION_WORKFLOW } from '../workflows/contract/observation.ts';
import type { Attributes } from '../workflows/contract/visibility.ts';
import { CALL_TIMEOUT_MS, type Temporal } from './connection.ts';

/** Does nothing where another replica has recorded it first. */
export async function startObservation(
  temporal: Temporal,
  workflowId: string,
  place: Attributes,
  observation: Observation,
): Promise<void> {
  const { summary, reason, askedBy } = observation;
  const details = [summary, `Why: ${reason}`, `Asked by: ${askedBy}`, 'Nothing was changed.'];
  try {
    await temporal.indexed(place, (typedSearchAttributes) =>
      temporal.before(Date.now() + CALL_TIMEOUT_MS, () =>
        temporal.client.workflow.start(OBSERVATION_WORKFLOW, {
          workflowId,
          workflowIdReusePolicy: 'REJECT_DUPLICATE',
          // It must not stay open for good if the observer is uninstalled first.
          workflowExecutionTimeout: '1h',
          taskQueue: temporal.taskQueue,
          args: [observation],
          staticSummary: summaryText(summary),
          staticDetails: details.map((line) => `- ${markdownText(line)}`).join('\n'),
          memo: { ...place, group: place.group ?? '', summary, askedBy },
          typedSearchAttributes,
        }),
      ),
    );
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
  }
}
