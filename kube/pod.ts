import { z } from 'zod';
import { forceMark, KEYS } from '../rules/keys.ts';
import { hasExited } from '../rules/pod.ts';
import type { Container, Pod } from '../rules/snapshot.ts';
import {
  containersSchema,
  containerStatusesSchema,
  hasStarted,
  isFailing,
  namedPortsOf,
  parseContainer,
  startOf,
} from './containers.ts';
import { parseJson } from './decode.ts';
import { type Marker, marksOn } from './marks.ts';
import { controllerOf, type Metadata, metadataSchema, timestampSchema } from './metadata.ts';

const conditionSchema = z.object({
  type: z.string(),
  status: z.string(),
  lastTransitionTime: timestampSchema,
});
const podSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({ nodeName: z.string().optional(), containers: containersSchema }),
  status: z
    .object({
      phase: z.string().default('Pending'),
      podIP: z.string().optional(),
      conditions: z.array(conditionSchema).default([]),
      containerStatuses: containerStatusesSchema,
      initContainerStatuses: containerStatusesSchema,
    })
    .prefault({}),
});

// Whoever may annotate a pod can write these, so an endpoint is checked like a user's.
const endpointSchema = z.object({
  scheme: z.enum(['http', 'https']),
  port: z.int().min(1).max(65535),
  portName: z.string().optional(),
  path: z.string().regex(/^\/[!-~]*$/),
});
// Add no field: a worker of version 1 drops the fields that it does not know.
const preparationRecordSchema = z.object({
  owner: z.string().startsWith('downscale:').max(1000),
  sinceMs: z.number(),
  endpoint: endpointSchema,
  openCallsMs: z.array(z.number()),
  preparedAs: z.string().optional(),
  costBefore: z.string().optional(),
});
const firstPostSchema = z.object({
  start: z.string(),
  counters: z.record(z.string(), z.number()),
  failure: z.string().max(1000).optional(),
});
const undoPendingSchema = z.object({ endpoint: endpointSchema, answer: z.string().max(2000) });

type OwnRecords = Pick<
  Pod,
  'preparationRecord' | 'firstPost' | 'undoPending' | 'undoCallUntilMs' | 'unreadableKey'
>;

function recordsIn(annotations: Record<string, string>): OwnRecords {
  const records: OwnRecords = {};
  const read = <T>(key: string, schema: z.ZodType<T>): T | undefined => {
    const value = parseJson(schema, annotations[key]);
    if (value === undefined && key in annotations) records.unreadableKey ??= key;
    return value;
  };
  records.preparationRecord = read(KEYS.preparation, preparationRecordSchema);
  records.firstPost = read(KEYS.firstPost, firstPostSchema);
  records.undoPending = read(KEYS.undoPending, undoPendingSchema);
  records.undoCallUntilMs = read(KEYS.undoCallUntil, z.number());
  return records;
}

function containersOf({ metadata, spec, status }: z.infer<typeof podSchema>): Container[] {
  const isDefault = ({ name }: { name?: string }): number =>
    Number(name === metadata.annotations[KEYS.defaultContainer]);
  return spec.containers
    .toSorted((one, other) => isDefault(other) - isDefault(one))
    .map((container) => {
      const own = status.containerStatuses.find(({ name }) => name === container.name);
      return parseContainer(container, own, status.phase);
    });
}

function replacementAskedBy({ uid, annotations }: Metadata): Pod['replaceFor'] {
  const mark = annotations[KEYS.rotate];
  if (mark === forceMark(uid)) return 'force';
  // No new pod has a `firstPost`, so this mark cannot cause endless replacements either.
  return mark === 'undo' && KEYS.firstPost in annotations ? 'undo' : undefined;
}

export function parsePod(object: unknown, markers: readonly Marker[] = []): Pod {
  const parsed = podSchema.parse(object);
  const { metadata, spec, status } = parsed;
  const { namespace, name, uid, resourceVersion, labels, annotations } = metadata;
  const owner = controllerOf(metadata);
  // A pod whose StatefulSet was deleted with --cascade=orphan has no owner.
  const mayBeStateful = (owner?.kind ?? 'StatefulSet') === 'StatefulSet';
  const ordinal = mayBeStateful ? /-(\d+)$/.exec(name)?.[1] : undefined;
  const ready = status.conditions.find(({ type }) => type === 'Ready');
  const isReady = status.phase === 'Running' && ready?.status === 'True';
  const statuses = status.containerStatuses;
  const createdAtMs = metadata.creationTimestamp ?? 0;
  const sinceMs = ready?.lastTransitionTime ?? createdAtMs;
  return {
    namespace,
    name,
    uid,
    resourceVersion,
    owner: owner && { kind: owner.kind, name: owner.name, uid: owner.uid },
    ordinal: ordinal === undefined ? undefined : Number(ordinal),
    createdAtMs,
    node: spec.nodeName || undefined,
    // The status of a pod that has exited keeps an address that another pod may have by now.
    ip: hasExited(status) ? undefined : status.podIP || undefined,
    namedPorts: namedPortsOf(spec.containers),
    phase: status.phase,
    terminating: metadata.deletionTimestamp !== undefined,
    readySinceMs: isReady ? sinceMs : undefined,
    unreadySinceMs: isReady ? undefined : sinceMs,
    containers: containersOf(parsed),
    isFailing: !isReady && [...statuses, ...status.initContainerStatuses].some(isFailing),
    hasRun: status.phase !== 'Pending' || statuses.some(hasStarted),
    restarts: Math.max(0, ...statuses.map(({ restartCount }) => restartCount)),
    // The UID makes a preparation record invalid on any other pod that it is copied to.
    incarnation: [uid, ...statuses.map(startOf)].join(' '),
    revision: labels['controller-revision-hash'],
    deletionCost: annotations[KEYS.deletionCost],
    marks: marksOn(metadata, markers),
    replaceFor: replacementAskedBy(metadata),
    ...recordsIn(annotations),
    undoRefused: annotations[KEYS.undoRefused],
  };
}
