import { KEYS } from './keys.ts';
import type { Container, FirstPost, Pod } from './snapshot.ts';
import { type Endpoint, preparationOf, type Workload } from './workload.ts';

export function hasExited({ phase }: Pick<Pod, 'phase'>): boolean {
  return phase === 'Succeeded' || phase === 'Failed';
}

export function portOn(pod: Pod, { portName = '', port }: Endpoint): number {
  return pod.namedPorts[portName] ?? port;
}

/** The container with the prepare port, else the pod's default container. */
export function applicationOf(workload: Workload, pod: Pod): Container | undefined {
  const endpoint = preparationOf(workload)?.endpoint;
  const port = endpoint ? portOn(pod, endpoint) : 0;
  return pod.containers.find(({ ports }) => ports.includes(port)) ?? pod.containers[0];
}

/** The application is known not to run. Any other pod may be serving, whatever its probe says. */
export function isDead(workload: Workload, pod: Pod): boolean {
  if (pod.readySinceMs !== undefined || pod.phase === 'Unknown') return false;
  return hasExited(pod) || !pod.hasRun || (applicationOf(workload, pod)?.isStopped ?? false);
}

/** Undefined if the application has had no POST since it last started. */
export function firstPostOf(workload: Workload, pod: Pod): FirstPost | undefined {
  return pod.firstPost?.start === applicationOf(workload, pod)?.start ? pod.firstPost : undefined;
}

/** Version 1 wrote no `firstPost`. Only these two annotations show that it sent a POST. */
export function hadUnrecordedPost(pod: Pod): boolean {
  return !pod.firstPost && (pod.preparationRecord ?? pod.undoRefused) !== undefined;
}

/** Set where the application counted a failure while it was prepared, and has not restarted. */
export function describeFailedPreparation(workload: Workload, pod: Pod): string | undefined {
  const failure = firstPostOf(workload, pod)?.failure;
  if (failure === undefined) return undefined;
  const next = 'its data is not in storage; fix that, then restart it on the same volume';
  return `${pod.name} counted a failure while it was prepared (${failure}); ${next}`;
}

export function describeUnreadable({ name, unreadableKey }: Pod): string | undefined {
  if (unreadableKey === undefined) return undefined;
  const next = 'undo any preparation by hand, then remove the annotation';
  return `${name} may be prepared, since its annotation ${unreadableKey} cannot be read; ${next}`;
}

export function describePendingUndo({ name, undoPending }: Pod): string | undefined {
  if (!undoPending) return undefined;
  const next = `it is marked with ${KEYS.undoPending} and asked again in the background`;
  return `${name} is still prepared for shutdown: it ${undoPending.answer} to DELETE; ${next}`;
}
