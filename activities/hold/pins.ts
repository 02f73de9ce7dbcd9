import {
  type Bounds,
  describeBounds,
  type HoldRecord,
  type HoldOrder,
  type HoldTarget,
  type Pin,
  unpinnedBounds,
} from '../../rules/autoscale/hold.ts';
import { holdWorkflowId } from '../../rules/ids.ts';
import { labelOf, currentApiGroup } from '../../rules/autoscale/references.ts';
import { untilNoConflict } from '../../kube/conflicts.ts';
import { metadataOf } from '../../kube/metadata.ts';
import { type Cluster, type Located, noneIfOutOfReach, pathTo } from '../../kube/objects.ts';
import { pathOf, type Resource, WORKLOAD_RESOURCES } from '../../kube/resources.ts';
import { readScale, writeScale } from '../../kube/scale.ts';
import {
  autoscalersOf,
  type Hpa,
  listHpas,
  listScaledObjects,
  KEDA_PAUSE,
  type Autoscaler,
  unlessUnknownKind,
} from '../../kube/autoscale/autoscalers.ts';
import { HOLD_KEY, holdRecordPatch, holdRecordOn } from '../../kube/autoscale/hold-record.ts';

/** Everything that a hold on one target may have changed. */
interface Pinnable {
  hpas: Hpa[];
  scaledObjects: Autoscaler[];
  workload?: Located;
}

/** The workload may be gone, alone or with its kind, while its autoscalers are still pinned. */
async function read(cluster: Cluster, { namespace, target }: HoldTarget): Promise<Pinnable> {
  const group = currentApiGroup(target.apiVersion, target.kind);
  const resource = await cluster.discovery.resolve(group, target.kind).catch(unlessUnknownKind);
  const object = resource && (await cluster.kube.find(pathOf(resource, namespace, target.name)));
  const workload = resource && object ? { resource, metadata: metadataOf(object) } : undefined;
  return { ...(await autoscalersOf(cluster, namespace, target)), workload };
}

/** The pin and its record are one write, which fails if anyone else wrote since the read. */
async function write(
  { kube }: Cluster,
  object: Located,
  record: HoldRecord | undefined,
  { bounds, pause }: { bounds?: Bounds; pause?: string | null } = {},
): Promise<void> {
  const { resourceVersion } = object.metadata;
  const { labels, annotations } = holdRecordPatch(record);
  await kube.patch(pathTo(object), {
    metadata: { resourceVersion, labels, annotations: { ...annotations, [KEDA_PAUSE]: pause } },
    spec: bounds && { minReplicas: bounds.min, maxReplicas: bounds.max },
  });
}

function boundsBeforeHold({ metadata, bounds }: Hpa): Bounds {
  const record = holdRecordOn(metadata);
  return record?.kind === 'bounds'
    ? unpinnedBounds(bounds, record.replicas, record.before)
    : bounds;
}

function pauseBeforeHold({ metadata }: Autoscaler): string | null {
  const record = holdRecordOn(metadata);
  const pause = metadata.annotations[KEDA_PAUSE] ?? null;
  return record?.kind === 'keda' && pause === String(record.replicas) ? record.before : pause;
}

function nameOf({ resource, metadata }: Located): string {
  return labelOf({ kind: resource.kind, name: metadata.name });
}

/** Keeps a target's autoscalers at the held count. Returns what it did, as text for people. */
export function pinHold(cluster: Cluster, held: HoldTarget, order: HoldOrder): Promise<string[]> {
  const { replicasBefore, ...terms } = order;
  const { replicas } = terms;
  const recordOf = (pin: Pin): HoldRecord => ({ ...terms, ...pin });
  return untilNoConflict(async () => {
    const { hpas, scaledObjects, workload } = await read(cluster, held);
    const done: string[] = [];
    for (const scaled of scaledObjects) {
      const record = recordOf({ kind: 'keda', before: pauseBeforeHold(scaled) });
      await write(cluster, scaled, record, { pause: String(replicas) });
      done.push(`paused ${nameOf(scaled)} at ${replicas}`);
    }
    for (const hpa of hpas) {
      const before = boundsBeforeHold(hpa);
      // An HPA cannot be pinned to 0, and need not be: that count suspends it.
      const bounds = replicas > 0 ? { min: replicas, max: replicas } : before;
      const record = replicas > 0 ? recordOf({ kind: 'bounds', before }) : undefined;
      await write(cluster, hpa, record, { bounds });
      if (replicas > 0) done.push(`pinned ${nameOf(hpa)} to ${replicas}`);
    }
    if (!workload) return done;
    const earlier = holdRecordOn(workload.metadata);
    if (done.length > 0) {
      if (earlier) await write(cluster, workload, undefined);
      return done;
    }
    const extendsEarlierHold =
      earlier?.kind === 'count' && [replicasBefore, replicas].includes(earlier.replicas);
    const before = extendsEarlierHold ? earlier.before : replicasBefore;
    await write(cluster, workload, recordOf({ kind: 'count', before }));
    return [`${nameOf(workload)} will go back to ${before}`];
  });
}

/**
 * Puts back whatever still has the held value, and returns what it did. Going back to a lower
 * count is a shrink like any other, which the gate may refuse.
 */
export async function releaseHold(cluster: Cluster, held: HoldTarget): Promise<string[]> {
  const done: string[] = [];
  await untilNoConflict(async () => {
    const { hpas, scaledObjects, workload } = await read(cluster, held);
    for (const scaled of scaledObjects.filter(({ metadata }) => holdRecordOn(metadata))) {
      const pause = pauseBeforeHold(scaled);
      await write(cluster, scaled, undefined, { pause });
      done.push(`${nameOf(scaled)} ${pause === null ? 'runs again' : 'keeps a pause of its own'}`);
    }
    for (const hpa of hpas.filter(({ metadata }) => holdRecordOn(metadata))) {
      const bounds = boundsBeforeHold(hpa);
      await write(cluster, hpa, undefined, { bounds });
      done.push(`${nameOf(hpa)} allows ${describeBounds(bounds)} replicas`);
    }
    const record = workload && holdRecordOn(workload.metadata);
    if (record?.kind === 'count' && workload) {
      done.push(await restoreCount(cluster, workload, record));
    }
  });
  return done;
}

async function restoreCount(
  { kube }: Cluster,
  workload: Located,
  record: HoldRecord & { kind: 'count' },
): Promise<string> {
  const { namespace, name, uid } = workload.metadata;
  const target = { resource: workload.resource, namespace, name };
  const scale = await readScale(kube, target);
  const untouched = scale?.replicas === record.replicas;
  if (untouched) await writeScale(kube, target, record.before, scale.resourceVersion);
  await kube.patch(pathTo(workload), { metadata: { uid, ...holdRecordPatch(undefined) } });
  return untouched
    ? `${nameOf(workload)} is back at ${record.before}`
    : `${nameOf(workload)} was scaled meanwhile and stays as it is`;
}

export async function readHold(
  cluster: Cluster,
  held: HoldTarget,
): Promise<HoldRecord | undefined> {
  const { hpas, scaledObjects, workload } = await read(cluster, held);
  const objects = [...scaledObjects, ...hpas, ...(workload ? [workload] : [])];
  return objects
    .map(({ metadata }) => holdRecordOn(metadata))
    .find((record) => record !== undefined);
}

/** The holds that are recorded in a namespace, or in all. Kinds that may not be listed are skipped. */
export async function findHolds(
  cluster: Cluster,
  scope: string | undefined,
  customKinds: readonly Resource[],
): Promise<HoldTarget[]> {
  const options = { query: { labelSelector: HOLD_KEY } };
  const hpas = await listHpas(cluster, scope, options).catch(noneIfOutOfReach);
  const pinned: Pick<Hpa, 'metadata' | 'target'>[] = [
    // KEDA copies a ScaledObject's labels to its HPA.
    ...hpas.filter(({ scaledObject }) => scaledObject === undefined),
    ...(await listScaledObjects(cluster, scope, options).catch(noneIfOutOfReach)),
  ];
  for (const resource of [...Object.values(WORKLOAD_RESOURCES), ...customKinds]) {
    const { apiVersion, kind } = resource;
    // Someone else's broken conversion webhook must not hide the holds on other kinds.
    const objects = await cluster.kube
      .list(pathOf(resource, scope), options)
      .catch(customKinds.includes(resource) ? () => [] : noneIfOutOfReach);
    for (const metadata of objects.map(metadataOf)) {
      pinned.push({ metadata, target: { apiVersion, kind, name: metadata.name } });
    }
  }
  const holds = pinned
    .filter(({ metadata }) => holdRecordOn(metadata))
    .map(({ metadata, target }) => ({ namespace: metadata.namespace, target }));
  return [...new Map(holds.map((held) => [holdWorkflowId(held), held])).values()];
}
