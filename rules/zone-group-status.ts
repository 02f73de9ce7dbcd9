import { askedWaits, unsettledReasons } from './settled.ts';
import { type GroupStatus, isTrouble, type ZoneStatus } from './status.ts';
import { truncated } from './text.ts';

const LONGEST_MESSAGE = 2000;
const MOST_WAITS = 50;

type Phase = 'Settled' | 'Scaling' | 'Rotating' | 'Waiting' | 'Paused' | 'Degraded';

interface Condition {
  type: string;
  status: 'True' | 'False';
  reason: string;
  message: string;
}

/** The `status` of a ZoneGroup, less the generation and the conditions' times. */
export interface ZoneGroupStatus {
  replicas: number;
  selector?: string;
  available: string;
  revision?: string;
  phase: Phase;
  wait?: string;
  zones: Pick<ZoneStatus, 'name' | 'replicas' | 'available' | 'target' | 'toRotate' | 'revision'>[];
  waits: GroupStatus['waits'];
  conditions: Condition[];
}

/** Something that makes a ZoneGroup Degraded. */
export interface Fault {
  reason: string;
  message: string;
}

interface ZoneGroupFacts {
  hasReplicas: boolean;
  /** Selects the first zone's pods, because an HPA multiplies by the pods that it finds. */
  selector?: string;
  /** Those that the group's workflow does not know of. */
  faults: Fault[];
}

function condition(type: string, isTrue: boolean, reason: string, message: string): Condition {
  const status = isTrue ? 'True' : 'False';
  return { type, status, reason, message: truncated(message, LONGEST_MESSAGE) };
}

function pascalCase(cause: string): string {
  return cause.replace(/(?:^|-)(\w)/g, (_, letter: string) => letter.toUpperCase());
}

function faultsIn(status: GroupStatus): Fault[] {
  const problems = status.problems.map(({ reason = 'Unreadable', message }) => ({
    reason,
    message,
  }));
  const troubles = status.waits
    .filter(isTrouble)
    .map(({ cause, reason }) => ({ reason: pascalCase(cause), message: reason }));
  return [...troubles, ...problems];
}

/** The waits between the steps of an operation that is moving. */
function isRoutine({ cause }: GroupStatus['waits'][number]): boolean {
  return ['budget', 'busy', 'turn', 'zone-disrupted'].includes(cause);
}

function activityOf({ zones, running }: GroupStatus, isBlocked: boolean): Phase {
  const isRunning = (kind: string): boolean => running.some((id) => id.startsWith(`${kind}:`));
  if (isRunning('downscale')) return 'Scaling';
  if (isBlocked) return 'Waiting';
  if (isRunning('rotation')) return 'Rotating';
  const isOffTarget = zones.some(({ replicas, target = replicas }) => target !== replicas);
  return isOffTarget ? 'Scaling' : 'Waiting';
}

function pausedCondition({ paused }: GroupStatus): Condition {
  if (!paused) return condition('Paused', false, 'NotPaused', '');
  const how = paused.by ? 'spec.paused' : 'the signal "pause"';
  const until = paused.until === undefined ? '' : ` until ${paused.until}`;
  const why = paused.reason === undefined ? '' : `: ${paused.reason}`;
  return condition('Paused', true, paused.by ? 'Spec' : 'Signal', `paused by ${how}${until}${why}`);
}

function scalableCondition(hasReplicas: boolean): Condition {
  if (hasReplicas) return condition('Scalable', true, 'HasReplicas', '');
  const message =
    'the API server serves /scale only once spec.replicas is set; an autoscaler needs that';
  return condition('Scalable', false, 'NoReplicas', message);
}

export function zoneGroupStatusOf(status: GroupStatus, facts: ZoneGroupFacts): ZoneGroupStatus {
  const { zones, release, paused } = status;
  const waits = askedWaits(status).sort(
    (one, other) => Number(isRoutine(one)) - Number(isRoutine(other)),
  );
  const [unsettled] = unsettledReasons({ ...status, waits });
  const faults = [...facts.faults, ...faultsIn(status)];
  const [fault] = faults;
  const blocker = waits.find((wait) => !isRoutine(wait));
  const activity = unsettled === undefined ? 'Settled' : activityOf(status, blocker !== undefined);
  const reason = activity === 'Waiting' && blocker ? pascalCase(blocker.cause) : activity;
  const isProgressing = unsettled !== undefined && zones.length > 0 && !paused;
  const total = (name: 'available' | 'replicas'): number =>
    zones.reduce((sum, zone) => sum + zone[name], 0);
  const degraded = [...new Set(faults.map(({ message }) => message))].join('\n');
  return {
    replicas: zones[0]?.replicas ?? 0,
    selector: facts.selector,
    available: `${total('available')}/${total('replicas')}`,
    revision: release?.revision ?? zones[0]?.revision,
    phase: fault ? 'Degraded' : paused ? 'Paused' : activity,
    wait: blocker?.reason ?? fault?.message ?? waits[0]?.reason ?? unsettled,
    zones: zones.map(({ name, replicas, available, target, toRotate, revision }) => ({
      name,
      replicas,
      available,
      target,
      toRotate,
      revision,
    })),
    waits: waits.slice(0, MOST_WAITS),
    conditions: [
      condition('Settled', unsettled === undefined, reason, unsettled ?? ''),
      condition('Progressing', isProgressing, reason, unsettled ?? ''),
      pausedCondition(status),
      condition('Degraded', fault !== undefined, fault?.reason ?? 'NoProblems', degraded),
      scalableCondition(facts.hasReplicas),
    ],
  };
}
