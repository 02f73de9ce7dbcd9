import { z } from 'zod';
import {
  type DownscalePermit,
  emptyLedger,
  emptyMemory,
  type Ledger,
  type Memory,
  type Pause,
} from '../rules/ledger.ts';
import type { GroupId } from '../rules/snapshot.ts';
import { Batcher } from '../runtime/batcher.ts';
import { type ApiError, hasStatus, type KubeClient } from './client.ts';
import { type ConfigMap, patchConfigMap, readConfigMap } from './config-maps.ts';
import { parseJson } from './decode.ts';
import { rangeSchema, uncleanExitsSchema, volumesSchema } from './records.ts';

/** Holds a copy of each group's pause, permits and memory, for when its workflow is terminated or lost. */
export const STATE_CONFIG_MAP = 'zonegate-state';

type Entry = [key: string, value: string | null];

// Patches of one object conflict with each other, so those that come together are made one.
const writes = new Batcher<void, Entry>('paced');
const reads = new Batcher<ConfigMap>();

const LONGEST_KEY = 253;
// Clears managedFields, which the API server would otherwise rebuild for every entry on each write.
const UNTRACKED = { managedFields: [{}] };

const timeSchema = z.iso.datetime({ offset: true }).transform((time) => Date.parse(time));
const pauseSchema = z.object({
  reason: z.string().optional(),
  since: timeSchema,
  until: timeSchema.optional(),
});

const workloadSchema = z.object({
  kind: z.enum(['StatefulSet', 'Deployment', 'ReplicaSet']),
  namespace: z.string(),
  name: z.string(),
  uid: z.string(),
});
// What a recovery needs of an order. Writing through this schema also drops the rest.
const orderSchema = z.object({
  workload: workloadSchema,
  generation: z.number(),
  from: rangeSchema,
  to: rangeSchema,
  askedBy: z.string(),
  grantedAtMs: z.number(),
  owner: z.string().startsWith('downscale:'),
  leaving: z.string(),
});
const permitsSchema = z.object({
  downscales: z.array(z.object({ zone: z.string(), order: orderSchema })),
  pods: z.array(
    z.object({
      kind: z.enum(['eviction', 'rotation']),
      zone: z.string(),
      pod: z.string(),
      uid: z.string(),
      holder: z.string(),
      sinceMs: z.number(),
      lapsesAtMs: z.number(),
    }),
  ),
});

// It has an entry of its own, which a worker of version 1 leaves alone.
const memorySchema = z.object({
  zones: z.array(
    z.object({
      workload: workloadSchema,
      podLabels: z.record(z.string(), z.string()),
      range: rangeSchema,
      minReadyMs: z.number(),
      ran: rangeSchema,
      minTimeMs: z.number(),
      lastDownscaleMs: z.number().optional(),
      isStopping: z.literal(true).optional(),
      revision: z.string().optional(),
      release: z.int(),
      ranWhole: z.string().optional(),
      volumes: volumesSchema.optional(),
      uncleanExits: uncleanExitsSchema.optional(),
      goneAtMs: z.number().optional(),
      isUnderZoneGroup: z.literal(true).optional(),
      cancelledAtMs: z.number().optional(),
    }),
  ),
  acknowledgedAtMs: z.number().optional(),
  acknowledgedMembers: z.array(z.string()),
  release: z
    .object({
      number: z.int(),
      revision: z.string(),
      firstZone: z.string().optional(),
      wellSinceMs: z.number().optional(),
      isApproved: z.literal(true).optional(),
      isPastCanary: z.literal(true).optional(),
    })
    .optional(),
});

type Part = 'pause' | 'permits' | 'memory';

/** A key cannot hold a slash, and a rollout group cannot begin with an underscore. */
function keyOf(part: Part, { name }: GroupId): string {
  return `${part}.${name.includes('/') ? `_${name.replace('/', '_')}` : name}`.slice(
    0,
    LONGEST_KEY,
  );
}

function pauseIn(text: string | undefined, nowMs: number): Pause | undefined {
  if (text === undefined) return undefined;
  const pause = parseJson(pauseSchema, text);
  if (!pause) return { reason: `its entry in ${STATE_CONFIG_MAP} cannot be read`, sinceMs: nowMs };
  const { reason, since: sinceMs, until: untilMs } = pause;
  return (untilMs ?? Infinity) > nowMs ? { reason, sinceMs, untilMs } : undefined;
}

/** Undefined where there is no entry. One that cannot be read may hide a disruption or a cooldown. */
function entryIn<T>(
  entries: ReadonlyMap<string, string>,
  group: GroupId,
  part: Part,
  schema: z.ZodType<T>,
): T | undefined {
  const key = keyOf(part, group);
  const value = parseJson(schema, entries.get(key));
  if (value !== undefined || !entries.has(key)) return value;
  const where = `the entry ${key} of ConfigMap ${group.namespace}/${STATE_CONFIG_MAP}`;
  throw new Error(`${where} cannot be parsed; remove it once all zones are well`);
}

export function readState(kube: KubeClient, namespace: string): Promise<ConfigMap> {
  return reads.call(namespace, () => readConfigMap(kube, namespace, STATE_CONFIG_MAP));
}

export function memoryIn({ entries }: ConfigMap, group: GroupId): Memory {
  return entryIn(entries, group, 'memory', memorySchema) ?? emptyMemory();
}

export async function readMemory(kube: KubeClient, group: GroupId): Promise<Memory> {
  return memoryIn(await readState(kube, group.namespace), group);
}

/** Whether the entries that this ledger needs are there. */
export function hasCopy({ entries }: ConfigMap, group: GroupId, ledger: Ledger): boolean {
  const lacks = (part: Part): boolean => !entries.has(keyOf(part, group));
  return !(ledger.pause && lacks('pause')) && !(ledger.memory?.zones.length && lacks('memory'));
}

export interface StoredGroup {
  group: GroupId;
  keys: string[];
  /** Undefined where it has none that can be read. */
  memory: () => Memory | undefined;
  hasBadPermits: () => boolean;
}

/** Leaves out the pauses of watchdogs, and keys that were cut too short to name their group. */
export function storedGroups({ entries }: ConfigMap, namespace: string): StoredGroup[] {
  const groups = new Map<string, StoredGroup>();
  for (const key of entries.keys()) {
    const name = /^(?:pause|permits|memory)\.(.+)/.exec(key)?.[1]?.replace(/^_([a-z]+)_/, '$1/');
    if (name === undefined || name.startsWith('watchdog/') || key.length >= LONGEST_KEY) continue;
    const group = { namespace, name };
    const memory = (): Memory | undefined =>
      parseJson(memorySchema, entries.get(keyOf('memory', group)));
    const permits = entries.get(keyOf('permits', group));
    const hasBadPermits = (): boolean => !!permits && !parseJson(permitsSchema, permits);
    const keys = [...(groups.get(name)?.keys ?? []), key];
    groups.set(name, { group, keys, memory, hasBadPermits });
  }
  return [...groups.values()];
}

/** The API server's answer to a ConfigMap of over 1 MiB. */
export function isStateFull(error: unknown): error is ApiError {
  return hasStatus(error, 413, 422) && /too (long|large)/i.test(error.message);
}

/** The text of the copy, or null for a group with no zone to remember. */
export function memoryText(memory: Memory | undefined): string | null {
  return memory?.zones.length ? JSON.stringify(memorySchema.parse(memory)) : null;
}

/** The ledger that a new workflow starts from. Its downscales have lost their group, so are abandoned. */
export async function readBackup(kube: KubeClient, group: GroupId, nowMs: number): Promise<Ledger> {
  const state = await readState(kube, group.namespace);
  const { entries } = state;
  const permits = entryIn(entries, group, 'permits', permitsSchema);
  const memory = memoryIn(state, group);
  const downscales = (permits?.downscales ?? [])
    .filter(({ order }) => order.workload.namespace === group.namespace)
    .map(({ zone, order }): DownscalePermit => ({
      zone,
      holder: order.owner,
      order: { ...order, byFollower: false, recovery: true, writeWindowMs: 0 },
      abandoned: true,
    }));
  const pause = pauseIn(entries.get(keyOf('pause', group)), nowMs);
  return { ...emptyLedger(), pause, downscales, pods: permits?.pods ?? [], memory };
}

export async function writeBackup(kube: KubeClient, group: GroupId, ledger: Ledger): Promise<void> {
  const { pause, downscales, pods } = ledger;
  const pauseEntry = pause && {
    reason: pause.reason,
    since: new Date(pause.sinceMs),
    until: pause.untilMs === undefined ? undefined : new Date(pause.untilMs),
  };
  const hasPermits = downscales.length + pods.length > 0;
  const entries = {
    [keyOf('pause', group)]: pauseEntry ? JSON.stringify(pauseEntry) : null,
    [keyOf('permits', group)]: hasPermits ? JSON.stringify(permitsSchema.parse(ledger)) : null,
    [keyOf('memory', group)]: memoryText(ledger.memory),
  };
  const write = (all: Entry[]): Promise<void> =>
    patchConfigMap(kube, group.namespace, STATE_CONFIG_MAP, Object.fromEntries(all), UNTRACKED);
  const own = Object.entries(entries);
  await writes.call(group.namespace, write, own).catch((error: unknown) => {
    // It may be another group's entry that does not fit.
    if (isStateFull(error)) return write(own);
    throw error;
  });
}

/** For a workflow that has a pause and no permits. */
export async function readPause(kube: KubeClient, id: GroupId): Promise<Pause | undefined> {
  const { entries } = await readState(kube, id.namespace);
  return pauseIn(entries.get(keyOf('pause', id)), Date.now());
}

export function writePause(kube: KubeClient, id: GroupId, pause: Pause | undefined): Promise<void> {
  return writeBackup(kube, id, { ...emptyLedger(), pause });
}
