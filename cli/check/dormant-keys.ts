import { KEYS } from '../../rules/keys.ts';
import { valueOr } from '../../rules/parsed.ts';
import type { Snapshot } from '../../rules/snapshot.ts';
import { describeWorkload, type Workload } from '../../rules/workload.ts';

// rollout-operator scales only StatefulSets that have a rollout-group. On any other workload a
// mirror's or a follower's keys may have lain unused for years, and act at the switch.

/** Undefined unless Zonegate would set this workload's count. */
function effectOn({ settings }: Workload, group: readonly Workload[]): string | undefined {
  const source = valueOr(settings.source, undefined);
  if (!source) return undefined;
  const { kind, name } =
    source.kind === 'mirror' ? source.reference : { kind: 'StatefulSet', name: source.name };
  const hasLeader = group.some((other) => other.kind === kind && other.name === name);
  if (source.kind === 'leader' && !hasLeader) return undefined;
  return `rollout-operator ignores it, but Zonegate gives it the count of ${kind} ${name}`;
}

export function warningWithoutGroup(workload: Workload, { zones }: Snapshot): string | undefined {
  const effect = effectOn(
    workload,
    zones.map((zone) => zone.workload),
  );
  if (effect === undefined || workload.rolloutGroup !== undefined) return undefined;
  const remedy = 'Add the label if that is meant, or else remove the keys';
  return `${describeWorkload(workload)} has keys to follow a count but no ${KEYS.group} label: ${effect}. ${remedy}`;
}

/** Only for a cluster that still has rollout-operator, since otherwise nothing is wrong with it. */
export function warningsForOtherKinds(workloads: readonly Workload[]): string[] {
  return workloads.flatMap((workload) => {
    const { kind, namespace, rolloutGroup } = workload;
    if (kind === 'StatefulSet' || rolloutGroup === undefined) return [];
    const group = workloads.filter(
      (other) => other.namespace === namespace && other.rolloutGroup === rolloutGroup,
    );
    const effect = effectOn(workload, group);
    return effect === undefined ? [] : `${describeWorkload(workload)} is no StatefulSet: ${effect}`;
  });
}
