import pLimit from 'p-limit';
import { z } from 'zod';
import type { Context } from '../../context/context.ts';
import { STATE_CONFIG_MAP } from '../../kube/group-backup.ts';
import { locateReference } from '../../kube/reference.ts';
import {
  apiGroupOf,
  BUDGETS,
  CONFIG_MAPS,
  EVENTS,
  NODES,
  PODS,
  type Resource,
  SECRETS,
  STATEFUL_SETS,
  VOLUME_CLAIMS,
  WEBHOOK_CONFIGURATIONS,
  WORKLOAD_RESOURCES,
} from '../../kube/resources.ts';
import { counted } from '../../rules/text.ts';
import { mirrorOf, type Workload } from '../../rules/workload.ts';
import { about, type Finding } from './finding.ts';
import {
  certificateSecretOf,
  flagOf,
  isEnforcing,
  namespacesOf,
  type Operator,
  watches,
} from './installation.ts';
import type { Hook } from './webhooks.ts';

interface Right {
  verb: string;
  group: string;
  resource: string;
  subresource?: string;
  namespace?: string;
  name?: string;
}

type Where = Pick<Right, 'namespace' | 'name' | 'subresource'>;

const REVIEWS = '/apis/authorization.k8s.io/v1/subjectaccessreviews';
const PARALLEL_REVIEWS = 16;

const reviewSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

function to(verbs: string, { apiVersion, plural }: Resource, where: Where = {}): Right[] {
  return verbs
    .split(' ')
    .map((verb) => ({ verb, group: apiGroupOf(apiVersion), resource: plural, ...where }));
}

function inNamespace(operator: Operator, namespace: string | undefined): Right[] {
  const isWorker = operator.roles.includes('worker');
  const isWriter = isWorker && isEnforcing(operator);
  const reading = isWorker ? 'list watch' : 'list';
  const tracker = flagOf(operator, '--zone-tracker');
  const configMaps = [
    ...(isEnforcing(operator) ? [STATE_CONFIG_MAP] : []),
    ...(tracker ? [tracker] : []),
  ];
  return [
    ...[...Object.values(WORKLOAD_RESOURCES), PODS].flatMap((kind) =>
      to(`get ${reading}`, kind, { namespace }),
    ),
    ...to(reading, BUDGETS, { namespace }),
    ...to('list', VOLUME_CLAIMS, { namespace }),
    ...to('create get patch', EVENTS, { namespace }),
    ...configMaps.flatMap((name) =>
      to(isWriter ? 'get patch' : 'get', CONFIG_MAPS, { namespace, name }),
    ),
    ...(isWriter
      ? [
          ...to('create', CONFIG_MAPS, { namespace }),
          ...to('patch delete', PODS, { namespace }),
          ...to('patch', STATEFUL_SETS, { namespace, subresource: 'status' }),
        ]
      : []),
  ];
}

/** What depends on the kinds that the groups have, and on what they mirror. */
async function overWorkload(
  context: Context,
  operator: Operator,
  workload: Workload,
): Promise<Right[]> {
  const { namespace, kind } = workload;
  const isWriter = operator.roles.includes('worker') && isEnforcing(operator);
  const own = [undefined, 'scale'].flatMap((subresource) =>
    isWriter ? to('patch', WORKLOAD_RESOURCES[kind], { namespace, subresource }) : [],
  );
  const mirror = mirrorOf(workload);
  // A kind that cannot be found is reported with the workloads.
  const target =
    mirror &&
    (await locateReference(context.discovery, namespace, mirror.reference).catch(() => undefined));
  if (!mirror || !target) return own;
  const where = { namespace: target.namespace, name: target.name };
  const writesBack = isWriter && mirror.writeBack && target.resource.apiVersion.includes('.');
  return [
    ...own,
    ...to('get', target.resource, { ...where, subresource: 'scale' }),
    ...(writesBack ? to('patch', target.resource, { ...where, subresource: 'status' }) : []),
  ];
}

function overCluster(operator: Operator, hooks: readonly Hook[]): Right[] {
  const { flags } = operator;
  const watchesNodes = flags.has('--rotate-cordoned') || flags.has('--rotate-taint');
  const secret = certificateSecretOf(operator);
  const injects = secret !== undefined && !flags.has('--no-inject-ca');
  const injected = hooks.filter(({ injectsFrom }) => injects && injectsFrom === secret.name);
  return [
    ...(watchesNodes ? to('list watch', NODES) : []),
    ...(secret ? to('get update', SECRETS, secret) : []),
    ...(injects ? WEBHOOK_CONFIGURATIONS.flatMap((kind) => to('list watch', kind)) : []),
    ...injected.flatMap(({ kind, configuration }) => to('patch', kind, { name: configuration })),
  ];
}

function describeObject({ group, resource, subresource, namespace, name }: Right): string {
  const kind = [resource, group].filter(Boolean).join('.') + (subresource ? `/${subresource}` : '');
  return [kind, name, namespace && `in ${namespace}`].filter(Boolean).join(' ');
}

async function isAllowed(
  { kube }: Context,
  { namespace, serviceAccount }: Operator,
  right: Right,
): Promise<boolean> {
  const spec = {
    user: `system:serviceaccount:${namespace}:${serviceAccount}`,
    groups: [
      'system:authenticated',
      'system:serviceaccounts',
      `system:serviceaccounts:${namespace}`,
    ],
    resourceAttributes: right,
  };
  return reviewSchema.parse(await kube.create(REVIEWS, { spec })).status.allowed;
}

/** Asks the API server whether the operator's ServiceAccount may do all that its flags make it do. */
export async function checkRights(
  context: Context,
  operator: Operator,
  workloads: readonly Workload[],
  hooks: readonly Hook[],
): Promise<Finding[]> {
  const { namespaces } = context.settings;
  const asked = namespaces === 'all' ? namespacesOf(operator) : namespaces;
  const scopes = operator.flags.has('--all-namespaces')
    ? [undefined]
    : asked.filter((name) => watches(operator, name));
  const served = workloads.filter(({ namespace }) => watches(operator, namespace));
  const needed = [
    ...scopes.flatMap((scope) => inNamespace(operator, scope)),
    ...(
      await Promise.all(served.map((workload) => overWorkload(context, operator, workload)))
    ).flat(),
    ...overCluster(operator, hooks),
  ];
  const rights = [
    ...new Map(needed.map((right) => [`${right.verb} ${describeObject(right)}`, right])).values(),
  ];
  const allowed = await pLimit(PARALLEL_REVIEWS).map(rights, (right) =>
    isAllowed(context, operator, right),
  );

  const missing = new Map<string, string[]>();
  for (const right of rights.filter((_, index) => !allowed[index])) {
    missing.set(describeObject(right), [...(missing.get(describeObject(right)) ?? []), right.verb]);
  }
  const { ok, error } = about('RBAC');
  const account = `ServiceAccount ${operator.namespace}/${operator.serviceAccount}`;
  if (missing.size === 0) {
    return [
      ok(`${account} has the ${counted(rights.length, 'right')} that ${operator.name} needs`),
    ];
  }
  return [...missing].map(([object, verbs]) =>
    error(`${account} may not ${verbs.join(', ')} ${object}`),
  );
}
