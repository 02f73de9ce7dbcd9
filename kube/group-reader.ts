import { z } from 'zod';
import { KEYS } from '../rules/keys.ts';
import type { ZoneMemory } from '../rules/ledger.ts';
import { invalid, type Parsed, valid, valueOr } from '../rules/parsed.ts';
import {
  type Budget,
  budgetsOfGroup,
  budgetsOver,
  type GroupId,
  groupOf,
  type Pod,
  type Snapshot,
  type Zone,
} from '../rules/snapshot.ts';
import { messageOf } from '../rules/text.ts';
import {
  inRange,
  mirrorOf,
  type Workload,
  type WorkloadKind,
  zoneName,
} from '../rules/workload.ts';
import { podName } from '../rules/zone.ts';
import type { ConnectionSettings } from '../runtime/settings.ts';
import { Batcher } from '../runtime/batcher.ts';
import { readBudgets } from './budget.ts';
import type { KubeClient } from './client.ts';
import type { Discovery } from './discovery.ts';
import type { Marker } from './marks.ts';
import { metadataSchema } from './metadata.ts';
import { parsePod } from './pod.ts';
import { readReference } from './reference.ts';
import { pathOf, PODS, REPLICA_SETS, VOLUME_CLAIMS, WORKLOAD_RESOURCES } from './resources.ts';
import {
  ownershipOf,
  parseWorkload,
  rememberedWorkload,
  withZoneGroup,
  type WorkloadName,
  workloadPath,
} from './workload.ts';
import { readZoneGroups, type ZoneGroup } from './zone-group.ts';
import { readTracker, withTrackedDownscale } from './zone-tracker.ts';

export interface ReaderOptions {
  kube: KubeClient;
  discovery: Discovery;
  settings?: Pick<ConnectionSettings, 'zoneTracker'>;
  markers?: readonly Marker[];
  drainingNodes?: () => Promise<ReadonlyMap<string, string>>;
}

const KINDS: readonly WorkloadKind[] = ['StatefulSet', 'Deployment', 'ReplicaSet'];

const claimSchema = z.object({
  metadata: metadataSchema,
  status: z.object({ phase: z.string().optional() }).prefault({}),
});

type Claim = z.infer<typeof claimSchema>;

export function byZoneName(one: Workload, other: Workload): number {
  return zoneName(one) < zoneName(other) ? -1 : 1;
}

function selectorOf(labels: Record<string, string>): string[] {
  return Object.entries(labels).map(([key, value]) => `${key}=${value}`);
}

function anyOf(key: string, values: readonly string[]): string {
  return `${key} in (${[...new Set(values)].join(',')})`;
}

/** One selector that covers all the workloads' pods. Ownership sorts them out afterwards. */
function sharedSelector(workloads: readonly Workload[]): string {
  return Object.keys(workloads[0]?.podLabels ?? {})
    .filter((key) => workloads.every(({ podLabels }) => podLabels[key]))
    .map((key) =>
      anyOf(
        key,
        workloads.map(({ podLabels }) => podLabels[key] ?? ''),
      ),
    )
    .join(',');
}

/** A StatefulSet that is applied again takes a moment to adopt the pods of the deleted one. */
function isOrphanOf(workload: Workload, pod: Pod): boolean {
  const isNamed = pod.ordinal !== undefined && pod.name === podName({ workload }, pod.ordinal);
  return workload.kind === 'StatefulSet' && pod.owner === undefined && isNamed;
}

/** Reads groups from the API server itself. Grants and releases rest on this, never on a cache. */
export class GroupReader {
  private readonly kube: KubeClient;
  // The API server may scan a whole namespace for each list, so groups read together share theirs.
  private readonly budgetReads = new Batcher<Parsed<Budget[]>>();
  private readonly zoneGroupReads = new Batcher<Parsed<ZoneGroup[]>>();
  private readonly workloadReads = new Batcher<Workload[], string>('paced');
  private readonly podReads = new Batcher<Pod[], Workload>('paced');
  private readonly claimReads = new Batcher<Claim[]>('paced');

  constructor(private readonly options: ReaderOptions) {
    this.kube = options.kube;
  }

  /** With `kinds`, a member of any other kind is overlooked. */
  async group(
    group: GroupId,
    remembered: readonly ZoneMemory[] = [],
    kinds: readonly WorkloadKind[] = KINDS,
  ): Promise<Snapshot> {
    const [budgets, zoneGroups, found] = await Promise.all([
      this.budgetReads.call(group.namespace, () => readBudgets(this.kube, group.namespace)),
      group.name.includes('/') ? valid([]) : this.zoneGroups(group.namespace),
      this.possibleMembers(group, kinds),
    ]);
    if (!zoneGroups.ok) throw new Error(zoneGroups.error);
    const named = found.map((workload) => withZoneGroup(workload, zoneGroups));
    const readable = valueOr(budgets, []);
    // A group that is defined by a budget is unknown, not empty, while budgets cannot be read.
    if (!budgets.ok && group.name.startsWith('zpdb/')) throw new Error(budgets.error);
    const isMember = (workload: Workload): boolean =>
      groupOf(workload, readable)?.name === group.name;
    const members = named.filter(isMember).sort(byZoneName);
    const [zones, absent, outsiders, tracked] = await Promise.all([
      this.zonesOf(members),
      this.absentZones(group, remembered, members, readable),
      this.budgetedElsewhere(group, members, readable),
      readTracker(this.kube, group.namespace, this.options.settings?.zoneTracker),
    ]);
    const known = new Map([...outsiders, ...named].map((workload) => [workload.uid, workload]));
    return {
      group,
      zones: zones.map((zone) => withTrackedDownscale(zone, tracked)),
      ...absent,
      budgets: budgets.ok ? valid(budgetsOfGroup(group, [...known.values()], readable)) : budgets,
      drainingNodes: (await this.options.drainingNodes?.()) ?? new Map(),
    };
  }

  /** Undefined where the workload does not exist. */
  async zone(name: WorkloadName): Promise<Zone | undefined> {
    const workload = await this.workload(name);
    return workload && (await this.zonesOf([workload]))[0];
  }

  async workload(name: WorkloadName): Promise<Workload | undefined> {
    const [object, zoneGroups] = await Promise.all([
      this.kube.find(workloadPath(name)),
      this.zoneGroups(name.namespace),
    ]);
    const workload =
      object === undefined ? undefined : parseWorkload(name.kind, object, this.options.markers);
    return workload && withZoneGroup(workload, zoneGroups);
  }

  zoneGroups(namespace: string): Promise<Parsed<ZoneGroup[]>> {
    return this.zoneGroupReads.call(namespace, () => readZoneGroups(this.kube, namespace));
  }

  /** Finds out what has become of the remembered zones that are no members now. */
  private async absentZones(
    group: GroupId,
    remembered: readonly ZoneMemory[],
    members: readonly Workload[],
    budgets: readonly Budget[],
  ): Promise<Pick<Snapshot, 'orphaned' | 'moved'>> {
    const moved: string[] = [];
    const deleted: Workload[] = [];
    for (const known of remembered) {
      const name = zoneName(known.workload);
      if (members.some((member) => zoneName(member) === name)) continue;
      const live = await this.workload(known.workload);
      // One that has come back since the list was read still counts by its pods.
      if (live && groupOf(live, budgets)?.name !== group.name) moved.push(name);
      else if (known.workload.kind === 'StatefulSet' && known.goneAtMs === undefined) {
        deleted.push(live ?? rememberedWorkload(known));
      }
    }
    const orphaned = (await this.zonesOf(deleted)).filter(({ pods }) => pods.length > 0);
    return { orphaned, moved };
  }

  private async possibleMembers(
    { namespace, name }: GroupId,
    kinds: readonly WorkloadKind[],
  ): Promise<Workload[]> {
    const [prefix, own] = name.split('/');
    const ownKind = KINDS.find((candidate) => candidate.toLowerCase() === prefix);
    if (own !== undefined && ownKind) {
      const workload = await this.workload({ kind: ownKind, namespace, name: own });
      return workload ? [workload] : [];
    }
    const labelled = (kind: WorkloadKind): Promise<Workload[]> =>
      this.workloadReads.call(
        `${namespace} ${kind}`,
        (names) => this.list(kind, namespace, [anyOf(KEYS.group, names)]),
        [name],
      );
    const lists = await Promise.all([
      // A StatefulSet with no label may name its group in an annotation, or get one from a budget.
      this.workloadReads.call(namespace, () =>
        this.list('StatefulSet', namespace, [`!${KEYS.group}`]),
      ),
      ...(own === undefined ? kinds.map(labelled) : []),
    ]);
    // One that was relabelled between the lists is in two of them.
    return [...new Map(lists.flat().map((workload) => [workload.uid, workload])).values()];
  }

  /** StatefulSets of other rollout groups that share a budget with this group. */
  private async budgetedElsewhere(
    { namespace, name }: GroupId,
    members: readonly Workload[],
    budgets: readonly Budget[],
  ): Promise<Workload[]> {
    const shared = [...new Set(members.flatMap((member) => budgetsOver(member, budgets)))];
    const lists = shared
      .filter(({ matchLabels }) => matchLabels[KEYS.group] !== name)
      .map(({ matchLabels }) => this.list('StatefulSet', namespace, selectorOf(matchLabels)));
    return (await Promise.all(lists)).flat();
  }

  private async list(kind: WorkloadKind, namespace: string, terms: string[]): Promise<Workload[]> {
    const query = { labelSelector: terms.join(',') };
    const objects = await this.kube.list(pathOf(WORKLOAD_RESOURCES[kind], namespace), { query });
    return objects.flatMap((object) => parseWorkload(kind, object, this.options.markers) ?? []);
  }

  private async listPods(namespace: string, owners: readonly Workload[]): Promise<Pod[]> {
    const query = { labelSelector: sharedSelector(owners) };
    const objects = await this.kube.list(pathOf(PODS, namespace), { query });
    return objects.map((object) => parsePod(object, this.options.markers));
  }

  private async zonesOf(workloads: readonly Workload[]): Promise<Zone[]> {
    const namespace = workloads[0]?.namespace;
    if (namespace === undefined) return [];
    const query = { labelSelector: sharedSelector(workloads) };
    const hasDeployment = workloads.some(({ kind }) => kind === 'Deployment');
    const [pods, replicaSets, mirrored] = await Promise.all([
      this.podReads.call(namespace, (owners) => this.listPods(namespace, owners), workloads),
      hasDeployment ? this.kube.list(pathOf(REPLICA_SETS, namespace), { query }) : [],
      Promise.all(workloads.map((workload) => this.mirroredBy(workload))),
    ]);
    const deploymentOf = new Map(
      replicaSets
        .flatMap((set) => ownershipOf(set) ?? [])
        .map((set) => [set.uid, set.deploymentUid]),
    );
    const workloadUidOf = ({ owner }: Pod): string | undefined =>
      owner && (deploymentOf.get(owner.uid) ?? owner.uid);
    return Promise.all(
      workloads.map(async (workload, index) => {
        const owned = pods.filter(
          (pod) => workloadUidOf(pod) === workload.uid || isOrphanOf(workload, pod),
        );
        const claimedAtMs = await this.claimsOf(workload, owned);
        const name = zoneName(workload);
        return { name, workload, pods: owned, claimedAtMs, mirrored: mirrored[index] };
      }),
    );
  }

  private async mirroredBy(workload: Workload): Promise<Zone['mirrored']> {
    const mirror = mirrorOf(workload);
    if (!mirror) return undefined;
    const reference = await readReference(this.options, workload.namespace, mirror.reference);
    return reference.ok ? valid(reference.value.scale.replicas) : reference;
  }

  /** A claim that was made by hand, as for a restore, need not have the workload's labels. */
  private listClaims(namespace: string): Promise<Claim[]> {
    return this.claimReads.call(namespace, async () =>
      z.array(claimSchema).parse(await this.kube.list(pathOf(VOLUME_CLAIMS, namespace))),
    );
  }

  /** Claims matter only for ordinals that show no pod which has run. */
  private async claimsOf(workload: Workload, pods: readonly Pod[]): Promise<Zone['claimedAtMs']> {
    const claimedAtMs = new Map<number, number>();
    const ran = pods.filter(({ hasRun, ordinal }) => hasRun && inRange(workload.range, ordinal));
    const allRan = ran.length === workload.range.count;
    if (allRan || workload.claimTemplates.length === 0) return valid(claimedAtMs);
    try {
      for (const { metadata, status } of await this.listClaims(workload.namespace)) {
        const [, stem, ordinal] = /^(.*)-(\d+)$/.exec(metadata.name) ?? [];
        const isOurs = workload.claimTemplates.some((name) => `${name}-${workload.name}` === stem);
        if (!isOurs || status.phase === 'Pending') continue;
        const earliestMs = claimedAtMs.get(Number(ordinal)) ?? Infinity;
        claimedAtMs.set(Number(ordinal), Math.min(earliestMs, metadata.creationTimestamp ?? 0));
      }
      return valid(claimedAtMs);
    } catch (error) {
      return invalid(messageOf(error));
    }
  }
}
