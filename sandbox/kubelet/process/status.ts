import { type PodProgress, scheduledStatus, timestamp } from '../pod-status.ts';
import type { Container } from './container.ts';
import type { ContainerSpec } from './spec.ts';

/** All that a process pod's status is made from. */
export interface PodState extends PodProgress {
  /** The latest container, whether it runs or not, and the one before it. */
  current?: Container;
  previous?: Container;
  restartCount: number;
  /** Why no container runs, where one is still to come. */
  waiting?: { reason: 'CrashLoopBackOff' | 'CreateContainerConfigError'; message: string };
  /** No container runs, and none will. */
  finished: boolean;
}

export function statusOf(state: PodState, { name, image }: ContainerSpec): object {
  const { current, ready, restartCount } = state;
  const container = {
    name,
    image,
    imageID: image,
    containerID: current && idOf(current),
    ready,
    started: current !== undefined && !current.exit,
    restartCount,
    ...statesOf(state),
  };
  return { phase: phaseOf(state), ...scheduledStatus(state), containerStatuses: [container] };
}

function phaseOf({ current, finished }: PodState): string {
  if (finished) return current?.exit?.exitCode === 0 ? 'Succeeded' : 'Failed';
  return current ? 'Running' : 'Pending';
}

function statesOf({ current, previous, waiting, finished }: PodState): object {
  if (current && (finished || !waiting)) {
    return { state: stateOf(current), lastState: previous && stateOf(previous) };
  }
  // This is what a real kubelet says of a pod that it stops before any container has run.
  if (finished) {
    return { state: { terminated: { exitCode: 137, reason: 'ContainerStatusUnknown' } } };
  }
  return { state: { waiting }, lastState: current && stateOf(current) };
}

function stateOf(container: Container): object {
  const startedAt = timestamp(container.startedAtMs);
  if (!container.exit) return { running: { startedAt } };
  const { atMs, ...exit } = container.exit;
  const times = { startedAt, finishedAt: timestamp(atMs) };
  return { terminated: { ...exit, ...times, containerID: idOf(container) } };
}

function idOf({ id }: Container): string {
  return `process://${id}`;
}
