import { z } from 'zod';
import type { Context } from '../context/context.ts';
import { followWorkflowId, groupWorkflowId, rotationWorkflowId } from '../rules/ids.ts';
import type { GroupId, Snapshot } from '../rules/snapshot.ts';
import { messageOf } from '../rules/text.ts';
import { MINUTE_MS, SECOND_MS } from '../rules/time.ts';
import { hasExitedForGood } from '../rules/zone.ts';
import { endIfStranded } from '../temporal/stranded.ts';
import { CALL_TIMEOUT_MS } from '../temporal/connection.ts';
import { backoffMs, sleep } from '../runtime/wait.ts';
import { changedSignal, releasedSignal } from '../workflows/contract/messages.ts';
import { WORKFLOW_TYPES } from '../workflows/contract/starts.ts';

// The gap between signals to one group doubles in a burst. Temporal fails a workflow task during
// which a hundred arrive, and the retry, a whole replay, would meet a hundred more.
const FIRST_GAP_MS = 25;
const LONGEST_GAP_MS = 400;

const placeSchema = z.object({ namespace: z.string(), group: z.string() });

/** Tells group workflows when to look again, and when a child of theirs has vanished. */
export class ChangeNotifier {
  /** Groups with a signal on its way. True where yet another must follow it. */
  private readonly sending = new Map<string, boolean>();
  private isFailing = false;

  constructor(
    private readonly context: Context,
    private readonly stopping: AbortSignal,
  ) {}

  /** Keeps trying until Temporal has taken the signal. */
  async notify(group: GroupId): Promise<void> {
    const id = groupWorkflowId(group);
    const isBusy = this.sending.has(id);
    this.sending.set(id, true);
    if (isBusy) return;
    for (let failures = 0, sent = 1; this.sending.get(id) && !this.stopping.aborted; sent++) {
      this.sending.set(id, false);
      try {
        await this.context.groups.signal(group, Date.now() + CALL_TIMEOUT_MS, changedSignal);
        this.isFailing = false;
        failures = 0;
        await sleep(backoffMs(sent, FIRST_GAP_MS, LONGEST_GAP_MS), this.stopping);
      } catch (error) {
        this.sending.set(id, true);
        if (!this.isFailing) {
          this.context.log.warn({ workflowId: id }, `Cannot signal Temporal: ${messageOf(error)}`);
        }
        this.isFailing = true;
        await sleep(backoffMs(++failures, 250, 2 * SECOND_MS), this.stopping);
      }
    }
    this.sending.delete(id);
  }

  /** The groups that have a workflow on our task queue, whether or not they still exist. */
  async runningGroups(): Promise<GroupId[]> {
    const { client, taskQueue } = this.context.temporal;
    const query = `WorkflowType = '${WORKFLOW_TYPES.group}' AND ExecutionStatus = 'Running'`;
    const groups = [];
    for await (const workflow of client.workflow.list({ query })) {
      const place = placeSchema.safeParse(workflow.memo).data;
      if (place && workflow.taskQueue === taskQueue) {
        groups.push({ namespace: place.namespace, name: place.group });
      }
    }
    return groups;
  }

  /** Finds what a terminate, a reset or lost data has left. While all is well it adds no event. */
  async audit(snapshot: Snapshot): Promise<void> {
    const { group, zones } = snapshot;
    const { groups, temporal } = this.context;
    const view = await groups
      .ledger(group, Date.now() + CALL_TIMEOUT_MS)
      .catch(async (error: unknown) => {
        if (!(await this.endIfStranded(snapshot))) throw error;
        return undefined;
      });
    if (!view) return this.notify(group);

    const { downscales } = view.ledger;
    const holders = [
      // A permit is granted a moment before its holder starts.
      ...downscales.map(({ holder, order }) => ({
        holder,
        mayBeStarting: Date.now() - order.grantedAtMs < MINUTE_MS,
      })),
      ...view.children.map((holder) => ({ holder, mayBeStarting: false })),
    ];
    for (const { holder, mayBeStarting } of holders) {
      const run = await temporal.runOf(holder, Date.now() + CALL_TIMEOUT_MS);
      if (run === 'running' || (run === 'unknown' && mayBeStarting)) continue;
      await groups.signal(group, Date.now() + CALL_TIMEOUT_MS, releasedSignal, { holder });
    }

    const hasOrphans = zones.some(
      (zone) =>
        zone.pods.some((pod) => pod.preparationRecord && !hasExitedForGood(zone, pod)) &&
        !downscales.some((permit) => permit.zone === zone.name),
    );
    if (hasOrphans) await this.notify(group);
  }

  private async endIfStranded({ group, zones }: Snapshot): Promise<boolean> {
    const follows = zones.map(({ workload }) => followWorkflowId(workload));
    return endIfStranded(this.context, {
      workflowId: groupWorkflowId(group),
      cluster: await this.context.clusterId(),
      needsSameCluster: true,
      companions: [rotationWorkflowId(group), ...follows],
      isSilent: true,
    });
  }
}
