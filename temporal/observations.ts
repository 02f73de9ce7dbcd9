import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import type { Observation } from '../rules/observation.ts';
import { markdownText } from '../rules/text.ts';
import { HOUR_MS } from '../rules/time.ts';
import { OBSERVATION_WORKFLOW } from '../workflows/contract/observation.ts';
import type { Attributes } from '../workflows/contract/visibility.ts';
import type { Temporal } from './connection.ts';
import { startWorkflow } from './start.ts';

/** Does nothing where another replica has recorded it first. */
export async function startObservation(
  temporal: Temporal,
  workflowId: string,
  place: Attributes,
  observation: Observation,
): Promise<void> {
  const { summary, reason, askedBy } = observation;
  const details = [summary, `Why: ${reason}`, `Asked by: ${askedBy}`, 'Nothing was changed.'];
  await startWorkflow(temporal, {
    type: OBSERVATION_WORKFLOW,
    workflowId,
    workflowIdReusePolicy: 'REJECT_DUPLICATE',
    // It must not stay open for good if the observer is uninstalled first.
    workflowExecutionTimeout: HOUR_MS,
    args: [observation],
    summary,
    staticDetails: details.map((line) => `- ${markdownText(line)}`).join('\n'),
    attributes: place,
    memo: { ...place, group: place.group ?? '', summary, askedBy },
  }).catch((error: unknown) => {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
  });
}
