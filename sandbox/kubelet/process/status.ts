import { scheduledStatus, terminated, timestamp } from '../pod-status.ts';
import { KILLED_CODE, type SimulatedPod } from '../pod.ts';
import type { Container } from './container.ts';

/** What only a process pod knows of itself. */
export interface PodState {
  /** The latest container, whether it runs or not, and the one before it. */
  current?: Container;
  previous?: Container;
  /** Why no container runs, where one is still to come. */
  waiting?: { reason: 'CrashLoopBackOff' | 'CreateContainerConfigError'; message: string };
  /** No container runs, and none will. */
  finished: boolean;
}

export function statusOf(pod: SimulatedPod, state: PodState): object {
  const { current } = state;
  const { name, image } = pod.object.containers[0];
  const container = {
    name,
    image,
    imageID: image,
    containerID: current?.id,
    ready: pod.ready,
    started: current !== undefined && !current.exit,
    restartCount: pod.restartCount,
    ...statesOf(state),
  };
  return { phase: phaseOf(state), ...scheduledStatus(pod), containerStatuses: [container] };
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
    return { state: { terminated: { exitCode: KILLED_CODE, reason: 'ContainerStatusUnknown' } } };
  }
  return { state: { waiting }, lastState: current && stateOf(current) };
}

function stateOf({ id, startedAtMs, exit }: Container): object {
  if (!exit) return { running: { startedAt: timestamp(startedAtMs) } };
  const failure = exit.startError !== undefined && {
    reason: 'StartError',
    message: exit.startError,
  };
  return terminated(exit.exitCode, startedAtMs, exit.atMs, { containerID: id, ...failure });
}
