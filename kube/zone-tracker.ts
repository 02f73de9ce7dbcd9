import { z } from 'zod';
import { invalid, type Parsed, valid } from '../rules/parsed.ts';
import { withSettings, type Zone } from '../rules/snapshot.ts';
import { quoted } from '../rules/text.ts';
import { parseTime } from '../rules/time.ts';
import type { WorkloadRef } from '../rules/workload.ts';
import { hasStatus, type KubeClient } from './client.ts';
import { patchConfigMap, readConfigMap } from './config-maps.ts';
import { parseJson } from './decode.ts';

// rollout-operator can keep the time of each StatefulSet's last shrink in a ConfigMap.

type LastDownscale = Parsed<number | undefined>;

/** By the name of a StatefulSet. */
type TrackedDownscales = Parsed<ReadonlyMap<string, LastDownscale>>;

const entrySchema = z.object({ lastDownscaled: z.string() });

export async function readTracker(
  kube: KubeClient,
  namespace: string,
  tracker: string | undefined,
): Promise<TrackedDownscales> {
  if (tracker === undefined) return valid(new Map());
  const where = `the zone tracker, ConfigMap ${namespace}/${tracker},`;
  const parseEntry = (zone: string, entry: string): LastDownscale => {
    const timeMs = parseTime(parseJson(entrySchema, entry)?.lastDownscaled ?? '');
    const expected = 'which is not {"lastDownscaled":"<RFC 3339 time>"}';
    if (timeMs === undefined) return invalid(`${where} has ${zone}=${quoted(entry)}, ${expected}`);
    return valid(timeMs);
  };
  try {
    const entries = [...(await readConfigMap(kube, namespace, tracker)).entries];
    return valid(new Map(entries.map(([zone, entry]) => [zone, parseEntry(zone, entry)])));
  } catch (error) {
    if (hasStatus(error, 403)) return invalid(`${where} may not be read; let Zonegate get it`);
    throw error;
  }
}

/** The later of two times. If either is unknown, so is the result. */
function later(one: LastDownscale, other: LastDownscale): LastDownscale {
  if (!one.ok) return one;
  if (!other.ok) return other;
  return (one.value ?? -Infinity) >= (other.value ?? -Infinity) ? one : other;
}

export function withTrackedDownscale(zone: Zone, tracked: TrackedDownscales): Zone {
  const { workload } = zone;
  if (workload.kind !== 'StatefulSet') return zone;
  const time = tracked.ok ? tracked.value.get(workload.name) : tracked;
  if (!time) return zone;
  const lastDownscaleMs = later(workload.settings.lastDownscaleMs, time);
  return withSettings(zone, { lastDownscaleMs });
}

export async function writeTracker(
  kube: KubeClient,
  tracker: string | undefined,
  { kind, namespace, name }: WorkloadRef,
  atMs: number,
): Promise<void> {
  if (tracker === undefined || kind !== 'StatefulSet') return;
  const entry = JSON.stringify({ lastDownscaled: new Date(atMs) });
  await patchConfigMap(kube, namespace, tracker, { [name]: entry });
}
