import type { ObservedOutcome } from '../../rules/observation.ts';
import type { ObservationStart } from '../contract/observation.ts';
import { ProgressReporter } from '../progress.ts';

/** A record, for people, of a decision that an observer did not carry out. */
export function observation({ outcome, reason }: ObservationStart): Promise<ObservedOutcome> {
  new ProgressReporter().conclude(outcome, reason);
  return Promise.resolve(outcome);
}
