import { z } from 'zod';
import type { Context } from '../../context/context.ts';
import { metadataSchema } from '../../kube/metadata.ts';
import { DEPLOYMENTS, pathOf } from '../../kube/resources.ts';
import { ignoring } from '../../kube/client.ts';
import { listInScope } from '../groups.ts';
import { DEFAULT_TLS_SECRET, translateRolloutOperatorFlags } from '../rollout-operator-flags.ts';

/** A Deployment of Zonegate or of rollout-operator, as its command line describes it. */
export interface Operator {
  product: 'zonegate' | 'rollout-operator';
  namespace: string;
  name: string;
  serviceAccount: string;
  replicas: number;
  roles: ('worker' | 'webhook')[];
  /** The values of each flag. A switch has one, the empty string. */
  flags: ReadonlyMap<string, string[]>;
}

const containerSchema = z.object({
  image: z.string().default(''),
  command: z.array(z.string()).default([]),
  args: z.array(z.string()).default([]),
});
const deploymentSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({
    replicas: z.number().default(1),
    template: z.object({
      spec: z.object({
        serviceAccountName: z.string().default('default'),
        containers: z.array(containerSchema),
      }),
    }),
  }),
});

const ROLES: Record<string, Operator['roles']> = {
  worker: ['worker'],
  webhook: ['webhook'],
  run: ['worker', 'webhook'],
};
const LONG_NAMES: Record<string, string> = { '-n': '--namespace', '-A': '--all-namespaces' };

function flagsIn(args: readonly string[]): Map<string, string[]> {
  const flags = new Map<string, string[]>();
  for (const [index, arg] of args.entries()) {
    const [, flag, attached] = /^(-[^=]+)(?:=(.*))?$/s.exec(arg) ?? [];
    if (flag === undefined) continue;
    const next = args[index + 1] ?? '';
    const name = LONG_NAMES[flag] ?? flag;
    flags.set(name, [...(flags.get(name) ?? []), attached ?? (next.startsWith('-') ? '' : next)]);
  }
  return flags;
}

function ourSpelling(args: readonly string[]): readonly string[] {
  try {
    return translateRolloutOperatorFlags(args).args;
  } catch {
    // A later rollout-operator may have flags that we do not know.
    return ['run', ...args.map((arg) => arg.replace(/^--?kubernetes\.namespace/, '--namespace'))];
  }
}

function operatorsIn(object: unknown): Operator[] {
  const { metadata, spec } = deploymentSchema.parse(object);
  const { containers, serviceAccountName: serviceAccount } = spec.template.spec;
  return containers.flatMap(({ image, command, args }) => {
    const repository = image.replace(/^.*\/|[:@][^/]*$/g, '');
    const isOurs =
      repository.includes('zonegate') || metadata.labels['app.kubernetes.io/name'] === 'zonegate';
    if (!isOurs && !repository.includes('rollout-operator')) return [];
    const typed = [...command, ...args];
    const start = typed.findIndex((arg) => Object.hasOwn(ROLES, arg) || /^--?[a-z-]+\./.test(arg));
    if (start < 0) return [];
    const line = ourSpelling(typed.slice(start));
    const flags = flagsIn(line);
    const roles = (ROLES[line[0] ?? ''] ?? []).filter(
      (role) => role === 'worker' || !flags.has('--no-webhooks'),
    );
    const { namespace, name } = metadata;
    const product = isOurs ? 'zonegate' : 'rollout-operator';
    return [{ product, namespace, name, serviceAccount, replicas: spec.replicas, roles, flags }];
  });
}

/** Returns the namespaces that its flags name, or else its own. */
export function namespacesOf({ flags, namespace: own }: Operator): string[] {
  const named = flags.get('--namespace')?.flatMap((list) => list.split(',')) ?? [own];
  // `$(POD_NAMESPACE)` is filled in by the kubelet.
  return named.map((name) => (name.startsWith('$(') ? own : name));
}

export function watches(operator: Operator, namespace: string): boolean {
  return operator.flags.has('--all-namespaces') || namespacesOf(operator).includes(namespace);
}

/** An installation may well live outside the namespaces that it watches. */
export async function findOperators(context: Context): Promise<Operator[]> {
  const everywhere = await context.kube.list(pathOf(DEPLOYMENTS)).catch(ignoring(403));
  const objects = everywhere ?? (await listInScope(context, DEPLOYMENTS));
  const { namespaces } = context.settings;
  return objects
    .flatMap(operatorsIn)
    .filter(({ replicas }) => replicas > 0)
    .filter((one) => namespaces === 'all' || namespaces.some((name) => watches(one, name)));
}

export function isEnforcing({ flags }: Operator): boolean {
  return !flags.has('--observe-only');
}

export function describeOperator({ namespace, name }: Operator): string {
  return `Deployment ${namespace}/${name}`;
}

export function flagOf({ flags }: Operator, name: string): string | undefined {
  return flags.get(name)?.at(-1);
}

/** Returns undefined if it serves no webhook, or has its certificate from files. */
export function certificateSecretOf(
  operator: Operator,
): Pick<Operator, 'namespace' | 'name'> | undefined {
  const { roles, flags, namespace: own } = operator;
  if (!roles.includes('webhook') || flags.has('--tls-cert-file')) return undefined;
  const [first = own, ...more] = namespacesOf(operator);
  const namespace = flagOf(operator, '--tls-secret-namespace') ?? (more.length > 0 ? own : first);
  const name = flagOf(operator, '--tls-secret') ?? DEFAULT_TLS_SECRET;
  return { namespace: namespace.startsWith('$(') ? own : namespace, name };
}
