import type { Observation } from '../../rules/observation.ts';

export const OBSERVATION_WORKFLOW = 'observation';

export type ObservationStart = Observation;
