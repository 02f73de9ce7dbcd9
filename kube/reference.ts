import { invalid, type Parsed, valid } from '../rules/parsed.ts';
import { messageOf } from '../rules/text.ts';
import type { Mirror } from '../rules/workload.ts';
import type { Discovery } from './discovery.ts';
import type { Cluster } from './objects.ts';
import { readScale, type Scale, type ScaleTarget } from './scale.ts';

export interface Reference {
  target: ScaleTarget;
  scale: Scale;
}

export async function locateReference(
  discovery: Discovery,
  namespace: string,
  { group, kind, name }: Mirror['reference'],
): Promise<ScaleTarget> {
  const resource = await discovery.resolve(group, kind);
  if (!resource.scalable) throw new Error(`${resource.kind} has no /scale subresource`);
  return { resource, namespace: resource.namespaced ? namespace : undefined, name };
}

/** Reads the resource that a workload mirrors. A failure blocks only that mirror. */
export async function readReference(
  { kube, discovery }: Cluster,
  namespace: string,
  reference: Mirror['reference'],
): Promise<Parsed<Reference>> {
  try {
    const target = await locateReference(discovery, namespace, reference);
    const scale = await readScale(kube, target);
    if (scale) return valid({ target, scale });
    // The cluster may have stopped serving the version that discovery has cached.
    discovery.forget(reference.group);
    return invalid('it does not exist');
  } catch (error) {
    return invalid(messageOf(error));
  }
}
