import { z } from 'zod';
import type { Manifest } from '../../kube/manifest-files.ts';
import { isSet } from '../../rules/parsed.ts';
import { type Budget, budgetsOver } from '../../rules/snapshot.ts';
import { counted } from '../../rules/text.ts';
import { allowedPods, describeWorkload, type Workload } from '../../rules/workload.ts';
import { about, type Finding } from './finding.ts';
import { matches, selectorSchema } from './selector.ts';

// Objects of Kubernetes' own that work against Zonegate.

export interface Member {
  source: string;
  workload: Workload;
  /** All of them, not only those of its selector. */
  podLabels: Record<string, string>;
}

const amountSchema = z.union([z.number(), z.string()]).nullish();
const nativeBudgetSchema = z.object({
  kind: z.literal('PodDisruptionBudget'),
  spec: z.object({
    selector: selectorSchema,
    maxUnavailable: amountSchema,
    minAvailable: amountSchema,
  }),
});
const autoscalerSchema = z.object({
  kind: z.enum(['HorizontalPodAutoscaler', 'ScaledObject']),
  spec: z.object({
    scaleTargetRef: z.object({ kind: z.string().default('Deployment'), name: z.string() }),
  }),
});

/** Kubernetes rounds a percentage up. */
function podsIn(amount: number | string, total: number): number {
  return typeof amount === 'number' ? amount : Math.ceil((parseFloat(amount) * total) / 100);
}

function zoneAwareAllowance(workload: Workload, budgets: readonly Budget[]): number {
  const [budget] = budgetsOver(workload, budgets);
  if (!budget?.rule.ok) return 0;
  const { maxUnavailable, partitionOf } = budget.rule.value;
  const { count } = workload.range;
  const allowed = allowedPods(maxUnavailable, count);
  // By partition, a whole zone may go at once.
  return partitionOf && allowed > 0 ? count : Math.min(count, allowed);
}

/** An eviction must pass both budgets, so the native one can still drain a zone pod by pod. */
export function nativeBudgetFindings(
  manifests: readonly Manifest[],
  members: readonly Member[],
  budgets: readonly Budget[],
): Finding[] {
  return manifests.flatMap(({ source, object }) => {
    const { spec } = nativeBudgetSchema.safeParse(object).data ?? {};
    if (!spec) return [];
    const { namespace, name } = object.metadata;
    const covered = members
      .filter(
        ({ workload, podLabels }) =>
          workload.namespace === namespace && matches(spec.selector, podLabels),
      )
      .map(({ workload }) => workload);
    const total = covered.reduce((sum, { range }) => sum + range.count, 0);
    const { maxUnavailable, minAvailable } = spec;
    const native = Math.max(
      0,
      maxUnavailable == null
        ? total - podsIn(minAvailable ?? 0, total)
        : podsIn(maxUnavailable, total),
    );
    const wanted = Math.max(0, ...covered.map((workload) => zoneAwareAllowance(workload, budgets)));
    if (native >= wanted) return [];
    const clash = `lets ${counted(native, 'pod')} be down where the zone-aware budget allows ${wanted}`;
    const message = `PodDisruptionBudget ${namespace ?? ''}/${name} ${clash}, so it still slows drains; remove or widen it`;
    return [about(source).warning(message)];
  });
}

export function rivalAutoscalerFindings(
  manifests: readonly Manifest[],
  members: readonly Member[],
): Finding[] {
  return manifests.flatMap(({ source, object }) => {
    const target = autoscalerSchema.safeParse(object).data?.spec.scaleTargetRef;
    const { namespace, name } = object.metadata;
    return members
      .map(({ workload }) => workload)
      .filter(
        (one) =>
          one.namespace === namespace && one.kind === target?.kind && one.name === target.name,
      )
      .filter(({ settings }) => isSet(settings.source))
      .map((follower) => {
        const clash = `scales ${describeWorkload(follower)}, which follows; scale what it follows instead`;
        return about(source).error(`${object.kind} ${namespace ?? ''}/${name} ${clash}`);
      });
  });
}
