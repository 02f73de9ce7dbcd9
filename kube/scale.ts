import { z } from 'zod';
import type { KubeClient } from './client.ts';
import { metadataSchema } from './metadata.ts';
import { pathOf, type Resource } from './resources.ts';

/** Any object that has the `/scale` subresource. */
export interface ScaleTarget {
  resource: Resource;
  namespace: string | undefined;
  name: string;
}

export interface Scale {
  uid: string;
  resourceVersion: string;
  replicas: number;
  statusReplicas: number;
}

// A Scale omits a count of zero.
const countSchema = z.object({ replicas: z.number().default(0) }).default({ replicas: 0 });
const scaleSchema = z.object({ metadata: metadataSchema, spec: countSchema, status: countSchema });

export function parseScale(object: unknown): Scale {
  const { metadata, spec, status } = scaleSchema.parse(object);
  const { uid, resourceVersion } = metadata;
  return { uid, resourceVersion, replicas: spec.replicas, statusReplicas: status.replicas };
}

function scalePath({ resource, namespace, name }: ScaleTarget): string {
  return pathOf(resource, namespace, name, 'scale');
}

/** Undefined where the object does not exist. */
export async function readScale(kube: KubeClient, target: ScaleTarget): Promise<Scale | undefined> {
  const object = await kube.find(scalePath(target));
  return object === undefined ? undefined : parseScale(object);
}

/** Fails with 409 if the object is no longer at `resourceVersion`. */
export async function writeScale(
  kube: KubeClient,
  target: ScaleTarget,
  replicas: number,
  resourceVersion?: string,
): Promise<Scale> {
  const patch = { metadata: { resourceVersion }, spec: { replicas } };
  return parseScale(await kube.patch(scalePath(target), patch));
}
