import { z } from 'zod';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { Discovery, type ServedResource, UnknownKindError } from '../../kube/discovery.ts';
import type { KubeObject, Manifest } from '../../kube/manifest-files.ts';
import { apiGroupOf, BUDGETS, NAMESPACES, pathOf, ZONE_GROUPS } from '../../kube/resources.ts';
import { isWorkloadKind } from '../../kube/workload.ts';
import { messageOf } from '../../runtime/errors.ts';
import { eventually } from '../poll.ts';

export interface Outcome extends Manifest {
  /** An `inert` object is stored, but nothing in the sandbox acts on it. */
  result: 'applied' | 'inert' | 'skipped' | 'refused';
  why?: string;
}

const CRD = 'CustomResourceDefinition';
const APPLIED_FIRST = ['Namespace', CRD];
const CALLS_OUT = ['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration', 'APIService'];
const WITHOUT_CONTROLLER = ['DaemonSet', 'Job', 'CronJob', 'ReplicationController'];
// Fields that `kubectl get -o yaml` adds, and finalizers, which no controller here would remove.
const CLUSTER_METADATA = [
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'deletionTimestamp',
  'deletionGracePeriodSeconds',
  'managedFields',
  'selfLink',
  'ownerReferences',
  'finalizers',
];

const specSchema = z.looseObject({}).catch({});
const ownersSchema = z.array(z.object({ kind: z.string() })).catch([]);
const crdSpecSchema = z.object({ group: z.string(), names: z.object({ kind: z.string() }) });

/** Creates each object that the sandbox can hold, and says what became of every one. */
export async function applyManifests(
  kube: KubeClient,
  manifests: readonly Manifest[],
): Promise<Outcome[]> {
  const discovery = new Discovery(kube);
  const isFirst = ({ object }: Manifest): boolean => APPLIED_FIRST.includes(object.kind);
  const outcomes: Outcome[] = [];
  for (const manifest of manifests.toSorted((a, b) => Number(isFirst(b)) - Number(isFirst(a)))) {
    outcomes.push({ ...manifest, ...(await applyOne(kube, discovery, manifest.object)) });
  }
  return outcomes;
}

async function applyOne(
  kube: KubeClient,
  discovery: Discovery,
  object: KubeObject,
): Promise<Pick<Outcome, 'result' | 'why'>> {
  const { apiVersion, kind } = object;
  const why = reasonToSkip(object);
  if (why) return { result: 'skipped', why };
  try {
    const resource = await discovery.resolve(apiGroupOf(apiVersion), kind);
    await store(kube, { ...resource, apiVersion }, portable(object));
    if (kind === CRD) {
      const { group, names } = crdSpecSchema.parse(object.spec);
      await eventually(() => discovery.resolve(group, names.kind));
    }
  } catch (error) {
    if (error instanceof UnknownKindError) {
      return { result: 'skipped', why: `the sandbox does not serve this kind (${apiVersion})` };
    }
    const unserved = hasStatus(error, 404) && `the sandbox does not serve it in ${apiVersion}`;
    return { result: 'refused', why: unserved || messageOf(error) };
  }
  if (!WITHOUT_CONTROLLER.includes(kind)) return { result: 'applied' };
  return { result: 'inert', why: 'the sandbox runs no pods for this kind' };
}

function reasonToSkip({ kind, metadata }: KubeObject): string | undefined {
  if (CALLS_OUT.includes(kind)) return 'the server that it names does not run here';
  const ours = [BUDGETS, ZONE_GROUPS].map(({ apiVersion }) => `.${apiGroupOf(apiVersion)}`);
  if (kind === CRD && ours.some((suffix) => metadata.name.endsWith(suffix))) {
    return "Zonegate's own definition is installed";
  }
  const owners = ownersSchema.parse(metadata.ownerReferences);
  return owners.some((owner) => isWorkloadKind(owner.kind)) ? 'its owner creates it' : undefined;
}

function without(fields: object, names: readonly string[]): Record<string, unknown> {
  return Object.fromEntries(Object.entries(fields).filter(([name]) => !names.includes(name)));
}

/** The object without what ties it to the cluster that it came from. */
function portable(object: KubeObject): KubeObject {
  const { apiVersion, kind } = object;
  const metadata = { ...without(object.metadata, CLUSTER_METADATA), name: object.metadata.name };
  const copy = { ...without(object, ['status']), apiVersion, kind, metadata };
  const spec = specSchema.parse(object.spec);
  if (kind === CRD) return { ...copy, spec: without(spec, ['conversion']) };
  if (kind !== 'Service') return copy;
  // The sandbox has its own range of addresses, and only IPv4.
  const addresses = spec.clusterIP === 'None' ? [] : ['clusterIP', 'clusterIPs'];
  return { ...copy, spec: without(spec, [...addresses, 'ipFamilies', 'ipFamilyPolicy']) };
}

async function store(
  kube: KubeClient,
  resource: ServedResource,
  object: KubeObject,
): Promise<void> {
  const namespace = resource.namespaced ? object.metadata.namespace || 'default' : undefined;
  if (namespace !== undefined && !(await kube.find(pathOf(NAMESPACES, undefined, namespace)))) {
    await kube.create(pathOf(NAMESPACES), { metadata: { name: namespace } });
  }
  // Strict, as kubectl is, so that a misspelt field is not dropped in silence.
  const options = { query: { fieldValidation: 'Strict' } };
  const body = { ...object, metadata: { ...object.metadata, namespace } };
  try {
    await kube.create(pathOf(resource, namespace), body, options);
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
    await kube.patch(pathOf(resource, namespace, object.metadata.name), body, options);
  }
}
