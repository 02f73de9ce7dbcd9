import { tooOldAtMs } from './candidates.ts';
import { KEYS } from './keys.ts';
import { valid, valueOr } from './parsed.ts';
import { type Pod, withSettings, type Zone } from './snapshot.ts';
import { inRange, type Range } from './workload.ts';
import { activePods, isStateful, leavingPods, ordinalsOf, podName } from './zone.ts';

// These functions stand in for Kubernetes' controllers, as if they acted at once and never failed.

function newPod(zone: Zone, ordinal: number, nowMs: number, replaced?: Pod): Pod {
  const { namespace, updateRevision: revision } = zone.workload;
  const name = isStateful(zone) ? podName(zone, ordinal) : `new pod ${ordinal + 1}`;
  const uid = `${replaced?.uid ?? name} anew`;
  return {
    namespace,
    name,
    uid,
    resourceVersion: '',
    ordinal: isStateful(zone) ? ordinal : undefined,
    createdAtMs: nowMs,
    node: 'any node',
    namedPorts: {},
    phase: 'Running',
    terminating: false,
    readySinceMs: nowMs,
    containers: [],
    hasRun: true,
    restarts: 0,
    incarnation: uid,
    revision,
    marks: [],
  };
}

export function resized(zone: Zone, to: Range, nowMs: number): Zone {
  const { workload } = zone;
  const leaving = new Set(leavingPods(zone, to).map(({ name }) => name));
  const staying = isStateful(zone)
    ? zone.pods.filter(({ ordinal }) => inRange(to, ordinal))
    : activePods(zone).filter(({ name }) => !leaving.has(name));
  const added = ordinalsOf(to)
    .filter((ordinal) => !inRange(workload.range, ordinal))
    .map((ordinal) => newPod(zone, ordinal, nowMs));
  return { ...zone, workload: { ...workload, range: to }, pods: [...staying, ...added] };
}

export function withLastDownscale(zone: Zone, nowMs: number): Zone {
  return withSettings(zone, { lastDownscaleMs: valid(nowMs) });
}

/** Scales what the zone mirrors, or its ZoneGroup. */
export function withSourceAt(zone: Zone, count: number): Zone {
  const source = valueOr(zone.workload.settings.source, undefined);
  if (source?.kind !== 'zoneGroup') return { ...zone, mirrored: valid(count) };
  return withSettings(zone, { source: valid({ ...source, count }) });
}

/** Only the pods that are too old by now are replaced for it, or a plan would have no end. */
export function withoutAging(zone: Zone, nowMs: number): Zone {
  const pods = zone.pods.map((pod) =>
    (tooOldAtMs(zone, pod) ?? Infinity) <= nowMs ? { ...pod, marks: [KEYS.rotate] } : pod,
  );
  return withSettings({ ...zone, pods }, { maxPodAgeMs: valid(undefined) });
}

export function withReplaced(zone: Zone, uids: readonly string[], nowMs: number): Zone {
  const pods = zone.pods.map((pod) =>
    uids.includes(pod.uid) ? newPod(zone, pod.ordinal ?? 0, nowMs, pod) : pod,
  );
  return { ...zone, pods };
}

/** Removes the pods that are out of range, and replaces the other terminating ones. */
export function caughtUp(zone: Zone, nowMs: number): Zone {
  const { pods, workload } = resized(zone, zone.workload.range, nowMs);
  const restarting = pods.filter(({ terminating }) => terminating).map(({ uid }) => uid);
  const unprepared = pods.map((pod) => ({ ...pod, preparationRecord: undefined }));
  const current = { ...zone, workload: { ...workload, statusIsCurrent: true }, pods: unprepared };
  return withReplaced(current, restarting, nowMs);
}
