import { z } from 'zod';
import { hasStatus } from '../../kube/client.ts';
import type { Manifest } from '../../kube/manifest-files.ts';
import { noneIfOutOfReach } from '../../kube/objects.ts';
import { readReference } from '../../kube/reference.ts';
import { BUDGETS, type Resource, WORKLOAD_RESOURCES, ZONE_GROUPS } from '../../kube/resources.ts';
import { messageOf } from '../../rules/text.ts';
import { describeWorkload, mirrorOf, type Workload } from '../../rules/workload.ts';
import { reachTemporal } from '../../temporal/reach.ts';
import { readVersionFault } from '../../temporal/version.ts';
import { describeScope, listInScope } from '../groups.ts';
import type { Session } from '../session.ts';
import { checkCaBundles, checkSecret } from './certificate.ts';
import { describeOperator, findOperators, isEnforcing, type Operator } from './installation.ts';
import { lint } from './lint.ts';
import { type Finding, Report } from './report.ts';
import { checkRights } from './rights.ts';
import { checkRolloutOperator, checkZoneTrackers } from './rollout-operator.ts';
import { checkSearchAttributes } from './search-attributes.ts';
import { checkConfigurations, checkDryRuns, type Hook, hooksOver, listHooks } from './webhooks.ts';
import { checkWorkers } from './workers.ts';

const LINTED: Resource[] = [
  ...Object.values(WORKLOAD_RESOURCES),
  BUDGETS,
  ZONE_GROUPS,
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

async function listManifests(session: Session, resource: Resource): Promise<Manifest[]> {
  const { apiVersion, kind } = resource;
  const listing = listInScope(session, resource);
  // A role that predates ZoneGroups still gets the other checks.
  const objects = await (resource === ZONE_GROUPS ? listing.catch(noneIfOutOfReach) : listing);
  return objects.map((object) => ({
    source: 'Workloads',
    object: { ...objectSchema.parse(object), apiVersion, kind },
  }));
}

/** Runs every check that it can, so that one run lists every failure. */
export class ClusterCheck {
  private readonly findings: Finding[] = [];
  // Later checks use what earlier ones have found.
  private workloads: Workload[] = [];
  private operators: Operator[] = [];
  private hooks: Hook[] = [];

  constructor(private readonly session: Session) {}

  async run(): Promise<Finding[]> {
    const { session } = this;
    const hasKubernetes = await this.check('Kubernetes', (report) => this.kubernetes(report));
    const hasTemporal = await this.check('Temporal', (report) => this.temporal(report));
    if (!hasKubernetes) return this.findings;

    await this.check('Workloads', (report) => this.lintWorkloads(report));
    await this.check('Installation', (report) => this.installation(report));
    const { workloads, operators } = this;
    const ours = operators.filter(({ product }) => product === 'zonegate');
    let enforces = ours.some(isEnforcing);
    if (hasTemporal) {
      await this.check('Workers', async (report) => {
        if (await checkWorkers(report, session, ours)) enforces = true;
      });
    }
    await this.check('Webhooks', (report) => this.webhooks(report, ours.length > 0 && !enforces));
    for (const one of ours) {
      await this.check('Certificate', (report) => checkSecret(report, session, one));
      await this.check('RBAC', (report) =>
        checkRights(report, session, one, workloads, this.hooks),
      );
    }
    await this.check('rollout-operator', async (report) => {
      checkRolloutOperator(report, operators, workloads, enforces);
      await checkZoneTrackers(report, session.kube, operators, workloads);
    });
    return this.findings;
  }

  /** Returns false if the check could not be made. */
  private async check(subject: string, run: (report: Report) => Promise<void>): Promise<boolean> {
    const report = new Report(subject);
    try {
      await run(report);
      this.findings.push(...report.findings);
      return true;
    } catch (cause) {
      this.findings.push(...report.findings.filter(({ level }) => level !== 'ok'));
      // What the user may not read is no fault of the installation.
      const failure = new Report(subject, this.findings);
      if (hasStatus(cause, 403)) failure.add('warning', `not checked: ${messageOf(cause)}`);
      else failure.add('error', messageOf(cause));
      return false;
    }
  }

  private async kubernetes(report: Report): Promise<void> {
    const { kube, timeoutMs } = this.session;
    const { gitVersion } = versionSchema.parse(await kube.get('/version', { timeoutMs }));
    report.add('ok', `${gitVersion}, in context ${kube.config.getCurrentContext()}`);
  }

  private async temporal(report: Report): Promise<void> {
    await reachTemporal(this.session);
    const { address, namespace } = this.session.temporal.target;
    const fault = await readVersionFault(this.session);
    if (fault === undefined) report.add('ok', `${address}, namespace ${namespace}`);
    else report.add('error', fault);
    await checkSearchAttributes(report, this.session);
    const { codec } = this.session.temporal;
    if (!codec) return;
    await codec.probe();
    report.add('ok', 'the codec server encodes and decodes');
  }

  private async lintWorkloads(report: Report): Promise<void> {
    const { session } = this;
    const lists = await Promise.all(LINTED.map((resource) => listManifests(session, resource)));
    const { findings, workloads, summary } = lint(lists.flat(), 'cluster');
    this.workloads = workloads;
    if (workloads.length > 0) report.add('ok', summary);
    else report.add('warning', `there are no groups in ${describeScope(session)}`);
    report.findings.push(...findings);
    for (const workload of workloads) {
      const reference = mirrorOf(workload)?.reference;
      if (!reference) continue;
      const read = await readReference(session, workload.namespace, reference);
      const fault = `${describeWorkload(workload)} cannot mirror ${reference.kind} ${reference.name}`;
      if (!read.ok) report.add('error', `${fault}: ${read.error}`);
    }
  }

  private async installation(report: Report): Promise<void> {
    this.operators = await findOperators(this.session);
    const ours = this.operators.filter(({ product }) => product === 'zonegate');
    for (const one of ours) {
      const mode = isEnforcing(one) ? 'enforces' : 'only observes';
      report.add('ok', `${describeOperator(one)} ${mode}`);
    }
    const absence = `no Deployment of Zonegate watches ${describeScope(this.session)}`;
    if (ours.length === 0) report.add('warning', `${absence}, so its RBAC is not checked`);
  }

  private async webhooks(report: Report, onlyObserves: boolean): Promise<void> {
    const { session } = this;
    const all = await listHooks(session);
    const { namespaces } = session.settings;
    const used = namespaces === 'all' ? this.workloads.map((one) => one.namespace) : namespaces;
    for (const namespace of new Set(used)) {
      const hooks = await hooksOver(session, all, namespace);
      const workloads = this.workloads.filter((workload) => workload.namespace === namespace);
      checkConfigurations(report, { namespace, hooks, workloads }, onlyObserves);
      await checkDryRuns(report, { namespace, hooks, workloads }, session);
      this.hooks = [...new Set([...this.hooks, ...hooks])];
    }
    checkCaBundles(report.about('Certificate'), this.hooks);
  }
}
