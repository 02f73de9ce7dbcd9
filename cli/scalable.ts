import { z } from 'zod';
import { labelOf, type Reference } from '../rules/autoscale/references.ts';
import { quoted } from '../rules/text.ts';
import type { Workload } from '../rules/workload.ts';
import { UserError } from '../runtime/errors.ts';
import type { ServedResource } from '../kube/discovery.ts';
import { type Cluster, workloadOf } from '../kube/objects.ts';
import { pathOf } from '../kube/resources.ts';
import type { ScaleTarget } from '../kube/scale.ts';

/** An object that someone wants to scale, by hand or with an HPA. */
export interface Subject extends ScaleTarget {
  namespace: string;
  reference: Reference;
  /** Undefined if it does not exist. */
  object: unknown;
  workload?: Workload;
}

async function locate(
  { kube }: Cluster,
  resource: ServedResource,
  namespace: string,
  name: string,
): Promise<Subject> {
  const { apiVersion, kind } = resource;
  if (!resource.scalable) throw new UserError(`A ${kind} cannot be scaled: it has no /scale.`);
  if (!resource.namespaced) throw new UserError(`A ${kind} does not belong to a namespace.`);
  const object = await kube.find(pathOf(resource, namespace, name));
  const workload = object === undefined ? undefined : workloadOf(resource, object);
  return { resource, namespace, name, reference: { apiVersion, kind, name }, object, workload };
}

/** Takes `KIND/NAME` as kubectl does. */
export async function findSubject(
  cluster: Cluster,
  namespace: string,
  typed: string,
): Promise<Subject> {
  const [, kind, name] = /^([\w.-]+)\/([\w][\w.-]*)$/.exec(typed.trim()) ?? [];
  if (kind === undefined || name === undefined) {
    throw new UserError(`${quoted(typed)} is not KIND/NAME, such as deployment/web.`);
  }
  return locate(cluster, await cluster.discovery.resolveTyped(kind), namespace, name);
}

/** The resource that a mirror copies its count from; for anything else, the subject itself. */
export async function behindMirror(cluster: Cluster, subject: Subject): Promise<Subject> {
  const source = subject.workload?.settings.source;
  if (!source?.ok || source.value?.kind !== 'mirror') return subject;
  const { group, kind, name } = source.value.reference;
  return locate(cluster, await cluster.discovery.resolve(group, kind), subject.namespace, name);
}

/** Refuses a subject whose count cannot be set, or would be set back at once. */
export function assertSettable({ reference, namespace, object, workload }: Subject): void {
  const label = labelOf(reference);
  if (object === undefined) throw new UserError(`${label} is not in namespace ${namespace}.`);
  const source = workload?.settings.source;
  if (source?.ok === false) throw new UserError(`${source.error}.`);
  if (source?.value?.kind === 'leader') {
    const leader = `StatefulSet/${source.value.name}`;
    throw new UserError(`${label} follows its leader ${leader}. Scale the leader instead.`);
  }
}

const containerSchema = z.object({
  name: z.string(),
  resources: z
    .object({
      requests: z.object({ cpu: z.unknown().optional() }).optional(),
      limits: z.object({ cpu: z.unknown().optional() }).optional(),
    })
    .optional(),
});
const podSpecSchema = z.object({ containers: z.array(containerSchema) });
const templatedSchema = z.object({
  spec: z.object({ template: z.object({ spec: podSpecSchema }) }),
});

/** A percentage of CPU is a percentage of the request. A limit alone serves as the request. */
export function containersWithoutCpuRequest({ object }: Subject): string[] {
  const containers = templatedSchema.safeParse(object).data?.spec.template.spec.containers ?? [];
  return containers
    .filter(({ resources }) => (resources?.requests?.cpu ?? resources?.limits?.cpu) === undefined)
    .map(({ name }) => name);
}
