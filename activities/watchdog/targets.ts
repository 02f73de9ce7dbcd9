import { z } from 'zod';
import { messageOf } from '../../rules/text.ts';
import { type Probe, refKey, type TargetRef } from '../../rules/watchdog/model.ts';
import type { FoundTarget, Lowered, TargetState, TargetStates } from '../../rules/watchdog/plan.ts';
import { hasStatus } from '../../kube/client.ts';
import { UnknownKindError } from '../../kube/discovery.ts';
import { metadataSchema } from '../../kube/metadata.ts';
import type { Cluster, Located } from '../../kube/objects.ts';
import { apiGroupOf, pathOf, type Resource } from '../../kube/resources.ts';
import { readScale } from '../../kube/scale.ts';
import { MOST_TARGETS } from '../../kube/watchdog/formats.ts';
import { type GuardFinder, guardFinder } from './guards.ts';
import { readMarkers } from '../../kube/watchdog/markers.ts';

/** A target together with the object that it was read from. */
export type LiveTarget = FoundTarget & { object: Located };
type LiveState = LiveTarget | Exclude<TargetState, FoundTarget>;

export interface LiveTargets extends TargetStates {
  listed: LiveState[][];
  earlier: LiveState[];
}

// A custom kind may give these names other meanings.
const count = z.number().optional().catch(undefined);
const objectSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({ replicas: count }).optional(),
  status: z
    .object({ observedGeneration: count, availableReplicas: count, readyReplicas: count })
    .optional(),
});

/** Reads a probe's targets live. What cannot be read is reported and spoils nothing else. */
export async function readTargets(
  cluster: Cluster,
  namespace: string,
  probe: Probe,
  lowered: readonly Lowered[],
): Promise<LiveTargets> {
  const guardOf = guardFinder(cluster.kube, namespace);
  const look = (ref: TargetRef): Promise<LiveState[]> => sight(cluster, namespace, ref, guardOf);
  const listed = await Promise.all(probe.targets.map(({ ref }) => look(ref)));
  const scaled = listed.filter((_, position) => probe.targets[position]?.scaled).flat();
  const found = scaled.filter(({ kind }) => kind === 'found');
  const seen = new Set(found.map(({ ref }) => refKey(ref)));
  const unseen = lowered.filter(({ ref }) => !seen.has(refKey(ref)));
  return { listed, earlier: (await Promise.all(unseen.map(({ ref }) => look(ref)))).flat() };
}

async function sight(
  cluster: Cluster,
  namespace: string,
  ref: TargetRef,
  guardOf: GuardFinder,
): Promise<LiveState[]> {
  const unreadable = (reason: string): LiveState[] => [{ kind: 'unreadable', ref, reason }];
  try {
    const resource = await cluster.discovery.resolve(ref.group, ref.kind);
    if (!resource.scalable) return unreadable('its kind has no /scale subresource');
    if (!resource.namespaced) return unreadable('its kind does not belong to a namespace');
    const objects = await fetchObjects(cluster, resource, namespace, ref);
    if (objects.length > MOST_TARGETS) return unreadable(`it matches over ${MOST_TARGETS} objects`);
    if (objects.length === 0) return [{ kind: 'missing', ref }];
    return await Promise.all(
      objects.map(async (object) => ({
        ...(await readTarget(cluster, resource, object)),
        // The kind keeps the spelling of the configuration, so that both give the same key.
        ref: { group: ref.group, kind: ref.kind, name: objectSchema.parse(object).metadata.name },
        guard: await guardOf(resource, object),
      })),
    );
  } catch (error) {
    if (error instanceof UnknownKindError) return [{ kind: 'missing', ref }];
    return unreadable(`it cannot be read: ${messageOf(error)}`);
  }
}

async function fetchObjects(
  { kube, discovery }: Cluster,
  resource: Resource,
  namespace: string,
  { name, selector }: TargetRef,
): Promise<unknown[]> {
  const path = pathOf(resource, namespace, name);
  try {
    if (name !== undefined) return [await kube.get(path)];
    return await kube.list(path, { query: { labelSelector: selector } });
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
    if (error.message.startsWith('HTTP 404') || name === undefined) {
      // No API answered: the kind or its version has gone since discovery last looked.
      discovery.forget(apiGroupOf(resource.apiVersion));
      throw error;
    }
    return [];
  }
}

export async function readTarget(
  { kube }: Cluster,
  resource: Resource,
  object: unknown,
): Promise<LiveTarget> {
  const { metadata, spec, status } = objectSchema.parse(object);
  const { namespace, name, uid, generation } = metadata;
  const group = apiGroupOf(resource.apiVersion);
  // Only a custom kind's /scale knows where it keeps its count.
  const scale = group === 'apps' ? undefined : await readScale(kube, { resource, namespace, name });
  const replicas = scale?.replicas ?? spec?.replicas ?? 0;
  const ready = scale && (status?.readyReplicas ?? scale.statusReplicas);
  // Until its controller has seen a raise, a status may still count the pods from before.
  const behind = (status?.observedGeneration ?? generation) < generation;
  return {
    kind: 'found',
    ref: { group, kind: resource.kind, name },
    uid,
    replicas,
    availableReplicas: behind && replicas > 0 ? 0 : (status?.availableReplicas ?? ready ?? 0),
    ...readMarkers(metadata),
    object: { resource, metadata },
  };
}
