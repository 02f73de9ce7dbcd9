import { z } from 'zod';
import { parseBudget } from '../../kube/budget.ts';
import { containersSchema } from '../../kube/containers.ts';
import { byZoneName } from '../../kube/group-reader.ts';
import type { Manifest } from '../../kube/manifest-files.ts';
import { BUDGETS, WORKLOAD_RESOURCES, ZONE_GROUPS } from '../../kube/resources.ts';
import { isWorkloadKind, parseWorkload, withZoneGroup } from '../../kube/workload.ts';
import { parseZoneGroup, type ZoneGroup } from '../../kube/zone-group.ts';
import { groupWorkflowId } from '../../rules/ids.ts';
import { KEYS } from '../../rules/keys.ts';
import { DEFAULT_LIMITS, emptyLedger } from '../../rules/ledger.ts';
import { valid } from '../../rules/parsed.ts';
import { problemsOf } from '../../rules/problems.ts';
import { type Budget, budgetsOfGroup, groupOf, type Snapshot } from '../../rules/snapshot.ts';
import { counted, messageOf, quoted } from '../../rules/text.ts';
import { describeWorkload, faultsOf, type Workload, zoneName } from '../../rules/workload.ts';
import {
  checkAutoscaler,
  checkNativeBudget,
  checkPorts,
  checkReplicas,
  type LintedWorkload,
} from './conflicts.ts';
import { type Finding, Report } from './report.ts';
import { checkUngrouped } from './rollout-operator.ts';
import { spellingFaults } from './spelling.ts';
import { checkGuarded, checkZoneGroup } from './zone-groups.ts';

const valuesSchema = z.record(z.string(), z.unknown()).nullish().catch(undefined);
const keysSchema = z.object({ labels: valuesSchema, annotations: valuesSchema }).catch({});
const writtenSchema = z.object({
  metadata: keysSchema,
  spec: z
    .object({
      replicas: z.unknown().optional(),
      template: z.object({ metadata: keysSchema }).catch({ metadata: {} }),
    })
    .catch({ template: { metadata: {} } }),
});
const layersSchema = z.looseObject({
  metadata: z.looseObject({}),
  spec: z.looseObject({ template: z.looseObject({}).default({}) }),
});

const podSchema = z.object({ spec: z.object({ containers: containersSchema }).prefault({}) });

type Origin = 'files' | 'cluster';
type WrittenKeys = z.infer<typeof keysSchema>;

function entriesOf({ labels, annotations }: WrittenKeys): [string, unknown][] {
  return [labels, annotations].flatMap((place) => Object.entries(place ?? {}));
}

/** kubectl drops nulls, such as the empty `creationTimestamp` and `annotations` of generators. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value).filter(([, inner]) => inner !== null);
  return Object.fromEntries(entries.map(([key, inner]) => [key, withoutNulls(inner)]));
}

/** Services and budgets often carry the group's label too, but have no pod template. */
function isMeantAsWorkload(object: unknown): boolean {
  const { metadata, spec } = writtenSchema.parse(object);
  const guards: string[] = [KEYS.group, KEYS.noDownscale, KEYS.leader, ...KEYS.prepare];
  const hasGuard = entriesOf(metadata).some(([key]) => guards.includes(key));
  return hasGuard && entriesOf(spec.template.metadata).length > 0;
}

function faultIn(error: unknown): string {
  const [issue] = error instanceof z.ZodError ? error.issues : [];
  return issue ? `${issue.path.join('.')}: ${issue.message}` : messageOf(error);
}

function quoteValues({ labels, annotations }: WrittenKeys): void {
  for (const place of [labels ?? {}, annotations ?? {}]) {
    for (const [key, value] of Object.entries(place)) {
      if (typeof value !== 'string') place[key] = JSON.stringify(value);
    }
  }
}

function withKeys(object: unknown, own: WrittenKeys, onTemplate: WrittenKeys): object {
  const { metadata, spec, ...rest } = layersSchema.parse(object);
  const template = { ...spec.template, metadata: onTemplate };
  return { ...rest, metadata: { ...metadata, ...own }, spec: { ...spec, template } };
}

function readWorkload(
  report: Report,
  name: Pick<Workload, 'kind' | 'namespace' | 'name'>,
  object: unknown,
  origin: Origin,
): Omit<LintedWorkload, 'source'> | undefined {
  const has = `${describeWorkload(name)} has`;
  const { metadata, spec } = writtenSchema.parse(object);
  const template = spec.template.metadata;
  for (const [key, value] of [metadata, template].flatMap(entriesOf)) {
    const fault = `${key}: ${JSON.stringify(value)}, which Kubernetes takes only in quotes`;
    if (typeof value !== 'string') report.add('error', `${has} ${fault}`);
  }
  // Go on as if the values had quotes, so that the group is still checked as a whole.
  for (const keys of [metadata, template]) quoteValues(keys);
  const workload = parseWorkload(name.kind, withKeys(object, metadata, template));
  if (!workload) return undefined;

  const namesIn = (keys: WrittenKeys): string[] => entriesOf(keys).map(([key]) => key);
  for (const fault of spellingFaults(namesIn(metadata), namesIn(template))) {
    report.add('error', `${has} ${fault}`);
  }
  const { containers } = podSchema.parse(layersSchema.parse(object).spec.template).spec;
  return {
    workload,
    podLabels: z.record(z.string(), z.string()).parse(template.labels ?? {}),
    containerPorts: containers.flatMap(({ ports }) => ports ?? []).map((one) => one.containerPort),
    // An object from a cluster always has `replicas`.
    setsReplicas: origin === 'files' && spec.replicas !== undefined,
  };
}

interface Objects {
  linted: LintedWorkload[];
  budgets: Budget[];
  zoneGroups: (ZoneGroup & { source: string })[];
}

function readObjects(all: Report, manifests: Manifest[], origin: Origin): Objects {
  // Of two objects with the same name, an apply leaves the later one.
  const linted = new Map<string, LintedWorkload>();
  const zoneGroups = new Map<string, Objects['zoneGroups'][number]>();
  const budgets: Budget[] = [];
  for (const { source, object: written } of manifests) {
    const report = all.about(source);
    const { apiVersion, kind } = written;
    const [namespace, name] = [written.metadata.namespace ?? '', written.metadata.name];
    const label = `${kind} ${namespace}/${name}`;
    const object = withoutNulls(written);
    try {
      if (kind === BUDGETS.kind) {
        const budget = parseBudget(object);
        budgets.push(budget);
        if (!budget.rule.ok) report.add('error', budget.rule.error);
      } else if (kind === ZONE_GROUPS.kind) {
        zoneGroups.set(label, { ...parseZoneGroup(object), source });
        const fault = `has the apiVersion ${quoted(apiVersion)}, not ${ZONE_GROUPS.apiVersion}`;
        if (apiVersion !== ZONE_GROUPS.apiVersion) report.add('error', `${label} ${fault}`);
      } else if (isWorkloadKind(kind) && apiVersion === WORKLOAD_RESOURCES[kind].apiVersion) {
        const entry = readWorkload(report, { kind, namespace, name }, object, origin);
        if (entry) linted.set(label, { ...entry, source });
      } else if (isMeantAsWorkload(object)) {
        const kinds = 'only a StatefulSet, Deployment or ReplicaSet of apps/v1 can use';
        report.add('error', `${label} of ${quoted(apiVersion)} has keys that ${kinds}`);
      }
    } catch (cause) {
      report.add('error', `${label} cannot be read: ${faultIn(cause)}`);
    }
  }
  const named = [...zoneGroups.values()];
  for (const one of linted.values()) one.workload = withZoneGroup(one.workload, valid(named));
  return { linted: [...linted.values()], budgets, zoneGroups: named };
}

function checkSettings(report: Report, workload: Workload): void {
  for (const fault of faultsOf(workload)) {
    report.add(workload.settings.warnings.includes(fault) ? 'warning' : 'error', fault);
  }
}

function snapshotsOf(linted: LintedWorkload[], budgets: Budget[]): Snapshot[] {
  const workloads = linted.map(({ workload }) => workload).sort(byZoneName);
  const groups = new Map<string, Snapshot>();
  for (const workload of workloads) {
    const group = groupOf(workload, budgets);
    if (!group) continue;
    const nearby = budgets.filter(({ namespace }) => namespace === group.namespace);
    const snapshot: Snapshot = groups.get(groupWorkflowId(group)) ?? {
      group,
      zones: [],
      budgets: valid(budgetsOfGroup(group, workloads, nearby)),
      drainingNodes: new Map(),
    };
    groups.set(groupWorkflowId(group), snapshot);
    // The mirrored resource may come from another chart, so it is taken to exist.
    const mirrored = valid(workload.range.count);
    const name = zoneName(workload);
    snapshot.zones.push({ name, workload, pods: [], claimedAtMs: valid(new Map()), mirrored });
  }
  return [...groups.values()];
}

function checkGroup(all: Report, snapshot: Snapshot, linted: LintedWorkload[]): void {
  const situation = { snapshot, ledger: emptyLedger(), limits: DEFAULT_LIMITS, nowMs: 0 };
  const workloads = snapshot.zones.map(({ workload }) => workload);
  for (const zone of snapshot.zones) {
    const report = all.about(linted.find((one) => one.workload === zone.workload)?.source ?? '');
    checkUngrouped(report, zone.workload, workloads);
    if (zone === snapshot.zones[0]) checkGuarded(report, snapshot);
    for (const { reason, message } of problemsOf(situation, zone)) {
      const isKnown = all.findings.some((finding) => finding.message === message);
      // Without a ZoneGroup, nobody was promised a canary.
      const isWarning = reason === 'NotRotated' && !zone.workload.settings.zoneGroup;
      if (!isKnown) report.add(isWarning ? 'warning' : 'error', message);
    }
  }
}

/** Checks workloads, ZoneGroups and budgets by the rules that the worker applies, with no cluster. */
export function lint(
  manifests: Manifest[],
  origin: Origin,
): { findings: Finding[]; workloads: Workload[]; summary: string } {
  const report = new Report('Manifests');
  const { linted, budgets, zoneGroups } = readObjects(report, manifests, origin);
  for (const entry of linted) {
    checkSettings(report.about(entry.source), entry.workload);
    checkReplicas(report.about(entry.source), entry, linted, manifests);
    checkPorts(report.about(entry.source), entry);
  }
  const groups = snapshotsOf(linted, budgets);
  const workloads = groups.flatMap(({ zones }) => zones.map(({ workload }) => workload));
  for (const one of zoneGroups) checkZoneGroup(report.about(one.source), one, workloads);
  for (const snapshot of groups) checkGroup(report, snapshot, linted);
  for (const { source, object } of manifests) {
    checkNativeBudget(report.about(source), object, linted, budgets);
  }
  for (const { source, object } of manifests) {
    checkAutoscaler(report.about(source), object, linted, zoneGroups);
  }
  const findings = [...new Map(report.findings.map((one) => [one.message, one])).values()];
  const summary = `${counted(workloads.length, 'zone')} in ${counted(groups.length, 'group')}`;
  return { findings, workloads, summary };
}
