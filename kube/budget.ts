import { RE2JS } from 're2js';
import { z } from 'zod';
import { invalid, type Parsed, valid } from '../rules/parsed.ts';
import type { Budget, BudgetRule } from '../rules/snapshot.ts';
import { messageOf, quoted } from '../rules/text.ts';
import { parseDuration } from '../rules/time.ts';
import { hasStatus, type KubeClient } from './client.ts';
import { metadataSchema } from './metadata.ts';
import { BUDGETS, pathOf } from './resources.ts';

const LONGEST_PATTERN = 1024;

const selectorSchema = z.object({ matchLabels: z.record(z.string(), z.string()) });
const specSchema = z.object({
  selector: selectorSchema,
  maxUnavailable: z.int().min(0).optional(),
  maxUnavailablePercentage: z.int().min(0).max(100).optional(),
  podNamePartitionRegex: z.string().max(LONGEST_PATTERN).optional(),
  podNameRegexGroup: z.int().min(1).optional(),
  crossZoneEvictionDelay: z.string().optional(),
});
const budgetSchema = z.object({ metadata: metadataSchema, spec: z.unknown().optional() });

type PartitionOf = NonNullable<BudgetRule['partitionOf']>;

/** RE2 runs in linear time, whatever the pattern. */
function compilePartitioner(pattern: string, group: number | undefined): Parsed<PartitionOf> {
  const field = `spec.podNamePartitionRegex ${quoted(pattern)}`;
  let regex: RE2JS;
  try {
    regex = RE2JS.compile(pattern);
  } catch (error) {
    return invalid(`${field} is no RE2 pattern: ${messageOf(error)}`);
  }
  const groups = regex.groupCount();
  if (groups === 0) return invalid(`${field} has no group to name the partition`);
  if (groups > 1 && group === undefined) {
    return invalid(`${field} has ${groups} groups; choose one with spec.podNameRegexGroup`);
  }
  if ((group ?? 1) > groups) {
    return invalid(`spec.podNameRegexGroup is ${group ?? 1}, but ${field} has only ${groups}`);
  }
  // Matches are cached, because a drain asks about the same pods many times.
  const known = new Map<string, string | undefined>();
  return valid((podName) => {
    if (!known.has(podName)) {
      const matcher = regex.matcher(podName);
      known.set(podName, (matcher.matches() && matcher.group(group ?? 1)) || undefined);
    }
    return known.get(podName);
  });
}

function parseRule(spec: unknown): Parsed<BudgetRule> {
  const result = specSchema.safeParse(spec);
  if (!result.success) {
    const faults = result.error.issues.map(
      ({ path, message }) => `${['spec', ...path].join('.')}: ${message}`,
    );
    return invalid(faults.join('; '));
  }
  const { maxUnavailable: pods, maxUnavailablePercentage: percent } = result.data;
  const { podNamePartitionRegex: pattern, crossZoneEvictionDelay: delay } = result.data;
  if (pods !== undefined && percent !== undefined) {
    return invalid('set spec.maxUnavailable or spec.maxUnavailablePercentage, not both');
  }
  const crossZoneDelayMs = delay?.trim() ? parseDuration(delay) : 0;
  if (crossZoneDelayMs === undefined) {
    return invalid(`spec.crossZoneEvictionDelay ${quoted(delay ?? '')} is no duration such as 20m`);
  }
  const maxUnavailable = percent === undefined ? { pods: pods ?? 1 } : { percent };
  if (!pattern) {
    if (crossZoneDelayMs === 0) return valid({ maxUnavailable, crossZoneDelayMs });
    return invalid('spec.crossZoneEvictionDelay needs spec.podNamePartitionRegex');
  }
  if (percent) {
    return invalid('spec.maxUnavailablePercentage cannot be used with a partition pattern');
  }
  const partitioner = compilePartitioner(pattern, result.data.podNameRegexGroup);
  if (!partitioner.ok) return partitioner;
  return valid({ maxUnavailable, partitionOf: partitioner.value, crossZoneDelayMs });
}

export function parseBudget(object: unknown): Budget {
  const { metadata, spec } = budgetSchema.parse(object);
  const { namespace, name, uid, generation } = metadata;
  const selector = z.object({ selector: selectorSchema }).safeParse(spec).data?.selector;
  // No label can have an empty key, so a budget with no usable selector selects nothing.
  const matchLabels = selector?.matchLabels ?? { '': '' };
  let rule = parseRule(spec);
  if (!rule.ok) rule = invalid(`${BUDGETS.kind} ${namespace}/${name} is invalid: ${rule.error}`);
  return { namespace, name, uid, generation, matchLabels, rule };
}
export function budgetsForbidden(namespace: string): Parsed<never> {
  const grant = `let Zonegate list and watch ${BUDGETS.plural}`;
  return invalid(`the budgets in ${namespace} may not be read, so they are unknown; ${grant}`);
}

/** Without the CRD there are no budgets. Without the right to read them, they are unknown. */
export async function readBudgets(kube: KubeClient, namespace: string): Promise<Parsed<Budget[]>> {
  try {
    return valid((await kube.list(pathOf(BUDGETS, namespace))).map(parseBudget));
  } catch (error) {
    if (hasStatus(error, 404)) return valid([]);
    if (hasStatus(error, 403)) return budgetsForbidden(namespace);
    throw error;
  }
}
