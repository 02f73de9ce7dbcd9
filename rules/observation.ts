import { nextFollowStep } from './next-step.ts';
import type { Situation } from './ledger.ts';
import { problemsOf } from './problems.ts';
import { planRotation } from './rotation.ts';
import type { Zone } from './snapshot.ts';
import { growthOf } from './target.ts';
import { listOf } from './text.ts';
import { formatDuration } from './time.ts';
import type { Refusal } from './verdict.ts';

type ObservedOutcome = 'would-admit' | 'would-refuse' | 'would-act' | 'would-wait' | 'problem';

/** What an enforcing installation would have done. */
export interface Observation {
  operation: 'downscale' | 'eviction' | 'budget' | 'follow' | 'rotation' | 'settings';
  outcome: ObservedOutcome;
  summary: string;
  reason: string;
  askedBy: string;
}

type Intention = Pick<Observation, 'operation' | 'askedBy'> & { action: string };

function acting({ action, ...rest }: Intention, reason: string): Observation {
  return { ...rest, outcome: 'would-act', summary: `Would ${action}`, reason };
}

function waiting({ action, ...rest }: Intention, { reason }: Refusal): Observation {
  return { ...rest, outcome: 'would-wait', summary: `Would wait to ${action}`, reason };
}

function following(situation: Situation, zone: Zone): Observation[] {
  const from = zone.workload.range.count;
  const growth = growthOf(situation.snapshot, zone, situation.nowMs);
  if (growth) {
    const action = `grow ${zone.name} from ${from} to ${growth.count}`;
    const { source } = growth;
    return [acting({ operation: 'follow', askedBy: source, action }, `it follows ${source}`)];
  }
  const step = nextFollowStep(situation, zone);
  if (step.kind !== 'shrink') return [];
  const { count, source, delay, heldBy } = step;
  const action = `shrink ${zone.name} from ${from} to ${count}`;
  const shrink: Intention = { operation: 'follow', askedBy: source, action };
  if (heldBy) return heldBy.cause === 'busy' ? [] : [waiting(shrink, heldBy)];
  const after = delay ? `, once its pods have retired for ${formatDuration(delay.lengthMs)}` : '';
  return [acting(shrink, `it follows ${source}${after}`)];
}

function rotating(situation: Situation, zone: Zone): Observation[] {
  const plan = planRotation(situation);
  if (plan.kind === 'done' || plan.zone !== zone) return [];
  const rotation = { operation: 'rotation', askedBy: 'zonegate' } as const;
  if (plan.kind === 'held') {
    // Skip the routine wait for the rotation's own replacements, which follows every batch.
    if (plan.by.cause === 'busy' || plan.by.cause === 'budget') return [];
    return [waiting({ ...rotation, action: `rotate ${zone.name}` }, plan.by)];
  }
  const pods = listOf(plan.candidates.map(({ pod }) => pod.name));
  const why = listOf([...new Set(plan.candidates.map((candidate) => candidate.why))]);
  return [acting({ ...rotation, action: `replace ${pods}` }, why)];
}

/** What Zonegate would do about a zone without being asked. */
export function intentionsFor(situation: Situation, zone: Zone): Observation[] {
  const problems = problemsOf(situation, zone).map(({ message }): Observation => ({
    operation: 'settings',
    outcome: 'problem',
    summary: `Would report ${zone.name}`,
    reason: message,
    askedBy: 'zonegate',
  }));
  return [...following(situation, zone), ...rotating(situation, zone), ...problems];
}
