import { isSet, type Parsed, valueOr } from './parsed.ts';
import { SECOND_MS } from './time.ts';

export type WorkloadKind = 'StatefulSet' | 'Deployment' | 'ReplicaSet';

export interface WorkloadRef {
  kind: WorkloadKind;
  namespace: string;
  name: string;
  uid: string;
}

/** The ordinals that a workload asks for. Only a StatefulSet can start above zero. */
export interface Range {
  first: number;
  count: number;
}

export interface Workload extends WorkloadRef {
  resourceVersion: string;
  generation: number;
  labels: Record<string, string>;
  /** Only those that may be one of our keys. */
  annotations: Record<string, string>;
  /** The container ports of its pod template. */
  namedPorts: Record<string, number>;
  rolloutGroup?: string;
  range: Range;
  /**
   * The field manager that owns `spec.replicas`, unless that is Zonegate. Empty where nobody does:
   * from then on the API server records no writer to `/scale`.
   */
  replicasWriter?: string;
  /** The index of the entry in `managedFields` by which Zonegate owns it. */
  ourReplicasEntry?: number;
  podLabels: Record<string, string>;
  minReadyMs: number;
  serviceName?: string;
  claimTemplates: string[];
  /** Rotation marks that the pod template itself carries. */
  templateMarks: string[];
  statusIsCurrent: boolean;
  /** From the status, which lags behind the pods, so no grant depends on it. */
  readyReplicas?: number;
  /** A Deployment still has pods of an older template. */
  isRollingOut?: boolean;
  /** Undefined for OnDelete. Otherwise the controller itself updates the pods from this index up. */
  selfUpdatingFrom?: number;
  updateRevision?: string;
  currentRevision?: string;
  settings: WorkloadSettings;
}

/** What the keys and the ZoneGroup ask for. A bad value invalidates only its own entry. */
export interface WorkloadSettings {
  noDownscale: Parsed<boolean>;
  preparation: Parsed<Preparation | undefined>;
  maxStep: Parsed<number | undefined>;
  minTimeMs: Parsed<number>;
  lastDownscaleMs: Parsed<number | undefined>;
  bypassUntilMs: Parsed<number | undefined>;
  fence?: string;
  source: Parsed<Source | undefined>;
  forcedReplicas: Parsed<number | undefined>;
  delay: Parsed<Delay | undefined>;
  maxUnavailable: Parsed<Allowance>;
  rolloutPaused: Parsed<boolean>;
  pacing: Parsed<Pacing>;
  canary: Parsed<Canary | undefined>;
  maxPodAgeMs: Parsed<number | undefined>;
  ringUrl: Parsed<string | undefined>;
  healthQuery: Parsed<string | undefined>;
  replaceUnreadyAfterMs: Parsed<number | undefined>;
  volumes: Parsed<VolumeRecord[]>;
  uncleanExits: Parsed<UncleanExit[]>;
  cancelled: Parsed<Cancellation | undefined>;
  /** When an update changed its template and asked for fewer pods than its leader had. */
  pinnedAtMs: Parsed<number | undefined>;
  zoneGroup?: ZoneGroupSettings;
  warnings: string[];
}

/** What a ZoneGroup says about its group as a whole. */
export interface ZoneGroupSettings {
  name: string;
  uid: string;
  generation: number;
  pause?: { reason?: string; untilMs?: number };
  approvedRelease: Parsed<string | undefined>;
  acknowledgedAtMs: Parsed<number | undefined>;
}

export interface Canary {
  /** Undefined where the whole first zone serves as the canary. */
  pods?: number;
  soakMs: number;
  needsApproval: boolean;
}

/** A shrink that a person has called off. */
export interface Cancellation {
  atMs: number;
  /** The count that the zone's source asked for, if it has one. */
  count?: number;
}

/** Where to call a pod. It has no host, so a setting cannot send the call anywhere else. */
export interface Endpoint {
  scheme: 'http' | 'https';
  port: number;
  portName?: string;
  path: string;
}

export interface Preparation {
  endpoint: Endpoint;
  attemptMs?: number;
  limitMs?: number;
  undo?: 'delete' | 'restart';
  /** Counters on the pod's `/metrics` that must not rise while it is prepared. */
  failureMetrics?: string[];
  cleanExitCodes?: number[];
}

export interface VolumeState {
  /** Set while the volume holds no data. It does not apply to a claim created later. */
  emptyAtMs?: number;
  /** The application may have left a prepare marker on it, which the next pod inherits. */
  prepared?: true;
  /** Like `prepared`, for the marker of a delayed downscale. */
  retired?: true;
}

/** What is known about the volumes of consecutive ordinals. */
export type VolumeRecord = Range & VolumeState;

/** A leaving pod that was killed or failed while it stopped, and may not have flushed its data. */
export interface UncleanExit {
  pod: string;
  uid: string;
  code: number;
  ordinal?: number;
  claims: string[];
  /** The workload's count when the exit was recorded. */
  replicas: number;
  atMs: number;
}

export interface Leader {
  kind: 'leader';
  name: string;
  growOnlyWhenReady: boolean;
}

export interface Mirror {
  kind: 'mirror';
  reference: { group: string; kind: string; name: string };
  writeBack: boolean;
}

/** What gives a zone its count, if that is not its own. */
export type Source = Leader | Mirror | { kind: 'zoneGroup'; name: string; count: number };

export interface Delay {
  lengthMs: number;
  endpoint: Endpoint;
}

export type Allowance = { pods: number } | { percent: number };

export interface MaintenanceWindow {
  cron: string;
  lengthMs: number;
  timeZone: string;
}

export interface Pacing {
  batchWaitMs?: number;
  zoneSoakMs?: number;
  healthQuery?: string;
  healthIntervalMs?: number;
  window?: MaintenanceWindow;
  stallAfterMs?: number;
}

export const DEFAULT_HEALTH_INTERVAL_MS = 30 * SECOND_MS;

/** A workload's name within its group. StatefulSets are the usual zones and go by name alone. */
export function zoneName({ kind, name }: Pick<WorkloadRef, 'kind' | 'name'>): string {
  return kind === 'StatefulSet' ? name : `${kind.toLowerCase()}/${name}`;
}

export function describeWorkload({ kind, namespace, name }: Omit<WorkloadRef, 'uid'>): string {
  return `${kind} ${namespace}/${name}`;
}

export function refOf({ kind, namespace, name, uid }: WorkloadRef): WorkloadRef {
  return { kind, namespace, name, uid };
}

export function inRange({ first, count }: Range, ordinal: number | undefined): boolean {
  return ordinal !== undefined && ordinal >= first && ordinal < first + count;
}

export function sameRange(one: Range, other: Range): boolean {
  return one.first === other.first && one.count === other.count;
}

export function removesPods(from: Range, to: Range): boolean {
  const last = from.first + from.count - 1;
  return from.count > 0 && !(inRange(to, from.first) && inRange(to, last));
}

export function describeChange(from: Range, to: Range): string {
  const counts = `from ${from.count} to ${to.count}`;
  return from.first === to.first ? counts : `${counts} starting at ordinal ${to.first}`;
}

/** Whether its keys or a ZoneGroup guard it. A budget may do so too. */
export function isGuardedByKeys({ settings }: Workload): boolean {
  const { noDownscale, preparation, source, ringUrl, healthQuery, zoneGroup } = settings;
  return !!zoneGroup || [noDownscale, preparation, source, ringUrl, healthQuery].some(isSet);
}

/** Undefined where the workload does not prepare its pods, or its settings are invalid. */
export function preparationOf({ settings }: Workload): Preparation | undefined {
  return valueOr(settings.preparation, undefined);
}

export function mirrorOf({ settings }: Workload): Mirror | undefined {
  const source = valueOr(settings.source, undefined);
  return source?.kind === 'mirror' ? source : undefined;
}

/** The object to scale in a workload's place: what it mirrors, or its ZoneGroup. */
export function scaledThrough(workload: Workload): Mirror['reference'] | undefined {
  const source = valueOr(workload.settings.source, undefined);
  if (source?.kind !== 'zoneGroup') return mirrorOf(workload)?.reference;
  return { group: 'zonegate.io', kind: 'ZoneGroup', name: source.name };
}

export function isBypassed({ settings }: Workload, nowMs: number): boolean {
  return (valueOr(settings.bypassUntilMs, undefined) ?? 0) > nowMs;
}

/** Every bad value on the workload, and every warning. */
export function faultsOf({ settings }: Workload): string[] {
  const entries: unknown[] = Object.values({ ...settings, ...settings.zoneGroup });
  const errors = entries.flatMap((entry) =>
    typeof entry === 'object' && entry !== null && 'error' in entry ? [String(entry.error)] : [],
  );
  return [...errors, ...settings.warnings];
}

/** A percentage rounds down, to at least one pod. */
export function allowedPods(allowance: Allowance, replicas: number): number {
  if ('pods' in allowance) return allowance.pods;
  if (allowance.percent === 0 || replicas === 0) return 0;
  return Math.max(1, Math.floor((allowance.percent * replicas) / 100));
}

export function maxUnavailablePods({ settings, range }: Workload): number {
  return allowedPods(valueOr(settings.maxUnavailable, { pods: 1 }), range.count);
}
