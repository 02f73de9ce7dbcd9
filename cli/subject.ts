import { labelOf, type Reference } from '../rules/autoscale/references.ts';
import { quoted } from '../rules/text.ts';
import { mirrorOf, type Workload } from '../rules/workload.ts';
import { UserError } from '../runtime/errors.ts';
import type { ServedResource } from '../kube/discovery.ts';
import { type Cluster, workloadOf } from '../kube/objects.ts';
import { pathOf } from '../kube/resources.ts';
import type { ScaleTarget } from '../kube/scale.ts';
import type { ClusterSession } from './connect.ts';
import { printStderr } from './output.ts';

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

/** Finds the workload that the user named, or the resource whose count that workload mirrors. */
export async function chooseSubject(session: ClusterSession, typed: string): Promise<Subject> {
  const { namespaces } = session.settings;
  const [namespace] = namespaces === 'all' || namespaces.length > 1 ? [] : namespaces;
  if (namespace === undefined) throw new UserError('Name exactly one namespace, with -n.');
  const named = await findSubject(session, namespace, typed);
  const mirror = named.workload && mirrorOf(named.workload);
  if (!mirror) return named;
  const { group, kind, name } = mirror.reference;
  const source = await locate(
    session,
    await session.discovery.resolve(group, kind),
    namespace,
    name,
  );
  const relation = `${labelOf(named.reference)} mirrors ${labelOf(source.reference)}`;
  printStderr(`${relation}, so that is the target.`);
  return source;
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
