import { KEYS } from '../rules/keys.ts';
import { invalid, type Parsed, valueOr } from '../rules/parsed.ts';
import { quoted } from '../rules/text.ts';
import type {
  Delay,
  Mirror,
  Pacing,
  Preparation,
  Source,
  Workload,
  WorkloadKind,
  WorkloadSettings,
} from '../rules/workload.ts';
import type { KeyReader } from './key-reader.ts';
import { CANCELLATION, UNCLEAN_EXITS, VOLUMES } from './records.ts';
import { apiGroupOf } from './resources.ts';
import {
  ALLOWANCE,
  COUNT,
  CRON,
  DURATION,
  EXIT_CODES,
  FLAG,
  type Format,
  HTTP_URL,
  METRIC_NAMES,
  oneOf,
  PATH,
  POD_URL,
  portAmong,
  POSITIVE_COUNT,
  POSITIVE_DURATION,
  TEXT,
  TIME,
  TIME_ZONE,
} from './values.ts';
import { readCanary, readZoneGroupSettings } from './zone-group-settings.ts';

type NamedPorts = Record<string, number>;

function readPreparation(keys: KeyReader, ports: NamedPorts): Preparation | undefined {
  if (!keys.optional(KEYS.prepare, FLAG)) return undefined;
  const path = keys.required(KEYS.preparePath, PATH, KEYS.prepare);
  const port = keys.required(KEYS.preparePort, portAmong(ports), KEYS.prepare);
  const scheme = keys.optional(KEYS.prepareScheme, oneOf('http', 'https')) ?? 'http';
  return {
    endpoint: { scheme, ...port, path },
    attemptMs: keys.optional(KEYS.prepareAttemptTimeout, POSITIVE_DURATION),
    limitMs: keys.optional(KEYS.prepareTimeout, POSITIVE_DURATION),
    undo: keys.optional(KEYS.prepareUndo, oneOf('delete', 'restart')),
    failureMetrics: keys.optional(KEYS.failureMetrics, METRIC_NAMES),
    cleanExitCodes: keys.optional(KEYS.cleanExitCodes, EXIT_CODES),
  };
}

function readMirror(keys: KeyReader): Mirror | undefined {
  if (!keys.has(KEYS.mirrorName) && !keys.has(KEYS.mirrorKind)) return undefined;
  const reference = {
    group: apiGroupOf(keys.optional(KEYS.mirrorApiVersion, TEXT) ?? ''),
    kind: keys.required(KEYS.mirrorKind, TEXT, KEYS.mirrorName),
    name: keys.required(KEYS.mirrorName, TEXT, KEYS.mirrorKind),
  };
  // Write-back is only informational, so a bad value must not stop the mirroring.
  const writeBack = keys.setting(() => keys.optional(KEYS.mirrorWriteBack, FLAG) ?? true);
  if (!writeBack.ok) keys.warnings.push(writeBack.error);
  return { kind: 'mirror', reference, writeBack: writeBack.ok && writeBack.value };
}

/** A ZoneGroup names one leader for all its zones, and that one follows nobody. */
function readLeader(keys: KeyReader, ownName: string): string | undefined {
  const leader = keys.optional(KEYS.leader, TEXT);
  return leader === ownName && keys.isFromZoneGroup(KEYS.leader) ? undefined : leader;
}

function readSource(keys: KeyReader, ownName: string): Source | undefined {
  const mirror = readMirror(keys);
  const leader = readLeader(keys, ownName);
  const count = keys.field('replicas', COUNT);
  const zoneGroup = keys.zoneGroup?.metadata.name ?? '';
  const named = [
    leader !== undefined && keys.nameOf(KEYS.leader),
    mirror && keys.nameOf(KEYS.mirrorName),
    count !== undefined && `spec.replicas from ZoneGroup ${zoneGroup}`,
  ].filter(Boolean);
  if (named.length > 1) keys.reject(`both ${named.join(' and ')}; keep one`);
  if (count !== undefined) return { kind: 'zoneGroup', name: zoneGroup, count };
  if (leader === undefined) return mirror;
  const growOnlyWhenReady = keys.optional(KEYS.waitForLeader, FLAG) ?? false;
  return { kind: 'leader', name: leader, growOnlyWhenReady };
}

function readDelay(keys: KeyReader, kind: WorkloadKind, name: string): Delay | undefined {
  if (keys.field('downscale.delay.duration', TEXT) !== undefined) {
    // A follower needs no delay: zones share an ordinal's retirement, and its leader has waited.
    if (readLeader(keys, name) !== undefined) return undefined;
  } else if (!keys.has(KEYS.mirrorName) && keys.field('replicas', COUNT) === undefined) {
    if (keys.has(KEYS.delay)) keys.warn(`${KEYS.delay}, which only a mirror uses`);
    return undefined;
  }
  const lengthMs = keys.optional(KEYS.delay, DURATION);
  if (!lengthMs) return undefined;
  if (kind !== 'StatefulSet') {
    keys.reject(`${keys.nameOf(KEYS.delay)}, which only a StatefulSet can use`);
  }
  return { lengthMs, endpoint: keys.required(KEYS.delayUrl, POD_URL, KEYS.delay) };
}

function readWindow(keys: KeyReader, cron: string): Pacing['window'] {
  const lengthMs = keys.required(KEYS.windowLength, POSITIVE_DURATION, KEYS.window);
  return { cron, lengthMs, timeZone: keys.optional(KEYS.windowTimeZone, TIME_ZONE) ?? 'UTC' };
}

function readPacing(keys: KeyReader): Pacing {
  const cron = keys.optional(KEYS.window, CRON);
  const pacing: Pacing = {
    batchWaitMs: keys.optional(KEYS.batchWait, DURATION),
    zoneSoakMs: keys.optional(KEYS.zoneSoak, DURATION),
    healthQuery: keys.optional(KEYS.healthQuery, TEXT),
    healthIntervalMs: keys.optional(KEYS.healthInterval, POSITIVE_DURATION),
    stallAfterMs: keys.optional(KEYS.stallAfter, POSITIVE_DURATION),
    window: cron === undefined ? undefined : readWindow(keys, cron),
  };
  // The zones' pacing is merged, so an unset field must be absent and not undefined.
  return Object.fromEntries(Object.entries(pacing).filter(([, value]) => value !== undefined));
}

/** The later time counts, so that a field which has expired does not hide the annotation. */
function readBypassUntil(keys: KeyReader): number | undefined {
  const fieldMs = keys.field('bypassUntil', TIME);
  if (fieldMs === undefined) return keys.ownValue(KEYS.bypassUntil, TIME);
  // A mistyped annotation must not switch the field off.
  const own = keys.setting(() => keys.ownValue(KEYS.bypassUntil, TIME) ?? 0);
  if (!own.ok) keys.warnings.push(own.error);
  return Math.max(fieldMs, valueOr(own, 0));
}

export function readSettings(
  keys: KeyReader,
  { kind, name, namedPorts }: Pick<Workload, 'kind' | 'name' | 'namedPorts'>,
): WorkloadSettings {
  const { zoneGroup } = keys;
  const read = <T, Unset>(key: string, format: Format<T>, unset: Unset): Parsed<T | Unset> =>
    keys.setting(() => keys.optional(key, format) ?? unset);
  return {
    noDownscale: read(KEYS.noDownscale, FLAG, false),
    preparation:
      zoneGroup?.fault === undefined
        ? keys.setting(() => readPreparation(keys, namedPorts))
        : invalid(zoneGroup.fault),
    maxStep: keys.setting(() => keys.field('downscale.maxStep', POSITIVE_COUNT)),
    minTimeMs: read(KEYS.minTime, DURATION, 0),
    lastDownscaleMs: read(KEYS.lastDownscale, TIME, undefined),
    bypassUntilMs: keys.setting(() => readBypassUntil(keys)),
    fence: valueOr(read(KEYS.fence, TEXT, undefined), undefined),
    source: keys.setting(() => readSource(keys, name)),
    forcedReplicas: read(KEYS.forceReplicas, COUNT, undefined),
    delay: keys.setting(() => readDelay(keys, kind, name)),
    maxUnavailable: read(KEYS.maxUnavailable, ALLOWANCE, { pods: 1 }),
    rolloutPaused: read(KEYS.rolloutPaused, FLAG, false),
    pacing: keys.setting(() => readPacing(keys)),
    canary: keys.setting(() => readCanary(keys)),
    maxPodAgeMs: keys.setting(() => keys.field('rotation.maxPodAge', POSITIVE_DURATION)),
    ringUrl: read(KEYS.ringUrl, HTTP_URL, undefined),
    healthQuery: read(KEYS.groupHealthQuery, TEXT, undefined),
    replaceUnreadyAfterMs: read(KEYS.replaceUnreadyAfter, POSITIVE_DURATION, undefined),
    volumes: read(KEYS.volumes, VOLUMES, []),
    uncleanExits: read(KEYS.uncleanExits, UNCLEAN_EXITS, []),
    cancelled: read(KEYS.cancelled, CANCELLATION, undefined),
    pinnedAtMs: read(KEYS.pinnedAt, TIME, undefined),
    zoneGroup: zoneGroup && readZoneGroupSettings(zoneGroup),
    warnings: keys.warnings,
  };
}

/**
 * A group finds its members by label selector, and also looks at the StatefulSets without that
 * label. So the annotation counts only on those.
 */
export function readGroup(
  keys: KeyReader,
  kind: WorkloadKind,
  { label, annotation }: { label?: string; annotation?: string },
): string | undefined {
  const annotated = annotation?.trim() || undefined;
  if (annotated === undefined || annotated === label) return label || undefined;
  const isLabelValue = /^[a-z0-9]([\w.-]{0,61}[a-z0-9])?$/i.test(annotated);
  if (label === undefined && kind === 'StatefulSet' && isLabelValue) return annotated;
  keys.warn(`the annotation ${KEYS.group}=${quoted(annotated)}, which is ignored; use the label`);
  return label || undefined;
}
