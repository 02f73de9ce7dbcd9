import { z } from 'zod';
import type { KubeClient } from '../client.ts';
import { containerStatusesSchema } from '../containers.ts';
import { type Metadata, metadataSchema } from '../metadata.ts';
import { ENDPOINT_SLICES, pathOf, PODS } from '../resources.ts';

export function endpointSlicesOf(
  namespace: string | undefined,
  service: string,
): { path: string; labelSelector: string } {
  return {
    path: pathOf(ENDPOINT_SLICES, namespace),
    labelSelector: `kubernetes.io/service-name=${service}`,
  };
}

const endpointSchema = z.object({
  addresses: z.array(z.string()),
  conditions: z.object({ ready: z.boolean().nullish() }).optional(),
  targetRef: z.object({ uid: z.string().optional() }).optional(),
});
const sliceSchema = z.object({ endpoints: z.array(endpointSchema).nullish() });

/** One key for each ready endpoint. The API says to take an unknown readiness as ready. */
export function readyEndpoints(slice: unknown): string[] {
  return (sliceSchema.parse(slice).endpoints ?? [])
    .filter(({ conditions }) => conditions?.ready !== false)
    .map(({ addresses, targetRef }) => targetRef?.uid ?? addresses.join());
}

const podSchema = z.object({
  metadata: metadataSchema,
  status: z.object({
    containerStatuses: containerStatusesSchema,
    // Native sidecars are among these.
    initContainerStatuses: containerStatusesSchema,
  }),
});

/** Oldest first, so that a pod which fails again and again cannot starve the others. */
export async function crashLoopingPods(
  kube: KubeClient,
  namespace: string,
  selectors: readonly string[],
): Promise<Metadata[]> {
  const path = pathOf(PODS, namespace);
  const queries = selectors.map((labelSelector) => ({ query: { labelSelector } }));
  const lists = await Promise.all(queries.map((query) => kube.list(path, query)));
  const pods = new Map<string, Metadata>();
  for (const { metadata, status } of lists.flat().map((pod) => podSchema.parse(pod))) {
    const containers = [...status.initContainerStatuses, ...status.containerStatuses];
    const reasons = containers.map(({ state }) => state.waiting?.reason);
    if (metadata.deletionTimestamp === undefined && reasons.includes('CrashLoopBackOff')) {
      pods.set(metadata.uid, metadata);
    }
  }
  return [...pods.values()].sort((a, b) => (a.creationTimestamp ?? 0) - (b.creationTimestamp ?? 0));
}
