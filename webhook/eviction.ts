import { z } from 'zod';
import { readBudgets } from '../kube/budget.ts';
import type { Context } from '../context/context.ts';
import { memoryIn, readState, storedGroups } from '../kube/group-backup.ts';
import type { GroupReader } from '../kube/group-reader.ts';
import { metadataOf } from '../kube/metadata.ts';
import { parsePod } from '../kube/pod.ts';
import { pathOf, PODS } from '../kube/resources.ts';
import { type ZoneGroup, zoneGroupNamed } from '../kube/zone-group.ts';
import { isFreeToEvict, leavingRefusal } from '../rules/eviction.ts';
import { KEYS } from '../rules/keys.ts';
import type { ZoneMemory } from '../rules/ledger.ts';
import { type Parsed, valueOr } from '../rules/parsed.ts';
import { type Budget, groupOf, type Pod, selects, zoneGroupBudgetOver } from '../rules/snapshot.ts';
import { gistOf, listOf } from '../rules/text.ts';
import { type Refusal, refuse } from '../rules/verdict.ts';
import { isBypassed, type Workload } from '../rules/workload.ts';
import { Batcher } from '../runtime/batcher.ts';
import { admitByBypass } from './bypass.ts';
import type { Decided, Gate } from './gate.ts';
import {
  type AdmissionRequest,
  type Answer,
  type Caller,
  type Handler,
  PASS,
} from './admission-review.ts';

// `kubectl drain --dry-run=server` says so only in the body.
const dryRunSchema = z.object({ deleteOptions: z.object({ dryRun: z.array(z.string()).min(1) }) });
const preconditionSchema = z.object({
  deleteOptions: z.object({ preconditions: z.object({ uid: z.string() }) }),
});

const nameSchema = z.object({ metadata: z.object({ name: z.string() }) });

export function isDryEviction({ object }: AdmissionRequest): boolean {
  return dryRunSchema.safeParse(object).success;
}

export class EvictionHandler implements Handler {
  private readonly budgets = new Batcher<Parsed<Budget[]>>();
  private readonly owners = new Batcher<Workload | undefined>();

  constructor(
    private readonly context: Context,
    private readonly reader: GroupReader,
    private readonly gate: Gate,
  ) {}

  async answer(request: AdmissionRequest, caller: Caller): Promise<Answer> {
    const { operation, resource, subResource, namespace, name } = request;
    if (operation !== 'CREATE' || resource.resource !== 'pods' || subResource !== 'eviction') {
      return PASS;
    }
    const { kube } = this.context;
    const [object, budgets, zoneGroups] = await Promise.all([
      kube.find(pathOf(PODS, namespace, name), { sendByMs: caller.firstReadByMs }),
      this.budgets.call(namespace, () => readBudgets(kube, namespace)),
      this.reader.zoneGroups(namespace),
    ]);
    // The API server's own 404 tells a drain that the pod is gone.
    if (object === undefined) return PASS;
    const pod = parsePod(object);
    // An eviction that was meant for the pod's predecessor gets the API server's own 409.
    const meant = preconditionSchema.safeParse(request.object).data?.deleteOptions.preconditions;
    if (isFreeToEvict(pod) || (meant && meant.uid !== pod.uid)) return PASS;

    const { labels } = metadataOf(object);
    const written = valueOr(budgets, []).filter((budget) => selects(budget, labels));
    // Only a StatefulSet's pods can be under a budget that works, so no other waits on an unknown one.
    const mayBeBudgeted = budgets.ok ? written.length > 0 : pod.owner?.kind === 'StatefulSet';
    const isGuarded = mayBeBudgeted || !!pod.preparationRecord || pod.unreadableKey !== undefined;
    if (!isGuarded && zoneGroups.ok && zoneGroups.value.length === 0) return PASS;

    const owner = await this.ownerOf(pod);
    const implied = owner && zoneGroupBudgetOver(owner, valueOr(budgets, []));
    if (!isGuarded && !implied) {
      const former = !owner && (await this.formerGroupOf(pod, labels, zoneGroups));
      if (!former) return PASS;
      const reason = `ZoneGroup ${former} guards it, and its StatefulSet is gone; apply that again`;
      return this.refusal(request, refuse('unreadable', zoneGroups.ok ? reason : zoneGroups.error));
    }
    // An Eviction need not have its pod's UID, so its name is all that can be checked.
    if (nameSchema.safeParse(request.object).data?.metadata.name !== name) {
      return this.refusal(request, refuse('stale', 'the request holds no Eviction of that pod'));
    }
    const over = written.length === 0 && implied ? [implied] : written;
    const dryRun = Boolean(request.dryRun) || isDryEviction(request);
    if (owner && isBypassed(owner, Date.now())) {
      const deed = `the eviction of ${name} by ${request.userInfo.username}`;
      return { ...admitByBypass(this.context, owner, deed, dryRun), podUid: pod.uid };
    }
    const { deadlineMs } = caller;
    const asked = { pod: name, uid: pod.uid, askedBy: request.userInfo.username, deadlineMs };
    const [budget] = over;
    const group = owner && budgets.ok ? groupOf(owner, budgets.value) : undefined;
    const verdict: Decided =
      group && budget && over.length === 1
        ? await this.gate.ask(
            group,
            { request: { kind: 'eviction', budget: budget.name, ...asked }, dryRun },
            caller,
          )
        : undecidable(pod, budgets, over);
    const { workflowId } = verdict;
    if (verdict.kind !== 'refused') {
      return { allowed: true, outcome: 'admitted', workflowId, workload: owner, podUid: pod.uid };
    }

    if (owner && !dryRun && verdict.cause !== 'stale') {
      const message = `Evictions are refused: ${verdict.reason}.`;
      void this.context.events.normal(
        owner,
        'EvictionRefused',
        message,
        verdict.cause === 'budget' ? verdict.cause : gistOf(message),
      );
    }
    return { ...this.refusal(request, verdict), workflowId, workload: owner };
  }

  /** A drain retries only a 429, and takes some other codes to mean that the pod is gone. */
  refusal({ namespace, name }: AdmissionRequest, { cause, reason }: Refusal): Answer {
    const deed = `evict pod ${namespace}/${name}`;
    return { allowed: false, outcome: cause, code: 429, deed, reason };
  }

  /** The ZoneGroup of a pod whose StatefulSet was deleted with `--cascade=orphan`. */
  private async formerGroupOf(
    { namespace, owner }: Pod,
    labels: Record<string, string>,
    zoneGroups: Parsed<ZoneGroup[]>,
  ): Promise<string | undefined> {
    if (owner && owner.kind !== 'StatefulSet') return undefined;
    const isGuarded = (name: string): boolean => !!zoneGroupNamed(zoneGroups, namespace, name);
    const labelled = labels[KEYS.group];
    if (labelled !== undefined && isGuarded(labelled)) return labelled;
    const state = await readState(this.context.kube, namespace);
    const hadPod = ({ podLabels: matchLabels }: ZoneMemory): boolean =>
      Object.keys(matchLabels).length > 0 && selects({ matchLabels }, labels);
    return storedGroups(state, namespace).find(
      ({ group }) => isGuarded(group.name) && memoryIn(state, group).zones.some(hadPod),
    )?.group.name;
  }

  private async ownerOf({ namespace, owner }: Pod): Promise<Workload | undefined> {
    if (owner?.kind !== 'StatefulSet') return undefined;
    const name = { kind: 'StatefulSet', namespace, name: owner.name } as const;
    const workload = await this.owners.call(owner.uid, () => this.reader.workload(name));
    return workload?.uid === owner.uid ? workload : undefined;
  }
}

/** Why an eviction cannot be put to a group. */
function undecidable(pod: Pod, budgets: Parsed<Budget[]>, over: readonly Budget[]): Refusal {
  if (!budgets.ok) return refuse('unreadable', budgets.error);
  if (over.length === 0) return leavingRefusal(pod);
  const names = listOf(over.map(({ name }) => name));
  if (over.length > 1) {
    return refuse('bad-value', `budgets ${names} all select it, and only one may`);
  }
  return refuse('bad-value', `budget ${names} selects it, but no StatefulSet that owns it`);
}
