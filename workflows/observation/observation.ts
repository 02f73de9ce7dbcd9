import { setHandler } from '@temporalio/workflow';
import type { ObservedOutcome } from '../../rules/observation.ts';
import { childStatusQuery } from '../contract/messages.ts';
import type { ObservationStart } from '../contract/observation.ts';
import { ProgressReporter } from '../progress.ts';

/** A record, for people, of a decision that an observer did not carry out. */
export function observation({ outcome, reason }: ObservationStart): Promise<ObservedOutcome> {
  const reporter = new ProgressReporter();
  setHandler(childStatusQuery, () => reporter.status);
  reporter.conclude(outcome, reason);
  return Promise.resolve(outcome);
}
