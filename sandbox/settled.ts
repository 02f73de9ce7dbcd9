import { z } from 'zod';
import type { KubeClient } from '../kube/client.ts';
import { metadataOf, metadataSchema } from '../kube/metadata.ts';
import { pathOf, PODS, WORKLOAD_RESOURCES } from '../kube/resources.ts';

const count = z.number().default(0);
const workloadSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({ replicas: count }),
  status: z.object({ observedGeneration: count, replicas: count, readyReplicas: count }),
});

/** Rejects unless every workload has just the pods that its spec asks for, and all are ready. */
export async function checkSettled(kube: KubeClient, namespace?: string): Promise<void> {
  for (const resource of Object.values(WORKLOAD_RESOURCES)) {
    for (const object of await kube.list(pathOf(resource, namespace))) {
      const { metadata, spec, status } = workloadSchema.parse(object);
      const subject = `${resource.kind} ${metadata.name}`;
      if (status.observedGeneration < metadata.generation) {
        throw new Error(`${subject} has not been seen by its controller yet.`);
      }
      if (status.replicas !== spec.replicas || status.readyReplicas !== spec.replicas) {
        const has = `${status.replicas} pods, ${status.readyReplicas} of them ready`;
        throw new Error(`${subject} asks for ${spec.replicas} and has ${has}.`);
      }
    }
  }
  for (const object of await kube.list(pathOf(PODS, namespace))) {
    const { name, deletionTimestamp } = metadataOf(object);
    if (deletionTimestamp !== undefined) throw new Error(`Pod ${name} is still terminating.`);
  }
}
