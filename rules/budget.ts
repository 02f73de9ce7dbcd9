import { withRingHint } from './application.ts';
import { takenNames } from './disruption.ts';
import type { Situation } from './ledger.ts';
import { invalid, type Parsed } from './parsed.ts';
import { allZones, type BudgetRule, type GroupBudget, type Zone } from './snapshot.ts';
import { listOf } from './text.ts';
import { formatTime, SECOND_MS } from './time.ts';
import { type Refusal, refuse } from './verdict.ts';
import { allowedPods, maxUnavailablePods } from './workload.ts';
import { ordinalsOf, podName } from './zone.ts';

/** A budget's rule, or why it cannot be applied. */
export function ruleOf(budget: GroupBudget): Parsed<BudgetRule> {
  if (budget.otherGroups.length === 0) return budget.rule;
  const others = `it also selects StatefulSets of ${listOf(budget.otherGroups)}`;
  return invalid(`budget ${budget.name} spans several groups (${others}); give each group its own`);
}

/** Why a valid budget can never allow an eviction. */
export function lackOfZones(budget: GroupBudget): string | undefined {
  const { name, zones, otherGroups, isZoneGroup } = budget;
  if (zones.length > 1 || otherGroups.length > 0 || isZoneGroup) return undefined;
  return `budget ${name} selects only ${listOf(zones)}, and needs at least two zones`;
}

export function budgetedPods({ maxUnavailable }: BudgetRule, { workload, pods }: Zone): number {
  if (!maxUnavailable) return maxUnavailablePods(workload);
  return allowedPods(maxUnavailable, Math.min(workload.range.count, pods.length));
}

interface Peer {
  /** Its name, if it is down. */
  down?: string;
  reason: string;
  untilMs?: number;
}

/** By partition: the zone's pods that are down, or still in their cross-zone delay. */
function unavailablePeers(situation: Situation, zone: Zone, rule: BudgetRule): Map<string, Peer[]> {
  const taken = takenNames(situation, zone);
  const readySince = new Map(zone.pods.map((pod) => [pod.name, pod.readySinceMs]));
  const expected = ordinalsOf(zone.workload.range).map((ordinal) => podName(zone, ordinal));
  const peers = new Map<string, Peer[]>();
  for (const name of new Set([...expected, ...taken])) {
    const partition = rule.partitionOf?.(name);
    if (partition === undefined) continue;
    const unavailable = peers.get(partition) ?? [];
    peers.set(partition, unavailable);
    // Kubernetes rounds the condition's time down to the second.
    const untilMs = (readySince.get(name) ?? 0) + rule.crossZoneDelayMs + SECOND_MS;
    if (taken.has(name)) {
      unavailable.push({ down: name, reason: `${name} is down` });
    } else if (rule.crossZoneDelayMs > 0 && untilMs > situation.nowMs) {
      const reason = `${name} is in its cross-zone delay until ${formatTime(untilMs)}`;
      unavailable.push({ reason, untilMs });
    }
  }
  return peers;
}

/**
 * In partition mode a pod depends only on the pods of its own partition in the other zones. A
 * rotation ignores a peer that its zone does not have, or it would wait for ever.
 */
export function partitionGate(
  situation: Situation,
  zone: Zone,
  budget: GroupBudget,
  rule: BudgetRule,
  operation: 'eviction' | 'rotation',
): (pod: string) => Refusal | undefined {
  // A budget of 0 stops evictions before they get here, and rotations go on one at a time.
  const allowed = Math.max(1, budgetedPods(rule, zone));
  const { snapshot } = situation;
  const isCovered = (other: Zone): boolean =>
    budget.zones.includes(other.name) || !snapshot.zones.includes(other);
  const absent = (name: string): Peer[] =>
    operation === 'eviction' ? [{ reason: `${name} has no such pod` }] : [];
  const others = allZones(snapshot)
    .filter((other) => other !== zone && isCovered(other))
    .map((other) => ({ name: other.name, peers: unavailablePeers(situation, other, rule) }));

  return (pod) => {
    const partition = rule.partitionOf?.(pod);
    if (partition === undefined) {
      return refuse('bad-value', `the pattern of budget ${budget.name} does not match ${pod}`);
    }
    const unavailable = others.flatMap(({ name, peers }) => peers.get(partition) ?? absent(name));
    if (unavailable.length < allowed) return undefined;
    const ends = unavailable.flatMap(({ untilMs }) => untilMs ?? []);
    const reasons = listOf(unavailable.map((peer) => peer.reason));
    const usedUp = `budget ${budget.name} is used up in partition ${partition}: ${reasons}`;
    const down = unavailable.flatMap((peer) => peer.down ?? []);
    const reason = withRingHint(snapshot, down, usedUp);
    return refuse('budget', reason, ends.length > 0 ? Math.min(...ends) : undefined);
  };
}
