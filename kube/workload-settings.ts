import { KEYS } from '../rules/keys.ts';
import type { Parsed } from '../rules/parsed.ts';
import { quoted } from '../rules/text.ts';
import type {
  Delay,
  Leader,
  Mirror,
  Pacing,
  Preparation,
  WorkloadKind,
  WorkloadSettings,
} from '../rules/workload.ts';
import type { KeyReader } from './key-reader.ts';
import { UNCLEAN_EXITS, VOLUMES } from './records.ts';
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
  POSITIVE_DURATION,
  TEXT,
  TIME,
  TIME_ZONE,
} from './values.ts';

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
  if (keys.text(KEYS.mirrorName) === undefined && keys.text(KEYS.mirrorKind) === undefined) {
    return undefined;
  }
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

function readSource(keys: KeyReader): Leader | Mirror | undefined {
  const mirror = readMirror(keys);
  const leader = keys.optional(KEYS.leader, TEXT);
  if (leader === undefined) return mirror;
  if (mirror) keys.reject(`both ${KEYS.leader} and ${KEYS.mirrorName}; keep one`);
  const growOnlyWhenReady = keys.optional(KEYS.waitForLeader, FLAG) ?? false;
  return { kind: 'leader', name: leader, growOnlyWhenReady };
}

function readDelay(keys: KeyReader, kind: WorkloadKind): Delay | undefined {
  if (keys.text(KEYS.mirrorName) === undefined) {
    if (keys.text(KEYS.delay) !== undefined) keys.warn(`${KEYS.delay}, which only a mirror uses`);
    return undefined;
  }
  const lengthMs = keys.optional(KEYS.delay, DURATION);
  if (!lengthMs) return undefined;
  if (kind !== 'StatefulSet') keys.reject(`${KEYS.delay}, which only a StatefulSet can use`);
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

export function readSettings(
  keys: KeyReader,
  kind: WorkloadKind,
  ports: NamedPorts,
): WorkloadSettings {
  const read = <T, Unset>(key: string, format: Format<T>, unset: Unset): Parsed<T | Unset> =>
    keys.setting(() => keys.optional(key, format) ?? unset);
  return {
    noDownscale: read(KEYS.noDownscale, FLAG, false),
    preparation: keys.setting(() => readPreparation(keys, ports)),
    minTimeMs: read(KEYS.minTime, DURATION, 0),
    lastDownscaleMs: read(KEYS.lastDownscale, TIME, undefined),
    bypassUntilMs: read(KEYS.bypassUntil, TIME, undefined),
    fence: keys.text(KEYS.fence),
    source: keys.setting(() => readSource(keys)),
    forcedReplicas: read(KEYS.forceReplicas, COUNT, undefined),
    delay: keys.setting(() => readDelay(keys, kind)),
    maxUnavailable: read(KEYS.maxUnavailable, ALLOWANCE, { pods: 1 }),
    rolloutPaused: read(KEYS.rolloutPaused, FLAG, false),
    pacing: keys.setting(() => readPacing(keys)),
    ringUrl: read(KEYS.ringUrl, HTTP_URL, undefined),
    healthQuery: read(KEYS.groupHealthQuery, TEXT, undefined),
    replaceUnreadyAfterMs: read(KEYS.replaceUnreadyAfter, POSITIVE_DURATION, undefined),
    volumes: read(KEYS.volumes, VOLUMES, []),
    uncleanExits: read(KEYS.uncleanExits, UNCLEAN_EXITS, []),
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
