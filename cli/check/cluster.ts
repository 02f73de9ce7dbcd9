import { z } from 'zod';
import { hasStatus } from '../../kube/client.ts';
import type { Manifest } from '../../kube/manifest-files.ts';
import { readReference } from '../../kube/reference.ts';
import { BUDGETS, type Resource, WORKLOAD_RESOURCES } from '../../kube/resources.ts';
import { readTracker } from '../../kube/zone-tracker.ts';
import { counted, listOf, messageOf } from '../../rules/text.ts';
import { describeWorkload, mirrorOf, type Workload } from '../../rules/workload.ts';
import { listInScope } from '../groups.ts';
import { describeScope, reachTemporal, type Session } from '../session.ts';
import { DEFAULT_ZONE_TRACKER } from '../rollout-operator-flags.ts';
import { bundleFindings, secretFindings } from './certificate.ts';
import { warningsForOtherKinds } from './dormant-keys.ts';
import { about, type Finding } from './finding.ts';
import {
  describeOperator,
  findOperators,
  flagOf,
  isEnforcing,
  type Operator,
  watches,
} from './installation.ts';
import { Lint } from './lint.ts';
import { checkRights } from './rights.ts';
import {
  callFindings,
  configurationFindings,
  type Hook,
  hooksOver,
  listHooks,
} from './webhooks.ts';
import { checkWorkers } from './workers.ts';

const LINTED: Resource[] = [
  ...Object.values(WORKLOAD_RESOURCES),
  BUDGETS,
  { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', plural: 'poddisruptionbudgets' },
  {
    apiVersion: 'autoscaling/v2',
    kind: 'HorizontalPodAutoscaler',
    plural: 'horizontalpodautoscalers',
  },
];

const versionSchema = z.object({ gitVersion: z.string() });
const objectSchema = z.looseObject({
  metadata: z.looseObject({ name: z.string(), namespace: z.string() }),
});

/** Runs every check that it can, so that one run lists every failure. */
export class Preflight {
  private readonly findings: Finding[] = [];
  private workloads: Workload[] = [];
  private operators: Operator[] = [];
  private hooks: Hook[] = [];

  constructor(private readonly session: Session) {}

  async run(): Promise<Finding[]> {
    const { session } = this;
    const hasKubernetes = await this.check('Kubernetes', () => this.kubernetes());
    const hasTemporal = await this.check('Temporal', () => this.temporal());
    if (!hasKubernetes) return this.findings;

    await this.check('Workloads', () => this.lint());
    await this.check('Installation', () => this.installation());
    const ours = this.operators.filter(({ product }) => product === 'zonegate');
    let enforces = ours.some(isEnforcing);
    if (hasTemporal) {
      await this.check('Workers', async () => {
        const workers = await checkWorkers(session, ours);
        enforces ||= workers.areEnforcing;
        return workers.findings;
      });
    }
    await this.check('Webhooks', () => this.webhooks(ours.length > 0 && !enforces));
    for (const operator of ours) {
      await this.check('Certificate', () => secretFindings(session, operator));
      await this.check('RBAC', () => checkRights(session, operator, this.workloads, this.hooks));
    }
    await this.check('rollout-operator', () => this.predecessors(ours, enforces));
    return this.findings;
  }

  /** False where it could not be made. What the user may not read is no fault of the installation. */
  private async check(subject: string, find: () => Promise<Finding[]>): Promise<boolean> {
    const { warning, error } = about(subject);
    try {
      this.findings.push(...(await find()));
      return true;
    } catch (cause) {
      const message = messageOf(cause);
      this.findings.push(
        hasStatus(cause, 403) ? warning(`not checked: ${message}`) : error(message),
      );
      return false;
    }
  }

  private async kubernetes(): Promise<Finding[]> {
    const { kube, timeoutMs } = this.session;
    const { gitVersion } = versionSchema.parse(await kube.get('/version', { timeoutMs }));
    return [about('Kubernetes').ok(`${gitVersion}, in context ${kube.config.getCurrentContext()}`)];
  }

  private async temporal(): Promise<Finding[]> {
    await reachTemporal(this.session);
    const { address, namespace } = this.session.temporal.target;
    return [about('Temporal').ok(`${address}, namespace ${namespace}`)];
  }

  private async lint(): Promise<Finding[]> {
    const lists = LINTED.map(async (resource): Promise<Manifest[]> => {
      const { apiVersion, kind } = resource;
      const objects = await listInScope(this.session, resource);
      return objects.map((object) => ({
        source: 'Workloads',
        object: { ...objectSchema.parse(object), apiVersion, kind },
      }));
    });
    const { findings, groups } = new Lint((await Promise.all(lists)).flat(), false).run();
    this.workloads = groups.flatMap(({ zones }) => zones.map(({ workload }) => workload));
    const { ok, warning, error } = about('Workloads');
    for (const workload of this.workloads) {
      const mirror = mirrorOf(workload);
      const read =
        mirror && (await readReference(this.session, workload.namespace, mirror.reference));
      if (!mirror || !read || read.ok) continue;
      const { kind, name } = mirror.reference;
      findings.push(
        error(`${describeWorkload(workload)} cannot mirror ${kind} ${name}: ${read.error}`),
      );
    }
    const found = `${counted(this.workloads.length, 'zone')} in ${counted(groups.length, 'group')}`;
    return [
      groups.length > 0
        ? ok(found)
        : warning(`there are no groups in ${describeScope(this.session)}`),
      ...findings,
    ];
  }

  private async installation(): Promise<Finding[]> {
    this.operators = await findOperators(this.session);
    const { ok, warning } = about('Installation');
    const ours = this.operators.filter(({ product }) => product === 'zonegate');
    if (ours.length === 0) {
      return [
        warning(
          `no Deployment of Zonegate watches ${describeScope(this.session)}, so its RBAC is not checked`,
        ),
      ];
    }
    return ours.map((one) =>
      ok(`${describeOperator(one)} ${isEnforcing(one) ? 'enforces' : 'only observes'}`),
    );
  }

  private async webhooks(isObserved: boolean): Promise<Finding[]> {
    const { session } = this;
    const all = await listHooks(session);
    const { namespaces } = session.settings;
    const findings: Finding[] = [];
    for (const namespace of new Set(
      namespaces === 'all' ? this.workloads.map((one) => one.namespace) : namespaces,
    )) {
      const hooks = await hooksOver(session, all, namespace);
      const workloads = this.workloads.filter((workload) => workload.namespace === namespace);
      findings.push(...configurationFindings(namespace, hooks, workloads, isObserved));
      findings.push(...(await callFindings(session, namespace, hooks, workloads)));
      this.hooks = [...new Set([...this.hooks, ...hooks])];
    }
    return [...findings, ...bundleFindings(this.hooks)];
  }

  private async predecessors(ours: readonly Operator[], enforces: boolean): Promise<Finding[]> {
    const { ok, warning, error } = about('rollout-operator');
    const findings = this.operators
      .filter(({ product }) => product === 'rollout-operator')
      .map((theirs) => {
        if (!enforces) return ok(`${describeOperator(theirs)} enforces, and Zonegate does not`);
        const risk = 'each would delete pods and scale followers unseen by the other';
        return warning(
          `${describeOperator(theirs)} and Zonegate both enforce: ${risk}. Scale it to 0, or use --observe-only`,
        );
      });
    if (findings.length > 0) findings.push(...warningsForOtherKinds(this.workloads).map(warning));
    const named = this.operators.flatMap((operator) => flagOf(operator, '--zone-tracker') ?? []);
    for (const namespace of new Set(this.workloads.map((workload) => workload.namespace))) {
      for (const tracker of new Set([...named, DEFAULT_ZONE_TRACKER])) {
        const tracked = await readTracker(this.session.kube, namespace, tracker);
        const stamps = tracked.ok ? [...tracked.value.values()] : [];
        findings.push(...stamps.flatMap((stamp) => (stamp.ok ? [] : [error(stamp.error)])));
        const unaware = ours.filter(
          (one) => watches(one, namespace) && flagOf(one, '--zone-tracker') !== tracker,
        );
        if (stamps.length === 0 || unaware.length === 0) continue;
        const who = listOf(unaware.map(describeOperator));
        findings.push(
          warning(
            `the cooldowns in ConfigMap ${namespace}/${tracker} are unknown to ${who}; set --zone-tracker`,
          ),
        );
      }
    }
    return findings;
  }
}
