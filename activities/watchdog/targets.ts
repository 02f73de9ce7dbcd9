import { z } from 'zod';
import { readBudgets } from '../../kube/budget.ts';
import { hasStatus } from '../../kube/client.ts';
import { UnknownKindError } from '../../kube/discovery.ts';
import { metadataSchema } from '../../kube/metadata.ts';
import { type Cluster, type Located, workloadOf } from '../../kube/objects.ts';
import { apiGroupOf, pathOf, type Resource } from '../../kube/resources.ts';
import { readScale } from '../../kube/scale.ts';
import { readMarkers } from '../../kube/watchdog/markers.ts';
import { budgetsOver } from '../../rules/snapshot.ts';
import { messageOf, quoted } from '../../rules/text.ts';
import { MOST_TARGETS, refKey, type TargetRef } from '../../rules/watchdog/model.ts';
import type {
  FoundTarget,
  PlanInput,
  TargetState,
  TargetStates,
} from '../../rules/watchdog/plan.ts';
import { isGuardedByKeys, type Workload } from '../../rules/workload.ts';

/** A target together with the object that it was read from. */
export type LiveTarget = FoundTarget & { object: Located };
export type LiveTargets = TargetStates<LiveTarget>;

// A custom kind may use these field names for something other than a number.
const count = z.number().optional().catch(undefined);
const objectSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({ replicas: count }).optional(),
  status: z
    .object({ observedGeneration: count, availableReplicas: count, readyReplicas: count })
    .optional(),
});

/** Reads a probe's targets live. One that cannot be read is reported, and the others go on. */
export async function readTargets(
  cluster: Cluster,
  { namespace, probe, lowered }: PlanInput & { namespace: string },
): Promise<LiveTargets> {
  let budgets: ReturnType<typeof readBudgets> | undefined;

  /** Why the workload's shrinks belong to its group and not to the watchdog, if they do. */
  async function guardOf(workload: Workload | undefined): Promise<string | undefined> {
    if (!workload) return undefined;
    const { rolloutGroup, kind } = workload;
    if (rolloutGroup !== undefined) return `it is in rollout group ${quoted(rolloutGroup)}`;
    if (isGuardedByKeys(workload)) return 'its labels or annotations guard it';
    if (kind !== 'StatefulSet') return undefined;
    const known = await (budgets ??= readBudgets(cluster.kube, namespace));
    if (!known.ok) return known.error;
    const [budget] = budgetsOver(workload, known.value);
    return budget && `it is under the zone-aware budget ${budget.name}`;
  }

  async function read({ ref }: { ref: TargetRef }): Promise<TargetState<LiveTarget>[]> {
    const unreadable = (reason: string): [TargetState<never>] => [
      { kind: 'unreadable', ref, reason },
    ];
    try {
      const resource = await cluster.discovery.resolve(ref.group, ref.kind);
      if (!resource.scalable) return unreadable('its kind has no /scale subresource');
      if (!resource.namespaced) return unreadable('its kind does not belong to a namespace');
      const found = await fetchObjects(cluster, resource, namespace, ref);
      if (found.length > MOST_TARGETS) return unreadable(`it matches over ${MOST_TARGETS} objects`);
      if (found.length === 0) return [{ kind: 'missing', ref }];
      return await Promise.all(
        found.map(async (object) => {
          const target = await readTarget(cluster, resource, object);
          // The kind keeps the spelling of the configuration, so that both give the same key.
          const named = { group: ref.group, kind: ref.kind, name: target.ref.name };
          return { ...target, ref: named, guard: await guardOf(workloadOf(resource, object)) };
        }),
      );
    } catch (error) {
      if (error instanceof UnknownKindError) return [{ kind: 'missing', ref }];
      return unreadable(`it cannot be read: ${messageOf(error)}`);
    }
  }

  const listed = await Promise.all(probe.targets.map(read));
  const scaled = listed.filter((_, position) => probe.targets[position]?.scaled).flat();
  const seen = new Set(scaled.filter(({ kind }) => kind === 'found').map(({ ref }) => refKey(ref)));
  const unseen = lowered.filter(({ ref }) => !seen.has(refKey(ref)));
  return { listed, earlier: (await Promise.all(unseen.map(read))).flat() };
}

export function targetIn({ listed, earlier }: LiveTargets, ref: TargetRef): LiveTarget | undefined {
  const found = [...listed.flat(), ...earlier].filter((state) => state.kind === 'found');
  return found.find((target) => refKey(target.ref) === refKey(ref));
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
