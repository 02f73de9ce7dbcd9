import type { Workload } from '../rules/workload.ts';
import { hasStatus, type KubeClient } from './client.ts';
import type { Discovery } from './discovery.ts';
import type { Metadata } from './metadata.ts';
import { apiGroupOf, pathOf, type Resource } from './resources.ts';
import { isWorkloadKind, parseWorkload } from './workload.ts';

/** The clients that are needed to read an object of any kind. */
export interface Cluster {
  kube: KubeClient;
  discovery: Discovery;
}

/** An object's metadata and resource, which together give its path. */
export interface Located {
  resource: Resource;
  metadata: Metadata;
}

export function pathTo({ resource, metadata }: Located): string {
  return pathOf(resource, metadata.namespace, metadata.name);
}

/** For `catch`: lets a search skip the kinds that are not served or may not be listed. */
export function noneIfOutOfReach(error: unknown): never[] {
  if (hasStatus(error, 403, 404)) return [];
  throw error;
}

/** Undefined for the kinds that Zonegate does not gate. */
export function workloadOf({ apiVersion, kind }: Resource, object: unknown): Workload | undefined {
  const gated = apiGroupOf(apiVersion) === 'apps' && isWorkloadKind(kind);
  return gated ? parseWorkload(kind, object) : undefined;
}
