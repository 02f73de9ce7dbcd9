import { z } from 'zod';
import { KEYS, OUR_MANAGER } from '../rules/keys.ts';
import type { ZoneMemory } from '../rules/ledger.ts';
import {
  describeWorkload,
  type Range,
  type Workload,
  type WorkloadKind,
  type WorkloadRef,
} from '../rules/workload.ts';
import { containersSchema, namedPortsOf } from './containers.ts';
import { KeyReader } from './key-reader.ts';
import { type Marker, marksOn } from './marks.ts';
import { controllerOf, keysSchema, metadataOf, metadataSchema } from './metadata.ts';
import { pathOf, WORKLOAD_RESOURCES } from './resources.ts';
import type { ScaleTarget } from './scale.ts';
import { readGroup, readSettings } from './workload-settings.ts';

const managedSpecSchema = z.object({ 'f:replicas': z.unknown().optional() });
const managerSchema = z.object({
  manager: z.string().default(''),
  fieldsV1: z.object({ 'f:spec': managedSpecSchema.optional() }).optional(),
});

const rangeSpecSchema = z.object({
  replicas: z.number().nullish(),
  ordinals: z.object({ start: z.number().optional() }).nullish(),
});
const rangeSchema = z.object({ spec: rangeSpecSchema });

const workloadSchema = z.object({
  metadata: metadataSchema.extend({ managedFields: z.array(managerSchema).default([]) }),
  spec: rangeSpecSchema.extend({
    minReadySeconds: z.number().default(0),
    serviceName: z.string().optional(),
    selector: z.object({ matchLabels: keysSchema.shape.labels }).prefault({}),
    updateStrategy: z
      .object({
        type: z.string().optional(),
        rollingUpdate: z.object({ partition: z.number().optional() }).nullish(),
      })
      .prefault({}),
    template: z
      .object({
        metadata: keysSchema.prefault({}),
        spec: z.object({ containers: containersSchema }).prefault({}),
      })
      .prefault({}),
    volumeClaimTemplates: z.array(z.object({ metadata: z.object({ name: z.string() }) })).nullish(),
  }),
  status: z
    .object({
      observedGeneration: z.number().default(0),
      readyReplicas: z.number().default(0),
      currentRevision: z.string().optional(),
      updateRevision: z.string().optional(),
    })
    .prefault({}),
});

function rangeIn({ ordinals, replicas }: z.infer<typeof rangeSpecSchema>): Range {
  return { first: ordinals?.start ?? 0, count: replicas ?? 1 };
}

/** Parses only the range, which is enough to admit an update that removes no pod. */
export function parseRange(workload: unknown): Range {
  return rangeIn(rangeSchema.parse(workload).spec);
}

function replicasWriterOf(fields: z.infer<typeof managerSchema>[]): string | undefined {
  const writers = fields
    .filter(({ fieldsV1 }) => fieldsV1?.['f:spec']?.['f:replicas'] !== undefined)
    .map(({ manager }) => manager);
  return writers.find((manager) => manager !== OUR_MANAGER) ?? writers[0];
}

/** Set for a Deployment's ReplicaSet, which inherits its keys and must not be gated a second time. */
export function ownershipOf(
  replicaSet: unknown,
): { uid: string; deploymentUid: string } | undefined {
  const metadata = metadataOf(replicaSet);
  const owner = controllerOf(metadata);
  return owner?.kind === 'Deployment' ? { uid: metadata.uid, deploymentUid: owner.uid } : undefined;
}

/** Undefined for a ReplicaSet that a Deployment owns. */
export function parseWorkload(
  kind: WorkloadKind,
  object: unknown,
  markers: readonly Marker[] = [],
): Workload | undefined {
  const isOwned = kind === 'ReplicaSet' && ownershipOf(object) !== undefined;
  return isOwned ? undefined : workloadFrom(kind, object, markers);
}

function workloadFrom(kind: WorkloadKind, object: unknown, markers: readonly Marker[]): Workload {
  const { metadata, spec, status } = workloadSchema.parse(object);
  const { namespace, name, uid, resourceVersion, generation, labels, annotations } = metadata;
  const keys = new KeyReader(describeWorkload({ kind, namespace, name }), metadata);
  const { type, rollingUpdate } = spec.updateStrategy;
  const group = { label: labels[KEYS.group], annotation: annotations[KEYS.group] };
  return {
    kind,
    namespace,
    name,
    uid,
    resourceVersion,
    generation,
    labels,
    rolloutGroup: readGroup(keys, kind, group),
    range: rangeIn(spec),
    replicasWriter: replicasWriterOf(metadata.managedFields),
    podLabels: spec.selector.matchLabels,
    minReadyMs: spec.minReadySeconds * 1000,
    serviceName: spec.serviceName || undefined,
    claimTemplates: spec.volumeClaimTemplates?.map((claim) => claim.metadata.name) ?? [],
    templateMarks: marksOn(spec.template.metadata, markers),
    statusIsCurrent: status.observedGeneration >= generation,
    readyReplicas: status.readyReplicas,
    selfUpdatingFrom: type === 'OnDelete' ? undefined : (rollingUpdate?.partition ?? 0),
    updateRevision: status.updateRevision || undefined,
    currentRevision: status.currentRevision,
    settings: readSettings(keys, kind, namedPortsOf(spec.template.spec.containers)),
  };
}

/** Stands in for a deleted StatefulSet, so that the pods which it left can be measured. */
export function rememberedWorkload(memory: ZoneMemory): Workload {
  const { workload, range, podLabels, minReadyMs } = memory;
  const spec = {
    replicas: range.count,
    ordinals: { start: range.first },
    minReadySeconds: minReadyMs / 1000,
    selector: { matchLabels: podLabels },
  };
  return workloadFrom(workload.kind, { metadata: workload, spec }, []);
}

export function isWorkloadKind(kind: string): kind is WorkloadKind {
  return Object.hasOwn(WORKLOAD_RESOURCES, kind);
}

export type WorkloadName = Omit<WorkloadRef, 'uid'>;

export function workloadPath(workload: WorkloadName, subresource?: string): string {
  return pathOf(WORKLOAD_RESOURCES[workload.kind], workload.namespace, workload.name, subresource);
}

export function scaleTargetOf({ kind, namespace, name }: WorkloadName): ScaleTarget {
  return { resource: WORKLOAD_RESOURCES[kind], namespace, name };
}
