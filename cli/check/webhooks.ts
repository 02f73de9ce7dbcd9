import { z } from 'zod';
import { ApiError } from '../../kube/client.ts';
import type { Context } from '../../context/context.ts';
import { metadataOf, metadataSchema } from '../../kube/metadata.ts';
import {
  NAMESPACES,
  pathOf,
  PODS,
  type Resource,
  WEBHOOK_CONFIGURATIONS,
} from '../../kube/resources.ts';
import { workloadPath } from '../../kube/workload.ts';
import { INJECT_CA_LABEL } from '../../rules/keys.ts';
import { listOf } from '../../rules/text.ts';
import { isGuardedByKeys, type Workload } from '../../rules/workload.ts';
import { about, type Finding } from './finding.ts';
import { matches, selectorSchema } from './selector.ts';

/** By path: what goes unchecked without it. */
const PURPOSES = {
  'prepare-downscale': 'pods leave unprepared and cooldowns hold nobody',
  'no-downscale': 'grafana.com/no-downscale rests on the prepare-downscale webhook alone',
  'pod-eviction': 'zone-aware budgets hold no eviction',
  'zpdb-validation': 'an invalid budget is stored',
};

const webhookSchema = z.object({
  name: z.string(),
  failurePolicy: z.string().default('Fail'),
  namespaceSelector: selectorSchema.default({}),
  objectSelector: selectorSchema.default({}),
  rules: z.array(z.object({ resources: z.array(z.string()).default([]) })).default([]),
  clientConfig: z.object({
    url: z.string().optional(),
    caBundle: z.string().default(''),
    service: z
      .object({ namespace: z.string(), name: z.string(), path: z.string().default('') })
      .optional(),
  }),
});
const configurationSchema = z.object({
  metadata: metadataSchema,
  webhooks: z.array(webhookSchema).default([]),
});

/** A webhook at one of the four admission paths, whoever serves it. */
export interface Hook extends z.infer<typeof webhookSchema> {
  kind: Resource;
  configuration: string;
  path: string;
  /** A Service, or the host of a URL. */
  backend: string;
  /** The Secret whose CA Zonegate puts into it. */
  injectsFrom?: string;
}

const { ok, warning, error } = about('Webhooks');

export async function listHooks({ kube }: Context): Promise<Hook[]> {
  const lists = WEBHOOK_CONFIGURATIONS.map(async (kind) => {
    const configurations = (await kube.list(pathOf(kind))).map((object) =>
      configurationSchema.parse(object),
    );
    return configurations.flatMap(({ metadata, webhooks }) =>
      webhooks.map((webhook): Hook => {
        const { service, url = '' } = webhook.clientConfig;
        const [backend = '', path = ''] = (
          service ? `Service ${service.namespace}/${service.name}${service.path}` : url
        ).split('/admission/');
        const injectsFrom = metadata.labels[INJECT_CA_LABEL];
        return { ...webhook, kind, configuration: metadata.name, path, backend, injectsFrom };
      }),
    );
  });
  return (await Promise.all(lists)).flat().filter(({ path }) => Object.hasOwn(PURPOSES, path));
}

export async function hooksOver(
  { kube }: Context,
  hooks: readonly Hook[],
  namespace: string,
): Promise<Hook[]> {
  const object = await kube.find(pathOf(NAMESPACES, undefined, namespace));
  if (object === undefined) throw new Error(`there is no namespace ${namespace}`);
  const { labels } = metadataOf(object);
  return hooks.filter(({ namespaceSelector }) => matches(namespaceSelector, labels));
}

function isObservers({ name }: Hook): boolean {
  return name.startsWith('observe-');
}

function ruleFindings(hooks: readonly Hook[], guarded: readonly Workload[]): Finding[] {
  const gates = hooks.filter(({ path }) => path === 'prepare-downscale');
  const sent = gates.flatMap(({ rules }) => rules.flatMap(({ resources }) => resources));
  const wanted = guarded.flatMap(({ kind }) => [
    `${kind.toLowerCase()}s`,
    `${kind.toLowerCase()}s/scale`,
  ]);
  const unsent = [...new Set(wanted)].filter(
    (resource) => !sent.includes(resource) && !sent.includes('*/*'),
  );
  const selective = hooks.filter(
    ({ path, objectSelector }) => path !== 'zpdb-validation' && !matches(objectSelector, {}),
  );
  return [
    ...(gates.length > 0 && unsent.length > 0
      ? [
          error(
            `no rule sends ${listOf(unsent)} to prepare-downscale, so such a shrink is not gated`,
          ),
        ]
      : []),
    ...selective.map(({ name }) =>
      error(`${name} has an objectSelector, which no Scale or Eviction can match`),
    ),
  ];
}

export function configurationFindings(
  namespace: string,
  hooks: readonly Hook[],
  workloads: readonly Workload[],
  isObserved: boolean,
): Finding[] {
  const absent = Object.entries(PURPOSES).filter(
    ([path]) => !hooks.some((hook) => hook.path === path),
  );
  // Validation may well fail open: an invalid budget that is stored holds evictions and says why.
  const enforcing = hooks.filter((hook) => !isObservers(hook) && hook.path !== 'zpdb-validation');
  const failOpen = enforcing
    .filter(({ failurePolicy }) => failurePolicy === 'Ignore')
    .map(({ name }) => name);
  const backends = [
    ...new Set(
      enforcing.filter(({ name }) => !failOpen.includes(name)).map(({ backend }) => backend),
    ),
  ];
  const findings = [
    ...absent.map(([path, risk]) =>
      (path === 'prepare-downscale' ? error : warning)(
        `no ${path} webhook covers ${namespace}, so ${risk}`,
      ),
    ),
    ...ruleFindings(hooks, workloads.filter(isGuardedByKeys)),
  ];
  if (failOpen.length > 0 && !isObserved) {
    findings.push(
      warning(
        `${listOf(failOpen)} in ${namespace}: with failurePolicy Ignore, an outage lets everything through`,
      ),
    );
  }
  if (backends.length > 1) {
    findings.push(
      warning(`${listOf(backends)} both enforce in ${namespace}; remove the configurations of one`),
    );
  }
  return findings.length > 0 ? findings : [ok(`all four cover ${namespace}`)];
}

/** Dry runs, so that the API server itself shows whether it can reach and trust the webhooks. */
export async function callFindings(
  { kube }: Context,
  namespace: string,
  hooks: readonly Hook[],
  workloads: readonly Workload[],
): Promise<Finding[]> {
  // The API server hides a failure to call any other.
  const isShown = (path: string): boolean =>
    hooks.some((hook) => hook.path === path && hook.failurePolicy === 'Fail');
  const options = { query: { dryRun: 'All' } };
  const calls: Promise<unknown>[] = [];
  if (isShown('pod-eviction')) {
    const name = 'zonegate-check-of-no-pod';
    const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } };
    calls.push(kube.create(pathOf(PODS, namespace, name, 'eviction'), eviction, options));
  }
  const workload = workloads.find(({ range }) => range.count > 0);
  if (workload && isShown('prepare-downscale')) {
    calls.push(
      kube.patch(
        workloadPath(workload, 'scale'),
        { spec: { replicas: workload.range.count - 1 } },
        options,
      ),
    );
  }
  const failures = (await Promise.allSettled(calls)).flatMap((result) => {
    const reason: unknown = result.status === 'rejected' ? result.reason : undefined;
    if (reason === undefined) return [];
    if (!(reason instanceof ApiError)) return [error(`a dry run in ${namespace} got no answer`)];
    if (reason.status === 404 || reason.message.includes('denied the request')) return [];
    return [
      (reason.status === 403 ? warning : error)(
        `a dry run in ${namespace} failed: ${reason.message}`,
      ),
    ];
  });
  return failures.length > 0 || calls.length === 0
    ? failures
    : [ok(`they answer dry runs in ${namespace}`)];
}
