import { z } from 'zod';
import type { Bounds } from '../../rules/autoscale/hold.ts';
import { type Reference, refersTo } from '../../rules/autoscale/references.ts';
import { type CallOptions, hasStatus } from '../client.ts';
import { UnknownKindError } from '../discovery.ts';
import { controllerOf, metadataSchema } from '../metadata.ts';
import type { Cluster, Located } from '../objects.ts';
import { pathOf, type Resource } from '../resources.ts';

/** A KEDA ScaledObject or an HPA. */
export interface Autoscaler extends Located {
  target: Reference;
  bounds: Bounds;
}

export interface Hpa extends Autoscaler {
  metrics: Metric[];
  cpuPercent?: number;
  currentReplicas?: number;
  /** The KEDA ScaledObject that owns it. */
  scaledObject?: string;
}

const KEDA_GROUP = 'keda.sh';
export const KEDA_PAUSE = 'autoscaling.keda.sh/paused-replicas';

const targetSchema = z.looseObject({ averageUtilization: z.number().optional() });
const metricSchema = z.looseObject({
  resource: z.looseObject({ name: z.string(), target: targetSchema }).optional(),
});
type Metric = z.infer<typeof metricSchema>;

const hpaSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({
    scaleTargetRef: z.object({
      apiVersion: z.string().default(''),
      kind: z.string(),
      name: z.string(),
    }),
    minReplicas: z.number().default(1),
    maxReplicas: z.number(),
    metrics: z.array(metricSchema).default([]),
    targetCPUUtilizationPercentage: z.number().optional(),
  }),
  status: z.object({ currentReplicas: z.number().optional() }).optional(),
});

// The defaults are KEDA's.
const scaledObjectSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({
    scaleTargetRef: z.object({
      apiVersion: z.string().default('apps/v1'),
      kind: z.string().default('Deployment'),
      name: z.string(),
    }),
    minReplicaCount: z.number().default(0),
    maxReplicaCount: z.number().default(100),
  }),
});

export function hpaResource({ discovery }: Cluster): Promise<Resource> {
  return discovery.resolve('autoscaling', 'HorizontalPodAutoscaler');
}

export function unlessUnknownKind(error: unknown): undefined {
  if (!(error instanceof UnknownKindError)) throw error;
}

export function isCpuMetric(metric: Metric): boolean {
  return metric.resource?.name === 'cpu';
}

/** Leave the namespace undefined for all of them. */
export async function listHpas(
  cluster: Cluster,
  namespace: string | undefined,
  options?: CallOptions,
): Promise<Hpa[]> {
  const resource = await hpaResource(cluster);
  return (await cluster.kube.list(pathOf(resource, namespace), options)).map((object) => {
    const { metadata, spec, status } = hpaSchema.parse(object);
    const owner = controllerOf(metadata);
    const cpu = spec.metrics.find(isCpuMetric)?.resource?.target.averageUtilization;
    return {
      resource,
      metadata,
      target: spec.scaleTargetRef,
      bounds: { min: spec.minReplicas, max: spec.maxReplicas },
      metrics: spec.metrics,
      cpuPercent: cpu ?? spec.targetCPUUtilizationPercentage,
      currentReplicas: status?.currentReplicas,
      scaledObject: owner?.kind === 'ScaledObject' ? owner.name : undefined,
    };
  });
}

/** Empty where KEDA is not installed. */
export async function listScaledObjects(
  { kube, discovery }: Cluster,
  namespace: string | undefined,
  options?: CallOptions,
): Promise<Autoscaler[]> {
  const resource = await discovery.resolve(KEDA_GROUP, 'ScaledObject').catch(unlessUnknownKind);
  if (!resource) return [];
  const objects = await kube.list(pathOf(resource, namespace), options).catch((error: unknown) => {
    if (!hasStatus(error, 404)) throw error;
    // KEDA was removed since discovery last looked.
    discovery.forget(KEDA_GROUP);
    return [];
  });
  return objects.map((object) => {
    const { metadata, spec } = scaledObjectSchema.parse(object);
    const bounds = { min: spec.minReplicaCount, max: spec.maxReplicaCount };
    return { resource, metadata, target: spec.scaleTargetRef, bounds };
  });
}

/**
 * `hpas` leaves out those that KEDA owns. ScaledObjects are looked up on their own, as KEDA may
 * delete its HPA while it is paused.
 */
export async function autoscalersOf(
  cluster: Cluster,
  namespace: string,
  target: Reference,
): Promise<{ hpas: Hpa[]; scaledObjects: Autoscaler[] }> {
  const aimed = (scaler: Autoscaler): boolean => refersTo(scaler.target, target);
  const hpas = (await listHpas(cluster, namespace)).filter(aimed);
  const plain = hpas.filter((hpa) => hpa.scaledObject === undefined);
  const scaledObjects = await listScaledObjects(cluster, namespace).catch((error: unknown) => {
    if (hasStatus(error, 403) && plain.length === hpas.length) return [];
    throw error;
  });
  return { hpas: plain, scaledObjects: scaledObjects.filter(aimed) };
}
