import type { Pod } from './snapshot.ts';

const PHASE_ORDER = ['Pending', 'Unknown', 'Running'];

/** Sorts pods in the order in which the ReplicaSet controller removes them. */
export function rankVictims(pods: readonly Pod[]): Pod[] {
  const podsOnNode = new Map<string | undefined, number>();
  for (const { node } of pods) podsOnNode.set(node, (podsOnNode.get(node) ?? 0) + 1);

  const criteria: ((pod: Pod) => number)[] = [
    (pod) => Number(pod.node !== undefined),
    (pod) => PHASE_ORDER.indexOf(pod.phase),
    (pod) => Number(pod.readySinceMs !== undefined),
    (pod) => Number(pod.deletionCost) || 0,
    (pod) => -(podsOnNode.get(pod.node) ?? 0),
    (pod) => -(pod.readySinceMs ?? 0),
    (pod) => -pod.restarts,
    (pod) => -pod.createdAtMs,
  ];
  return pods.toSorted((one, other) => {
    const deciding = criteria.find((measure) => measure(one) !== measure(other));
    if (deciding) return deciding(one) - deciding(other);
    return one.uid < other.uid ? -1 : 1;
  });
}
