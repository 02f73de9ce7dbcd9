import type { KubeClient } from '../../kube/client.ts';
import { readTracker } from '../../kube/zone-tracker.ts';
import { KEYS } from '../../rules/keys.ts';
import { valueOr } from '../../rules/parsed.ts';
import { listOf } from '../../rules/text.ts';
import { describeWorkload, type Workload } from '../../rules/workload.ts';
import { DEFAULT_ZONE_TRACKER } from '../rollout-operator-flags.ts';
import { describeOperator, flagOf, type Operator, watches } from './installation.ts';
import type { Report } from './report.ts';

/**
 * rollout-operator scales only StatefulSets that have a rollout-group. On any other workload, keys
 * to follow a count may have been unused for years, and take effect with Zonegate.
 */
function effectOn({ settings }: Workload, group: readonly Workload[]): string | undefined {
  const source = valueOr(settings.source, undefined);
  if (!source) return undefined;
  const { kind, name } =
    source.kind === 'mirror' ? source.reference : { kind: 'StatefulSet', name: source.name };
  const hasLeader = group.some((other) => other.kind === kind && other.name === name);
  if (source.kind === 'leader' && !hasLeader) return undefined;
  return `rollout-operator ignores it, but Zonegate gives it the count of ${kind} ${name}`;
}

export function checkUngrouped(report: Report, workload: Workload, group: Workload[]): void {
  const effect = effectOn(workload, group);
  if (effect === undefined || workload.rolloutGroup !== undefined) return;
  const fault = `${describeWorkload(workload)} has keys to follow a count but no ${KEYS.group} label`;
  const remedy = 'Add the label if that is meant, or else remove the keys';
  report.add('warning', `${fault}: ${effect}. ${remedy}`);
}

export function checkRolloutOperator(
  report: Report,
  operators: Operator[],
  workloads: Workload[],
  zonegateEnforces: boolean,
): void {
  const theirs = operators.filter(({ product }) => product === 'rollout-operator');
  if (theirs.length === 0) return;
  const risk = 'each would delete pods and scale followers unseen by the other';
  const remedy = 'Scale it to 0, or use --observe-only';
  for (const name of theirs.map(describeOperator)) {
    if (!zonegateEnforces) report.add('ok', `${name} enforces, and Zonegate does not`);
    else report.add('warning', `${name} and Zonegate both enforce: ${risk}. ${remedy}`);
  }
  for (const workload of workloads) {
    const { kind, namespace, rolloutGroup } = workload;
    if (kind === 'StatefulSet' || rolloutGroup === undefined) continue;
    const nearby = workloads.filter((other) => other.namespace === namespace);
    const group = nearby.filter((other) => other.rolloutGroup === rolloutGroup);
    const effect = effectOn(workload, group);
    if (effect) report.add('warning', `${describeWorkload(workload)} is no StatefulSet: ${effect}`);
  }
}

/** Zonegate misses the cooldowns in rollout-operator's ConfigMap unless it is told its name. */
export async function checkZoneTrackers(
  report: Report,
  kube: KubeClient,
  operators: Operator[],
  workloads: Workload[],
): Promise<void> {
  const named = operators.flatMap((operator) => flagOf(operator, '--zone-tracker') ?? []);
  for (const namespace of new Set(workloads.map((workload) => workload.namespace))) {
    const ours = operators.filter((one) => one.product === 'zonegate' && watches(one, namespace));
    for (const tracker of new Set([...named, DEFAULT_ZONE_TRACKER])) {
      const tracked = await readTracker(kube, namespace, tracker);
      const entries = tracked.ok ? [...tracked.value.values()] : [];
      for (const entry of entries) if (!entry.ok) report.add('error', entry.error);
      const unaware = ours.filter((one) => flagOf(one, '--zone-tracker') !== tracker);
      if (entries.length === 0 || unaware.length === 0) continue;
      const what = `the cooldowns in ConfigMap ${namespace}/${tracker}`;
      const who = listOf(unaware.map(describeOperator));
      report.add('warning', `${what} are unknown to ${who}; set --zone-tracker`);
    }
  }
}
