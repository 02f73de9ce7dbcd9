/** One model for all of dependency-watchdog's configuration formats. */

import type { GroupId } from '../snapshot.ts';

// A probe travels in Temporal payloads, which end at 2 MiB.
export const MOST_TARGETS = 200;

/** An object by name, or all objects of a kind that match a label selector. */
export interface TargetRef {
  group: string;
  kind: string;
  name?: string;
  /** In the syntax of `kubectl get -l`. */
  selector?: string;
}

interface ScaleStep {
  delayMs: number;
  /** The targets that go first, as positions in the probe's list. */
  after: number[];
}

export interface Target {
  ref: TargetRef;
  /** False for a workload that others wait for and that is never scaled itself. */
  scaled: boolean;
  optional: boolean;
  /** The count to come back to. Undefined means the count from before. */
  replicas?: number;
  up: ScaleStep;
  /** An emergency waits at most `patienceMs` for the targets that go first. */
  down: ScaleStep & { patienceMs: number };
}

export type Check =
  | { kind: 'paths'; internalSecret: string; externalSecret: string }
  | { kind: 'leases'; internalSecret: string; expiryMs: number; failureFraction: number };

export interface Probe {
  kind: 'probe';
  name: string;
  /** Undefined means every namespace that holds the internal Secret. */
  namespace?: string;
  check: Check;
  periodMs: number;
  jitter: number;
  timeoutMs: number;
  startDelayMs: number;
  /** How long a failing API server is left alone before it is probed again. */
  recoveryDelayMs: number;
  successThreshold: number;
  failureThreshold: number;
  /** A dependency must be wholly available. A level needs one replica of whatever is to run. */
  order: 'dependencies' | 'levels';
  targets: Target[];
}

export interface Restarter {
  kind: 'restarter';
  name: string;
  /** Undefined means every namespace that holds the Service. */
  namespace?: string;
  service: string;
  podSelectors: string[];
  windowMs: number;
}

export type WatchdogSpec = Probe | Restarter;

/** A watchdog's pause is stored beside those of the groups, under a name that no group can have. */
export function pauseEntry(namespace: string, name: string): GroupId {
  const safe = name.replace(/[^a-z0-9.-]/gi, (sign) => `_${sign.charCodeAt(0).toString(16)}`);
  return { namespace, name: `watchdog/${safe}` };
}

export function refLabel({ kind, name, selector }: TargetRef): string {
  return name === undefined ? `${kind} -l ${selector ?? ''}` : `${kind}/${name}`;
}

export function refKey(ref: TargetRef): string {
  return `${ref.group}/${refLabel({ ...ref, kind: ref.kind.toLowerCase() })}`;
}

export function appliesTo(spec: WatchdogSpec, namespace: string): boolean {
  return spec.namespace === undefined || spec.namespace === namespace;
}

/** Each cycle as the positions along it, with the first repeated at the end. */
export function cyclesOf(targets: readonly Target[]): number[][] {
  const cycles: number[][] = [];
  const seen = new Set<number>();
  const visit = (position: number, trail: number[]): void => {
    if (trail.includes(position)) cycles.push([...trail.slice(trail.indexOf(position)), position]);
    if (seen.has(position)) return;
    seen.add(position);
    for (const next of targets[position]?.up.after ?? []) visit(next, [...trail, position]);
  };
  targets.forEach((_, position) => visit(position, []));
  return cycles;
}
