import type { Context } from '../../context/context.ts';
import { scopesOf } from '../../runtime/settings.ts';
import { messageOf } from '../../rules/text.ts';
import { refLabel } from '../../rules/watchdog/model.ts';
import { type Action, lowers } from '../../rules/watchdog/plan.ts';
import type { KubeClient } from '../../kube/client.ts';
import { untilNoConflict } from '../../kube/conflicts.ts';
import { noneIfOutOfReach, pathTo } from '../../kube/objects.ts';
import { pathOf, type Resource, WORKLOAD_RESOURCES } from '../../kube/resources.ts';
import { writeScale } from '../../kube/scale.ts';
import { IGNORE, LOWERED, markerKeys } from '../../kube/watchdog/markers.ts';
import { type LiveTarget, readTarget } from './targets.ts';

/** The first write fails with 409 if the target has changed since it was read. */
export async function carryOut(
  kube: KubeClient,
  holder: string,
  action: Action,
  target: LiveTarget,
): Promise<void> {
  const { kind, replicas } = action;
  const others = (target.heldBy ?? []).filter((name) => name !== holder);
  const raiseTo = kind === 'raise' ? replicas : undefined;
  if (!lowers(action)) return release(kube, target, others, raiseTo);
  const { resourceVersion, uid } = target.object.metadata;
  const path = pathTo(target.object);
  // The count is recorded first, so that no crash can lose it.
  const keys = markerKeys([...others, holder].sort(), replicas);
  await kube.patch(path, { metadata: { resourceVersion, ...keys } });
  await kube.patch(`${path}/scale`, { metadata: { uid }, spec: { replicas: 0 } });
}

/** Only the last probe to release a target scales it up. The marker goes last, in case of a crash. */
async function release(
  kube: KubeClient,
  { object, recordedReplicas = 1 }: LiveTarget,
  others: string[],
  raiseTo: number | undefined,
): Promise<void> {
  const { namespace, name, resourceVersion, uid } = object.metadata;
  const raises = others.length === 0 && raiseTo !== undefined;
  const target = { resource: object.resource, namespace, name };
  if (raises) await writeScale(kube, target, raiseTo, resourceVersion);
  const precondition = raises ? { uid } : { resourceVersion };
  const keys = markerKeys(others, recordedReplicas);
  await kube.patch(pathTo(object), { metadata: { ...precondition, ...keys } });
}

export type IsHeld = (namespace: string, probe: string) => boolean;

/**
 * Restores, from their markers alone, the targets of any kind that no probe holds any more.
 * `failures` names the custom kinds that it could not finish, as text for people.
 */
export async function restoreAbandoned(
  context: Context,
  isHeld: IsHeld,
): Promise<{ restored: LiveTarget[]; failures: string[] }> {
  const restored: LiveTarget[] = [];
  const failures: string[] = [];
  const restoreKind = (resource: Resource, scope?: string): Promise<void> =>
    untilNoConflict(async () => {
      const objects = await context.kube
        .list(pathOf(resource, scope), { query: { labelSelector: LOWERED } })
        .catch(noneIfOutOfReach);
      for (const object of objects) {
        const target = await readTarget(context, resource, object);
        const { heldBy = [], replicas, ignored, recordedReplicas = 1 } = target;
        const staying = heldBy.filter((probe) => isHeld(target.object.metadata.namespace, probe));
        if (staying.length === heldBy.length) continue;
        const raiseTo = replicas === 0 && !ignored ? recordedReplicas : undefined;
        await release(context.kube, target, staying, raiseTo);
        if (staying.length === 0) restored.push(target);
      }
    });
  const customKinds = await context.discovery.customScalableKinds();
  for (const scope of scopesOf(context.settings)) {
    for (const resource of Object.values(WORKLOAD_RESOURCES)) await restoreKind(resource, scope);
    for (const resource of customKinds) {
      const lowered = `A lowered ${resource.kind} in ${scope ?? 'the cluster'}`;
      // Someone else's broken conversion webhook must not stop the other kinds.
      await restoreKind(resource, scope).catch((error: unknown) => {
        failures.push(`${lowered}, if there is one, stays at 0: ${messageOf(error)}`);
      });
    }
  }
  return { restored, failures };
}

/** What `restoreAbandoned` did with a target, from how it was before. */
export function describeRestored(target: LiveTarget): string {
  const { ref, object, replicas, ignored, recordedReplicas = 1 } = target;
  const name = `${refLabel(ref)} in ${object.metadata.namespace}`;
  if (replicas === 0 && !ignored) return `Restored ${name} to ${recordedReplicas}`;
  return `Left ${name} at ${replicas}, as it ${ignored ? `has ${IGNORE}` : 'was raised'}`;
}
