import type { Request } from '../../rules/verdict.ts';
import { zoneName } from '../../rules/workload.ts';
import { ASKED, eviction, NAMESPACE, rotation } from './builders.ts';
import { type Cluster, isStateful, type ModelZone } from './model-cluster.ts';
import type { Gate } from './model-gate.ts';

// What callers and child workflows ask of the group.

export interface Move {
  gate: Gate;
  cluster: Cluster;
  zone: ModelZone;
  /** Picks among pods, downscales, amounts and the like. */
  choice: number;
}

export function shrinking({ cluster, zone, choice }: Move): Request[] {
  const { name, uid, replicas } = zone;
  // Now and then the caller has seen a count that is no longer there.
  const count = choice % 12 === 7 ? replicas + 1 : replicas;
  if (!uid || count === 0) return [];
  const workload = { kind: cluster.setup.kind, namespace: NAMESPACE, name, uid };
  const to = { first: 0, count: Math.max(0, count - (choice % 5 === 4 ? 2 : 1)) };
  const from = { first: 0, count };
  return [{ kind: 'downscale', workload, from, to, byFollower: false, ...ASKED }];
}

export function evicting({ cluster, zone: { name, pods }, choice }: Move): Request[] {
  const pod = pods[choice % pods.length];
  if (!pod || !isStateful(cluster)) return [];
  return [{ ...eviction(`${name}-${pod.ordinal}`), uid: pod.uid }];
}

/** What the follow workflows would ask for the step that they were last sent. */
function following({ lastResult, worker, cluster, oracle }: Gate): Request[] {
  return (lastResult?.zones ?? []).flatMap(({ follow }) => {
    if (follow.kind !== 'shrink') return [];
    const { workload, from, heldBy: blocker, freeCount } = follow;
    const asked = { kind: 'downscale', workload, from, byFollower: true, ...ASKED } as const;
    if (freeCount !== undefined) {
      return { ...asked, to: { ...from, count: freeCount }, mostDataHolders: 0 };
    }
    if (oracle.paused || blocker?.cause === 'bad-value') return [];
    const { count, mostDataHolders } = worker.retire(follow);
    const isBlocked = blocker && (blocker.untilMs ?? Infinity) > cluster.nowMs;
    return isBlocked || count >= from.count
      ? []
      : { ...asked, to: { ...from, count }, mostDataHolders };
  });
}

/** A rotation that is blocked asks too, as it would for a step that has just gone out of date. */
export function rotating({ lastResult }: Gate, isHurried = false): Request[] {
  const next = lastResult?.rotation;
  if (!next || next.kind === 'done') return [];
  const batch = next.kind === 'batch' ? next : isHurried ? next.ifHurried : undefined;
  const asked = rotation(zoneName((batch ?? next).workload), batch?.mending);
  return [{ ...asked, afterBatches: next.batches, isHurried }];
}

export function nextRequests(gate: Gate): Request[] {
  return [...following(gate), ...rotating(gate)];
}
