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
  ZONE_GROUPS,
} from '../../kube/resources.ts';
import { workloadPath } from '../../kube/workload.ts';
import { INJECT_CA_LABEL } from '../../rules/keys.ts';
import { listOf } from '../../rules/text.ts';
import { isGuardedByKeys, type Workload } from '../../rules/workload.ts';
import type { Report } from './report.ts';
import { matches, selectorSchema } from './selector.ts';

export const AUDIT_PATH = 'zonegroup-audit';

/** What happens if the webhook at each path is missing. */
const RISKS = {
  'prepare-downscale': 'pods leave unprepared and cooldowns hold nobody',
  'no-downscale': 'grafana.com/no-downscale rests on the prepare-downscale webhook alone',
  'pod-eviction': 'zone-aware budgets hold no eviction',
  'zpdb-validation': 'an invalid budget is stored',
  [AUDIT_PATH]: 'zonegate history does not show who changed a ZoneGroup',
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

/** A webhook at one of Zonegate's admission paths, whoever serves it. */
export interface Hook extends z.infer<typeof webhookSchema> {
  kind: Resource;
  configuration: string;
  path: string;
  /** A Service, or the host of a URL. */
  backend: string;
  /** The Secret whose CA Zonegate puts into it. */
  injectsFrom?: string;
}

/** The webhooks and the workloads of one namespace. */
interface Scope {
  namespace: string;
  hooks: Hook[];
  workloads: Workload[];
}

/** The chart names its webhooks so under `observeOnly`. */
export function isObserving({ name }: Hook): boolean {
  return name.startsWith('observe-');
}

export async function listHooks({ kube }: Context): Promise<Hook[]> {
  const lists = WEBHOOK_CONFIGURATIONS.map(async (kind) => {
    const configurations = z.array(configurationSchema).parse(await kube.list(pathOf(kind)));
    return configurations.flatMap(({ metadata, webhooks }) =>
      webhooks.map((webhook): Hook => {
        const { service, url = '' } = webhook.clientConfig;
        const address = service
          ? `Service ${service.namespace}/${service.name}${service.path}`
          : url;
        const [backend = '', path = ''] = address.split('/admission/');
        const injectsFrom = metadata.labels[INJECT_CA_LABEL];
        return { ...webhook, kind, configuration: metadata.name, path, backend, injectsFrom };
      }),
    );
  });
  return (await Promise.all(lists)).flat().filter(({ path }) => Object.hasOwn(RISKS, path));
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

/** The resources, each with its `/scale`, that the rules of the webhooks at a path leave out. */
function unsentTo(path: string, hooks: readonly Hook[], plurals: string[]): string[] {
  const atPath = hooks.filter((hook) => hook.path === path);
  const sent = atPath.flatMap(({ rules }) => rules.flatMap(({ resources }) => resources));
  if (atPath.length === 0 || sent.includes('*/*')) return [];
  const wanted = new Set(plurals.flatMap((plural) => [plural, `${plural}/scale`]));
  return [...wanted].filter((resource) => !sent.includes(resource));
}

function checkRules(report: Report, { hooks, workloads }: Scope): void {
  const plurals = workloads.filter(isGuardedByKeys).map(({ kind }) => `${kind.toLowerCase()}s`);
  const unsent = unsentTo('prepare-downscale', hooks, plurals);
  if (unsent.length > 0) {
    const fault = `no rule sends ${listOf(unsent)} to prepare-downscale`;
    report.add('error', `${fault}, so such a shrink is not gated`);
  }
  for (const { name, path, objectSelector } of hooks) {
    if (path === 'zpdb-validation' || matches(objectSelector, {})) continue;
    report.add('error', `${name} has an objectSelector, which no Scale or Eviction can match`);
  }
}

/** The audit webhook only records, so it must fail open. */
function checkAudit(report: Report, { namespace, hooks }: Scope): void {
  const unsent = unsentTo(AUDIT_PATH, hooks, [ZONE_GROUPS.plural]);
  if (unsent.length > 0) {
    const fault = `no rule sends ${listOf(unsent)} to ${AUDIT_PATH}`;
    report.add('warning', `${fault}, so such a change is not recorded`);
  }
  for (const { name, path, failurePolicy } of hooks) {
    if (path !== AUDIT_PATH || failurePolicy !== 'Fail') continue;
    const risk =
      'with failurePolicy Fail, an outage blocks every change to a ZoneGroup, even a pause';
    report.add('warning', `${name} in ${namespace}: ${risk}`);
  }
}

export function checkConfigurations(report: Report, scope: Scope, onlyObserves: boolean): void {
  const { namespace, hooks, workloads } = scope;
  const earlier = report.findings.length;
  const covered = new Set(hooks.map(({ path }) => path));
  // The chart leaves the audit webhook out of an installation that only observes.
  const needsAudit = !onlyObserves && workloads.some(({ settings }) => settings.zoneGroup);
  for (const [path, risk] of Object.entries(RISKS)) {
    if (covered.has(path) || (path === AUDIT_PATH && !needsAudit)) continue;
    const level = path === 'prepare-downscale' ? 'error' : 'warning';
    report.add(level, `no ${path} webhook covers ${namespace}, so ${risk}`);
  }
  checkRules(report, scope);
  checkAudit(report, scope);

  // Validation may fail open, because an invalid budget that is stored blocks evictions.
  const enforcing = hooks.filter(
    (hook) => !isObserving(hook) && hook.path !== 'zpdb-validation' && hook.path !== AUDIT_PATH,
  );
  const failOpen = enforcing.flatMap((hook) => (hook.failurePolicy === 'Ignore' ? hook.name : []));
  if (failOpen.length > 0 && !onlyObserves) {
    const risk = 'with failurePolicy Ignore, an outage lets everything through';
    report.add('warning', `${listOf(failOpen)} in ${namespace}: ${risk}`);
  }
  const failClosed = enforcing.filter(({ name }) => !failOpen.includes(name));
  const backends = [...new Set(failClosed.map(({ backend }) => backend))];
  if (backends.length > 1) {
    const remedy = 'remove the configurations of one';
    report.add('warning', `${listOf(backends)} both enforce in ${namespace}; ${remedy}`);
  }
  const all = covered.has(AUDIT_PATH) ? 'all five' : 'all four';
  if (report.findings.length === earlier) report.add('ok', `${all} cover ${namespace}`);
}

/** Sends dry runs, which show whether the API server reaches and trusts the webhooks. */
export async function checkDryRuns(report: Report, scope: Scope, { kube }: Context): Promise<void> {
  const { namespace, hooks, workloads } = scope;
  // The API server reports a failed call only for a webhook that fails closed.
  const failsClosed = (path: string): boolean =>
    hooks.some((hook) => hook.path === path && hook.failurePolicy === 'Fail');
  const options = { query: { dryRun: 'All' } };
  const calls: Promise<unknown>[] = [];
  if (failsClosed('pod-eviction')) {
    const name = 'zonegate-check-of-no-pod';
    const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } };
    calls.push(kube.create(pathOf(PODS, namespace, name, 'eviction'), eviction, options));
  }
  const workload = workloads.find(({ range }) => range.count > 0);
  if (workload && failsClosed('prepare-downscale')) {
    const shrink = { spec: { replicas: workload.range.count - 1 } };
    calls.push(kube.patch(workloadPath(workload, 'scale'), shrink, options));
  }
  const earlier = report.findings.length;
  for (const result of await Promise.allSettled(calls)) {
    if (result.status === 'fulfilled') continue;
    const error: unknown = result.reason;
    if (!(error instanceof ApiError)) {
      report.add('error', `a dry run in ${namespace} got no answer`);
    } else if (error.status !== 404 && !error.message.includes('denied the request')) {
      const level = error.status === 403 ? 'warning' : 'error';
      report.add(level, `a dry run in ${namespace} failed: ${error.message}`);
    }
  }
  const haveAnswered = calls.length > 0 && report.findings.length === earlier;
  if (haveAnswered) report.add('ok', `they answer dry runs in ${namespace}`);
}
