import { z } from 'zod';
import type { Manifest } from '../../kube/manifest-files.ts';
import { ZONE_GROUPS } from '../../kube/resources.ts';
import { describeZoneGroup, type ZoneGroup } from '../../kube/zone-group.ts';
import { isSet, valueOr } from '../../rules/parsed.ts';
import { type Budget, budgetsOver } from '../../rules/snapshot.ts';
import { counted } from '../../rules/text.ts';
import {
  allowedPods,
  describeWorkload,
  maxUnavailablePods,
  preparationOf,
  type Workload,
} from '../../rules/workload.ts';
import type { Report } from './report.ts';
import { matches, selectorSchema } from './selector.ts';

// These checks find what else in the manifests works against Zonegate.

/** A workload, with the details of its manifest that only the lint needs. */
export interface LintedWorkload {
  source: string;
  workload: Workload;
  /** Every label of the pod template, not only those in the selector. */
  podLabels: Record<string, string>;
  containerPorts: number[];
  /** Whether each apply of its manifest sets the count. */
  setsReplicas: boolean;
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
  const allowed = maxUnavailable
    ? allowedPods(maxUnavailable, count)
    : maxUnavailablePods(workload);
  // By partition, a whole zone may go at once.
  return partitionOf && allowed > 0 ? count : Math.min(count, allowed);
}

/** An eviction must pass both budgets, so the native one can still drain a zone pod by pod. */
export function checkNativeBudget(
  report: Report,
  object: Manifest['object'],
  linted: LintedWorkload[],
  budgets: Budget[],
): void {
  const { spec } = nativeBudgetSchema.safeParse(object).data ?? {};
  if (!spec) return;
  const { namespace, name } = object.metadata;
  const covered = linted
    .filter((one) => one.workload.namespace === namespace && matches(spec.selector, one.podLabels))
    .map(({ workload }) => workload);
  const total = covered.reduce((sum, { range }) => sum + range.count, 0);
  const { maxUnavailable, minAvailable } = spec;
  const spare = total - podsIn(minAvailable ?? 0, total);
  const native = Math.max(0, maxUnavailable == null ? spare : podsIn(maxUnavailable, total));
  const wanted = Math.max(0, ...covered.map((workload) => zoneAwareAllowance(workload, budgets)));
  if (native >= wanted) return;
  const clash = `lets ${counted(native, 'pod')} be down where the zone-aware budget allows ${wanted}`;
  const effect = 'so it still slows drains; remove or widen it';
  report.add('warning', `PodDisruptionBudget ${namespace ?? ''}/${name} ${clash}, ${effect}`);
}

function scales(
  object: Manifest['object'],
  what: Pick<Workload, 'namespace' | 'name'> & { kind: string },
): boolean {
  const target = autoscalerSchema.safeParse(object).data?.spec.scaleTargetRef;
  const { namespace } = object.metadata;
  return namespace === what.namespace && target?.kind === what.kind && target.name === what.name;
}

export function checkAutoscaler(
  report: Report,
  object: Manifest['object'],
  linted: LintedWorkload[],
  zoneGroups: ZoneGroup[],
): void {
  const autoscaler = `${object.kind} ${object.metadata.namespace ?? ''}/${object.metadata.name}`;
  for (const { workload } of linted) {
    if (!scales(object, workload) || !isSet(workload.settings.source)) continue;
    const isCounted = valueOr(workload.settings.source, undefined)?.kind === 'zoneGroup';
    const clash = isCounted
      ? "against its ZoneGroup's spec.replicas; scale the ZoneGroup instead"
      : 'which follows; scale what it follows instead';
    report.add('error', `${autoscaler} scales ${describeWorkload(workload)}, ${clash}`);
  }
  for (const { metadata, fields } of zoneGroups) {
    if (fields.has('replicas') || !scales(object, { ...metadata, kind: ZONE_GROUPS.kind })) {
      continue;
    }
    const lack = 'which has no /scale until its spec.replicas is set';
    report.add('error', `${autoscaler} scales ${describeZoneGroup(metadata)}, ${lack}`);
  }
}

/** An apply cannot lower a follower, but it can raise one, which then has to shrink again. */
export function checkReplicas(
  report: Report,
  own: LintedWorkload,
  linted: LintedWorkload[],
  manifests: Manifest[],
): void {
  const { workload, setsReplicas } = own;
  const source = valueOr(workload.settings.source, undefined);
  if (!source || !setsReplicas) return;
  if (source.kind !== 'mirror') {
    const kind = source.kind === 'leader' ? workload.kind : ZONE_GROUPS.kind;
    const { namespace } = workload;
    const leader = linted.find(
      (one) => one.workload.namespace === namespace && one.workload.name === source.name,
    );
    const count = source.kind === 'leader' ? leader?.workload.range.count : source.count;
    const isAutoscaled = manifests.some(({ object }) =>
      scales(object, { kind, namespace, name: source.name }),
    );
    if (!isAutoscaled && workload.range.count <= (count ?? Infinity)) return;
  }
  const risk = 'an apply can raise it above what it follows; leave the field out';
  const fault = `${describeWorkload(workload)} has spec.replicas although it follows`;
  report.add('warning', `${fault}: ${risk}`);
}

/** A container may listen on a port that it does not declare, so this is only a warning. */
export function checkPorts(report: Report, { workload, containerPorts }: LintedWorkload): void {
  if (containerPorts.length === 0) return;
  const calls = {
    prepared: preparationOf(workload),
    retired: valueOr(workload.settings.delay, undefined),
  };
  for (const [what, call] of Object.entries(calls)) {
    const port = call?.endpoint.port;
    if (port === undefined || containerPorts.includes(port)) continue;
    const fault = `${describeWorkload(workload)} has its pods ${what} on port ${port}`;
    const declared = `their containers declare only ${containerPorts.join(', ')}`;
    report.add(
      'warning',
      `${fault}, but ${declared}; if nothing listens there, every shrink fails`,
    );
  }
}
