import { parseBudget } from '../kube/budget.ts';
import type { Context } from '../context/context.ts';
import {
  BUDGETS,
  pathOf,
  type Resource,
  WORKLOAD_RESOURCES,
  ZONE_GROUPS,
} from '../kube/resources.ts';
import { ignoring } from '../kube/client.ts';
import { isWorkloadKind, parseWorkload, withZoneGroup } from '../kube/workload.ts';
import { noneIfOutOfReach } from '../kube/objects.ts';
import { parseZoneGroup } from '../kube/zone-group.ts';
import { valid } from '../rules/parsed.ts';
import { groupWorkflowId } from '../rules/ids.ts';
import { type GroupId, groupOf } from '../rules/snapshot.ts';
import { listOf, quoted } from '../rules/text.ts';
import type { Workload, WorkloadKind } from '../rules/workload.ts';
import { UserError } from '../runtime/errors.ts';
import { scopesOf } from '../runtime/settings.ts';

export interface Group extends GroupId {
  workloads: Workload[];
}

const SHORT_KINDS: Record<WorkloadKind, string> = {
  StatefulSet: 'sts',
  Deployment: 'deploy',
  ReplicaSet: 'rs',
};

export function describeScope({ settings: { namespaces } }: Context): string {
  return namespaces === 'all' ? 'any namespace' : `namespace ${namespaces.join(' or ')}`;
}

/** Lists in every chosen namespace. A kind that the cluster does not serve has no objects. */
export async function listInScope(
  { kube, settings }: Context,
  resource: Resource,
  query?: Record<string, string | undefined>,
): Promise<unknown[]> {
  const lists = scopesOf(settings).map((scope) =>
    kube.list(pathOf(resource, scope), { query }).catch(ignoring(404)),
  );
  return (await Promise.all(lists)).flatMap((objects) => objects ?? []);
}

/** Reads the cluster, because a group exists before its workflow does. */
export async function listGroups(context: Context): Promise<Group[]> {
  const kinds = Object.keys(WORKLOAD_RESOURCES).filter(isWorkloadKind);
  const workloadsOf = async (kind: WorkloadKind): Promise<Workload[]> => {
    const objects = await listInScope(context, WORKLOAD_RESOURCES[kind]);
    return objects.flatMap((object) => parseWorkload(kind, object) ?? []);
  };
  const [budgetObjects, zoneGroupObjects, workloads] = await Promise.all([
    listInScope(context, BUDGETS),
    // A role that predates ZoneGroups may not list them, and must keep working.
    listInScope(context, ZONE_GROUPS).catch(noneIfOutOfReach),
    Promise.all(kinds.map(workloadsOf)),
  ]);
  const budgets = budgetObjects.map(parseBudget);
  const zoneGroups = valid(zoneGroupObjects.map(parseZoneGroup));
  const groups = new Map<string, Group>();
  for (const workload of workloads.flat()) {
    const id = groupOf(workload, budgets);
    if (!id) continue;
    const group = groups.get(groupWorkflowId(id)) ?? { ...id, workloads: [] };
    group.workloads.push(withZoneGroup(workload, zoneGroups));
    groups.set(groupWorkflowId(id), group);
  }
  return [...groups].sort(([one], [other]) => (one < other ? -1 : 1)).map(([, group]) => group);
}

/** Takes `NAME`, or `KIND/NAME` with the kind in any of kubectl's spellings. */
export function isNamed({ kind, name }: Workload, typed: string): boolean {
  const [first = '', second] = typed.trim().split('/');
  if (second === undefined) return first === name;
  const spellings = [kind.toLowerCase(), WORKLOAD_RESOURCES[kind].plural, SHORT_KINDS[kind]];
  return second === name && spellings.includes(first.toLowerCase().replace(/(\.v1)?\.apps$/, ''));
}

/** Adds the group's namespace, unless the command covers only one. */
export function groupLabel({ settings: { namespaces } }: Context, group: GroupId): string {
  const isAlone = namespaces !== 'all' && namespaces.length === 1;
  return isAlone ? group.name : `${group.name} in ${group.namespace}`;
}

export function groupsNamed(groups: readonly Group[], typed: string): Group[] {
  const named = groups.filter(({ name }) => name === typed.trim());
  if (named.length > 0) return named;
  return groups.filter(({ workloads }) => workloads.some((workload) => isNamed(workload, typed)));
}

export function noSuchGroup(context: Context, groups: readonly Group[], typed: string): UserError {
  const known = groups.map((group) => groupLabel(context, group)).join(', ');
  const choice = known === '' ? 'It has no groups at all.' : `The groups are: ${known}.`;
  const scope = describeScope(context);
  return new UserError(`There is no group ${quoted(typed)} in ${scope}. ${choice}`);
}

export async function chooseGroup(context: Context, typed: string): Promise<Group> {
  const groups = await listGroups(context);
  const [group, ...others] = groupsNamed(groups, typed);
  if (!group) throw noSuchGroup(context, groups, typed);
  if (others.length === 0) return group;
  const meant = listOf([group, ...others].map((each) => groupLabel(context, each)));
  throw new UserError(`${quoted(typed)} could be ${meant}. Choose with -n, or as KIND/NAME.`);
}

/** Chooses every group if none is named. */
export async function chooseGroups(context: Context, typed: string | undefined): Promise<Group[]> {
  return typed === undefined ? listGroups(context) : [await chooseGroup(context, typed)];
}
