import { z } from 'zod';
import { hasStatus, type KubeClient } from '../client.ts';
import { type Metadata, metadataSchema } from '../metadata.ts';
import { pathOf, PODS } from '../resources.ts';

export const ENDPOINT_SLICES = {
  apiVersion: 'discovery.k8s.io/v1',
  kind: 'EndpointSlice',
  plural: 'endpointslices',
};

export function slicesOf(service: string): string {
  return `kubernetes.io/service-name=${service}`;
}

const sliceSchema = z.object({
  endpoints: z
    .array(
      z.object({
        addresses: z.array(z.string()),
        conditions: z.object({ ready: z.boolean().nullish() }).optional(),
        targetRef: z.object({ uid: z.string().optional() }).optional(),
      }),
    )
    .nullish(),
});

/** One key for each ready endpoint. The API says to take an unknown readiness as ready. */
export function readyEndpoints(slice: unknown): string[] {
  return (sliceSchema.parse(slice).endpoints ?? [])
    .filter(({ conditions }) => conditions?.ready !== false)
    .map(({ addresses, targetRef }) => targetRef?.uid ?? addresses.join());
}

const containerSchema = z.object({
  state: z.object({ waiting: z.object({ reason: z.string().optional() }).optional() }).optional(),
});
const podSchema = z.object({
  metadata: metadataSchema,
  status: z.object({
    containerStatuses: z.array(containerSchema).default([]),
    // Native sidecars are among these.
    initContainerStatuses: z.array(containerSchema).default([]),
  }),
});

/** Oldest first, so that a pod which fails again and again cannot starve the others. */
export async function crashLoopingPods(
  kube: KubeClient,
  namespace: string,
  selectors: readonly string[],
): Promise<Metadata[]> {
  const lists = await Promise.all(
    selectors.map((labelSelector) =>
      kube.list(pathOf(PODS, namespace), { query: { labelSelector } }),
    ),
  );
  const pods = new Map<string, Metadata>();
  for (const { metadata, status } of lists.flat().map((pod) => podSchema.parse(pod))) {
    const containers = [...status.initContainerStatuses, ...status.containerStatuses];
    const reasons = containers.map(({ state }) => state?.waiting?.reason);
    if (metadata.deletionTimestamp === undefined && reasons.includes('CrashLoopBackOff')) {
      pods.set(metadata.uid, metadata);
    }
  }
  return [...pods.values()].sort((a, b) => (a.creationTimestamp ?? 0) - (b.creationTimestamp ?? 0));
}

/** False if the pod has changed since it was read: it may just have recovered. */
export async function deleteIfUnchanged(kube: KubeClient, pod: Metadata): Promise<boolean> {
  const { namespace, name, uid, resourceVersion } = pod;
  try {
    await kube.remove(pathOf(PODS, namespace, name), { preconditions: { uid, resourceVersion } });
    return true;
  } catch (error) {
    if (hasStatus(error, 404, 409)) return false;
    throw error;
  }
}
