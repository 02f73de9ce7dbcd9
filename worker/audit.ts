import type { Context } from '../context/context.ts';
import type { ConfigMap } from '../kube/config-maps.ts';
import { hasCopy, readState } from '../kube/group-backup.ts';
import { followWorkflowId, groupWorkflowId, rotationWorkflowId } from '../rules/ids.ts';
import type { Ledger } from '../rules/ledger.ts';
import type { GroupId, Snapshot, Zone } from '../rules/snapshot.ts';
import { MINUTE_MS } from '../rules/time.ts';
import { hasExitedForGood } from '../rules/zone.ts';
import { describeWorkflow } from '../temporal/calls.ts';
import { endIfStranded } from '../temporal/stranded.ts';
import { changedSignal, type LedgerView, releasedSignal } from '../workflows/contract/messages.ts';
import type { ChangeNotifier } from './change-notifier.ts';

export function hasPreparedPods(zone: Zone): boolean {
  return zone.pods.some((pod) => pod.preparationRecord && !hasExitedForGood(zone, pod));
}

/** Finds what a terminate, a reset or lost data has left. While all is well it adds no event. */
export class Auditor {
  /** By namespace. All its groups share one read of `zonegate-state` in each resync. */
  private readonly states = new Map<string, { state: ConfigMap; atMs: number }>();

  constructor(
    private readonly context: Context,
    private readonly notifier: ChangeNotifier,
    private readonly resyncMs: number,
  ) {}

  async audit(snapshot: Snapshot): Promise<void> {
    const { group, zones } = snapshot;
    const { groups } = this.context;
    const view = await groups.pollLedger(group).catch(async (error: unknown) => {
      if (!(await this.endIfStranded(snapshot))) throw error;
      return undefined;
    });
    if (!view) return this.notifier.notify(group);

    await this.releaseEndedChildren(group, view);
    const lacksPermit = ({ name }: Zone): boolean =>
      !view.ledger.downscales.some((permit) => permit.zone === name);
    if (zones.filter(lacksPermit).some(hasPreparedPods)) await this.notifier.notify(group);
    if (view.backup === 'current' && (await this.isCopyLost(group, view.ledger))) {
      await groups.signal(group, changedSignal, { isCopyLost: true });
    }
  }

  private async releaseEndedChildren(group: GroupId, view: LedgerView): Promise<void> {
    const { groups, temporal } = this.context;
    const holders = [
      // A permit is granted a moment before its holder starts.
      ...view.ledger.downscales.map(({ holder, order }) => ({
        holder,
        mayBeStarting: Date.now() - order.grantedAtMs < MINUTE_MS,
      })),
      ...view.children.map((holder) => ({ holder, mayBeStarting: false })),
    ];
    for (const { holder, mayBeStarting } of holders) {
      const run = await describeWorkflow({ temporal }, holder);
      if (run ? run.status.name === 'RUNNING' : mayBeStarting) continue;
      await groups.signal(group, releasedSignal, { holder });
    }
  }

  private async isCopyLost(group: GroupId, ledger: Ledger): Promise<boolean> {
    const known = this.states.get(group.namespace);
    const isRecent = known && Date.now() - known.atMs < this.resyncMs / 2;
    if (isRecent && hasCopy(known.state, group, ledger)) return false;
    const state = await readState(this.context.kube, group.namespace);
    this.states.set(group.namespace, { state, atMs: Date.now() });
    return !hasCopy(state, group, ledger);
  }

  private async endIfStranded({ group, zones }: Snapshot): Promise<boolean> {
    const follows = zones.map(({ workload }) => followWorkflowId(workload));
    return endIfStranded(this.context, {
      workflowId: groupWorkflowId(group),
      cluster: await this.context.clusterId(),
      needsSameCluster: true,
      companions: [rotationWorkflowId(group), ...follows],
    });
  }
}
