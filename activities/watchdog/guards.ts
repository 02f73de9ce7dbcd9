import { budgetsOver } from '../../rules/snapshot.ts';
import { quoted } from '../../rules/text.ts';
import { isGuardedByKeys } from '../../rules/workload.ts';
import { readBudgets } from '../../kube/budget.ts';
import type { KubeClient } from '../../kube/client.ts';
import { workloadOf } from '../../kube/objects.ts';
import type { Resource } from '../../kube/resources.ts';

/** Why an object's shrinks belong to the gate and not to the watchdog, if they do. */
export type GuardFinder = (resource: Resource, object: unknown) => Promise<string | undefined>;

/** For one observed: it reads the namespace's budgets at most once. */
export function guardFinder(kube: KubeClient, namespace: string): GuardFinder {
  let budgets: ReturnType<typeof readBudgets> | undefined;
  return async (resource, object) => {
    const workload = workloadOf(resource, object);
    if (!workload) return undefined;
    const { rolloutGroup, kind } = workload;
    if (rolloutGroup !== undefined) return `it is in rollout group ${quoted(rolloutGroup)}`;
    if (isGuardedByKeys(workload)) return 'its labels or annotations guard it';
    if (kind !== 'StatefulSet') return undefined;
    budgets ??= readBudgets(kube, namespace);
    const known = await budgets;
    if (!known.ok) return known.error;
    const [budget] = budgetsOver(workload, known.value);
    return budget && `it is under the zone-aware budget ${budget.name}`;
  };
}
