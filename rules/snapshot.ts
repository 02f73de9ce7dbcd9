import { KEYS } from './keys.ts';
import { isSet, type Parsed, valid } from './parsed.ts';
import {
  type Allowance,
  type Endpoint,
  isGuardedByKeys,
  type Workload,
  type WorkloadSettings,
  type ZoneGroupSettings,
} from './workload.ts';

/** `name` is a rollout group, `zpdb/<name>`, or `<kind>/<name>` for a workload on its own. */
export interface GroupId {
  namespace: string;
  name: string;
}

/** One group as it was read at one moment. It is all that the rules know of the cluster. */
export interface Snapshot {
  group: GroupId;
  /** In name order. */
  zones: Zone[];
  budgets: Parsed<GroupBudget[]>;
  /** Why a node's pods should leave it, by node name. */
  drainingNodes: ReadonlyMap<string, string>;
  /** Remembered zones whose StatefulSet was deleted and whose pods were not. */
  orphaned?: Zone[];
  /** The names of remembered zones that now exist under another group, or none. */
  moved?: string[];
  application?: ApplicationHealth;
}

export type Health = { kind: 'passed' } | { kind: 'failed' | 'unknown'; reason: string };

/** What the application said about itself. It is plain JSON. */
export interface ApplicationHealth {
  askedAtMs: number;
  ring?: Parsed<RingMismatches>;
  /** By zone: the answer to its health query. */
  queries: Record<string, Health>;
}

/** Where the ring differs from the pods. */
export interface RingMismatches {
  /** By pod UID. Each completes "<pod> is ...". */
  inactive: Record<string, string>;
  /** Members that have no pod, each with its zone where that can be told. */
  podless: { name: string; zone?: string }[];
}

export interface Zone {
  name: string;
  workload: Workload;
  pods: Pod[];
  /** When the oldest bound volume claim of each ordinal was made. */
  claimedAtMs: Parsed<ReadonlyMap<number, number>>;
  /** The count of the resource that this zone mirrors. */
  mirrored?: Parsed<number>;
  /** The mismatches with the ring that concern this zone. */
  ring?: RingMismatches;
}

export interface Container {
  ports: number[];
  /** It is known not to run. */
  isStopped: boolean;
  /** Changes whenever it starts anew. */
  start: string;
  restarts: number;
  /** Set while it is stopped, if the kubelet saw it exit. */
  exitCode?: number;
}

export interface Pod {
  namespace: string;
  name: string;
  uid: string;
  resourceVersion: string;
  owner?: { kind: string; name: string; uid: string };
  ordinal?: number;
  createdAtMs: number;
  node?: string;
  ip?: string;
  namedPorts: Record<string, number>;
  phase: string;
  terminating: boolean;
  /** Undefined while the pod is not Ready. */
  readySinceMs?: number;
  /** Undefined while the pod is Ready. */
  unreadySinceMs?: number;
  /** The default container comes first. */
  containers: Container[];
  /** It is not Ready, and one of its containers crashes or cannot be pulled or created. */
  isFailing?: boolean;
  hasRun: boolean;
  restarts: number;
  /** Changes whenever a container starts anew. */
  incarnation: string;
  revision?: string;
  deletionCost?: string;
  marks: string[];
  /** Set where the pod's `rotate` annotation forces it out, or undoes its preparation. */
  replaceFor?: 'force' | 'undo';
  preparationRecord?: PreparationRecord;
  firstPost?: FirstPost;
  /** It is still prepared, and is asked again in the background. */
  undoPending?: { endpoint: Endpoint; answer: string };
  /** Until when a DELETE sent outside a downscale may still land. No call is sent before then. */
  undoCallUntilMs?: number;
  /** The key of one of our annotations that cannot be parsed. */
  unreadableKey?: string;
  /** What it answered when it refused for good to be undone. */
  undoRefused?: string;
}

/** An annotation that a pod has from before its first POST until its undo, Temporal or not. */
export interface PreparationRecord {
  /** The downscale workflow that wrote it. */
  owner: string;
  sinceMs: number;
  endpoint: Endpoint;
  /** The deadlines of the calls that were recorded here and have not been answered. */
  openCallsMs: number[];
  /** The incarnation that answered 2xx. */
  preparedAs?: string;
  /** The pod's deletion cost before we lowered it to make the controller remove this pod. */
  costBefore?: string;
}

/** The application's state before its first POST. Only an acknowledged DELETE removes it. */
export interface FirstPost {
  /** The `start` of the application's container at that POST. */
  start: string;
  /** By name: the failure counters. */
  counters: Record<string, number>;
  /** Set once a counter has risen, and says which. */
  failure?: string;
}

export interface Budget {
  namespace: string;
  name: string;
  uid: string;
  generation: number;
  matchLabels: Record<string, string>;
  rule: Parsed<BudgetRule>;
  isZoneGroup?: boolean;
}

export interface BudgetRule {
  /** Undefined where each zone's own `maxUnavailable` counts. */
  maxUnavailable?: Allowance;
  /** Set in partition mode. Returns undefined for a name that the pattern misses. */
  partitionOf?: (podName: string) => string | undefined;
  crossZoneDelayMs: number;
}

export interface GroupBudget extends Budget {
  zones: string[];
  /** Groups other than this one that hold a StatefulSet which the budget selects. */
  otherGroups: string[];
}

export function selects(
  budget: Pick<Budget, 'matchLabels'>,
  labels: Record<string, string>,
): boolean {
  return Object.entries(budget.matchLabels).every(([key, value]) => labels[key] === value);
}

export function budgetsOver(workload: Workload, budgets: readonly Budget[]): Budget[] {
  if (workload.kind !== 'StatefulSet') return [];
  return budgets.filter(
    (budget) => budget.namespace === workload.namespace && selects(budget, workload.labels),
  );
}

/** Undefined for a workload that Zonegate does not manage. */
export function groupOf(workload: Workload, budgets: readonly Budget[]): GroupId | undefined {
  const { namespace, rolloutGroup } = workload;
  if (rolloutGroup !== undefined) return { namespace, name: rolloutGroup };
  const [budgetName] = budgetsOver(workload, budgets)
    .map((budget) => budget.name)
    .sort();
  if (budgetName !== undefined) return { namespace, name: `zpdb/${budgetName}` };
  if (!isGuardedByKeys(workload)) return undefined;
  return { namespace, name: `${workload.kind.toLowerCase()}/${workload.name}` };
}

/** The budgets over a group's zones. `known` must hold every StatefulSet that they select. */
export function budgetsOfGroup(
  group: GroupId,
  known: readonly Workload[],
  budgets: readonly Budget[],
): GroupBudget[] {
  const written = budgets.flatMap((budget) => {
    const selected = known
      .filter((workload) => budgetsOver(workload, [budget]).length > 0)
      .map((workload) => ({ zone: workload.name, owner: groupOf(workload, budgets)?.name ?? '' }));
    const zones = selected.filter(({ owner }) => owner === group.name).map(({ zone }) => zone);
    const owners = new Set(selected.map(({ owner }) => owner));
    const otherGroups = [...owners].filter((owner) => owner !== group.name).sort();
    return zones.length > 0 ? [{ ...budget, zones: zones.sort(), otherGroups }] : [];
  });
  const members = known.filter(
    ({ namespace, rolloutGroup }) => namespace === group.namespace && rolloutGroup === group.name,
  );
  const covered = members.filter((member) => zoneGroupBudgetOver(member, budgets));
  const implied = covered[0] && zoneGroupBudgetOver(covered[0], budgets);
  if (!implied) return written;
  return [
    ...written,
    { ...implied, zones: covered.map(({ name }) => name).sort(), otherGroups: [] },
  ];
}

/** A ZoneGroup is the budget of those of its StatefulSets that no other budget selects. */
export function zoneGroupBudgetOver(
  workload: Workload,
  budgets: readonly Budget[],
): Budget | undefined {
  const { kind, namespace, settings } = workload;
  if (!settings.zoneGroup || kind !== 'StatefulSet') return undefined;
  if (budgetsOver(workload, budgets).length > 0) return undefined;
  const { name, uid, generation } = settings.zoneGroup;
  return {
    namespace,
    name: `zonegroup/${name}`,
    uid,
    generation,
    matchLabels: { [KEYS.group]: name },
    rule: valid({ crossZoneDelayMs: 0 }),
    isZoneGroup: true,
  };
}

export function zoneGroupOf({ zones }: Snapshot): ZoneGroupSettings | undefined {
  return zones[0]?.workload.settings.zoneGroup;
}

export function findZone({ zones }: Snapshot, name: string): Zone | undefined {
  return zones.find((zone) => zone.name === name);
}

export function withZone(snapshot: Snapshot, changed: Zone): Snapshot {
  const zones = snapshot.zones.map((zone) => (zone.name === changed.name ? changed : zone));
  return { ...snapshot, zones };
}

export function withSettings(zone: Zone, changed: Partial<WorkloadSettings>): Zone {
  const settings = { ...zone.workload.settings, ...changed };
  return { ...zone, workload: { ...zone.workload, settings } };
}

/** The zones that still count, with or without their workloads. */
export function allZones({ zones, orphaned = [] }: Snapshot): Zone[] {
  return [...zones, ...orphaned];
}

/** One zone's key serves the whole group, unless a zone sets its own. */
export function sharedSetting<Name extends 'ringUrl' | 'healthQuery' | 'replaceUnreadyAfterMs'>(
  { zones }: Snapshot,
  name: Name,
  zone?: Zone,
): WorkloadSettings[Name] | undefined {
  const candidates = zone ? [...zones, zone] : zones;
  return candidates.map(({ workload }) => workload.settings[name]).findLast(isSet);
}
