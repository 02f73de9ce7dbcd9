import { z } from 'zod';
import { parseBudget } from '../../kube/budget.ts';
import { byZoneName } from '../../kube/group-reader.ts';
import type { Manifest } from '../../kube/manifest-files.ts';
import { BUDGETS, WORKLOAD_RESOURCES } from '../../kube/resources.ts';
import { isWorkloadKind, parseWorkload } from '../../kube/workload.ts';
import { groupWorkflowId } from '../../rules/ids.ts';
import { KEYS } from '../../rules/keys.ts';
import { DEFAULT_LIMITS, emptyLedger } from '../../rules/ledger.ts';
import { isSet, valid } from '../../rules/parsed.ts';
import { problemsOf } from '../../rules/problems.ts';
import { type Budget, budgetsOfGroup, groupOf, type Snapshot } from '../../rules/snapshot.ts';
import { messageOf, quoted } from '../../rules/text.ts';
import { describeWorkload, faultsOf, type Workload, zoneName } from '../../rules/workload.ts';
import { warningWithoutGroup } from './dormant-keys.ts';
import { about, type Finding } from './finding.ts';
import { type Member, nativeBudgetFindings, rivalAutoscalerFindings } from './neighbours.ts';
import { spellingFaults } from './spelling.ts';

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

type WrittenKeys = z.infer<typeof keysSchema>;

function entriesOf({ labels, annotations }: WrittenKeys): [string, unknown][] {
  return [labels, annotations].flatMap((place) => Object.entries(place ?? {}));
}

/** kubectl drops a null, as it does the empty `creationTimestamp` and `annotations:` of generators. */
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

/** Checks workloads and budgets by the rules that the worker applies, with no cluster. */
export class Lint {
  private readonly findings: Finding[] = [];
  private readonly members: Member[] = [];
  private readonly budgets: Budget[] = [];

  /** `isWritten` is false for objects of a cluster, which always have their `replicas`. */
  constructor(
    private readonly manifests: readonly Manifest[],
    private readonly isWritten: boolean,
  ) {}

  run(): { findings: Finding[]; groups: Snapshot[] } {
    for (const manifest of this.manifests) this.read(manifest);
    const groups = this.snapshots();
    for (const snapshot of groups) this.checkGroup(snapshot);
    const all = [
      ...this.findings,
      ...nativeBudgetFindings(this.manifests, this.members, this.budgets),
      ...rivalAutoscalerFindings(this.manifests, this.members),
    ];
    return { findings: [...new Map(all.map((one) => [one.message, one])).values()], groups };
  }

  private read({ source, object: written }: Manifest): void {
    const { apiVersion, kind, metadata } = written;
    const object = withoutNulls(written);
    const { error } = about(source);
    const name = `${kind} ${metadata.namespace ?? ''}/${metadata.name}`;
    try {
      if (kind === BUDGETS.kind) {
        const budget = parseBudget(object);
        this.budgets.push(budget);
        if (!budget.rule.ok) this.findings.push(error(budget.rule.error));
      } else if (isWorkloadKind(kind) && apiVersion === WORKLOAD_RESOURCES[kind].apiVersion) {
        this.readWorkload(
          source,
          { kind, namespace: metadata.namespace ?? '', name: metadata.name },
          object,
        );
      } else if (isMeantAsWorkload(object)) {
        const kinds = 'only a StatefulSet, Deployment or ReplicaSet of apps/v1 can use';
        this.findings.push(error(`${name} of ${quoted(apiVersion)} has keys that ${kinds}`));
      }
    } catch (cause) {
      this.findings.push(error(`${name} cannot be read: ${faultIn(cause)}`));
    }
  }

  private readWorkload(
    source: string,
    name: Pick<Workload, 'kind' | 'namespace' | 'name'>,
    object: unknown,
  ): void {
    const { error, warning } = about(source);
    const has = (fault: string): string => `${describeWorkload(name)} has ${fault}`;
    const { metadata, spec } = writtenSchema.parse(object);
    const [own, onTemplate] = [entriesOf(metadata), entriesOf(spec.template.metadata)];
    const unquoted = [...own, ...onTemplate].filter(([, value]) => typeof value !== 'string');
    for (const [key, value] of unquoted) {
      this.findings.push(
        error(has(`${key}: ${JSON.stringify(value)}, which Kubernetes takes only in quotes`)),
      );
    }
    // Read as it was meant, so that the rest of its group is checked as a whole.
    for (const place of [metadata, spec.template.metadata]) quoteValues(place);
    const workload = parseWorkload(name.kind, withKeys(object, metadata, spec.template.metadata));
    if (!workload) return;

    const keys = own.map(([key]) => key);
    const misspelt = spellingFaults(
      keys,
      onTemplate.map(([key]) => key),
    );
    this.findings.push(...misspelt.map(has).map(error));
    const { warnings, source: followed } = workload.settings;
    for (const fault of faultsOf(workload)) {
      this.findings.push((warnings.includes(fault) ? warning : error)(fault));
    }
    if (this.isWritten && isSet(followed) && spec.replicas !== undefined) {
      const risk = 'each apply would undo what it follows; leave the field out';
      this.findings.push(warning(has(`spec.replicas although it follows: ${risk}`)));
    }
    const podLabels = z.record(z.string(), z.string()).parse(spec.template.metadata.labels ?? {});
    const earlier = this.members.findIndex(
      (other) => describeWorkload(other.workload) === describeWorkload(name),
    );
    // Of two that share a name, the later is what an apply leaves.
    if (earlier >= 0) this.members.splice(earlier, 1);
    this.members.push({ source, workload, podLabels });
  }

  private snapshots(): Snapshot[] {
    const workloads = this.members.map(({ workload }) => workload).sort(byZoneName);
    const groups = new Map<string, Snapshot>();
    for (const workload of workloads) {
      const group = groupOf(workload, this.budgets);
      if (!group) continue;
      const near = this.budgets.filter(({ namespace }) => namespace === group.namespace);
      const snapshot: Snapshot = groups.get(groupWorkflowId(group)) ?? {
        group,
        zones: [],
        budgets: valid(budgetsOfGroup(group, workloads, near)),
        drainingNodes: new Map(),
      };
      groups.set(groupWorkflowId(group), snapshot);
      // What a mirror refers to may well be made by another chart.
      const mirrored = valid(workload.range.count);
      snapshot.zones.push({
        name: zoneName(workload),
        workload,
        pods: [],
        claimedAtMs: valid(new Map()),
        mirrored,
      });
    }
    return [...groups.values()];
  }

  private checkGroup(snapshot: Snapshot): void {
    const situation = { snapshot, ledger: emptyLedger(), limits: DEFAULT_LIMITS, nowMs: 0 };
    for (const zone of snapshot.zones) {
      const { source = '' } = this.members.find(({ workload }) => workload === zone.workload) ?? {};
      const { error, warning } = about(source);
      const ungrouped = warningWithoutGroup(zone.workload, snapshot);
      if (ungrouped !== undefined) this.findings.push(warning(ungrouped));
      for (const { reason, message } of problemsOf(situation, zone)) {
        const isKnown = this.findings.some((finding) => finding.message === message);
        if (!isKnown) this.findings.push((reason === 'NotRotated' ? warning : error)(message));
      }
    }
  }
}

function quoteValues({ labels, annotations }: WrittenKeys): void {
  for (const place of [labels ?? {}, annotations ?? {}]) {
    for (const [key, value] of Object.entries(place)) {
      if (typeof value !== 'string') place[key] = JSON.stringify(value);
    }
  }
}

const layersSchema = z.looseObject({
  metadata: z.looseObject({}),
  spec: z.looseObject({ template: z.looseObject({}).default({}) }),
});

function withKeys(object: unknown, own: WrittenKeys, onTemplate: WrittenKeys): object {
  const { metadata, spec, ...rest } = layersSchema.parse(object);
  const template = { ...spec.template, metadata: onTemplate };
  return { ...rest, metadata: { ...metadata, ...own }, spec: { ...spec, template } };
}
