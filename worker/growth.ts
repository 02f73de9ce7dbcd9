import { hasStatus } from '../kube/client.ts';
import type { Context } from '../kube/context.ts';
import { writeScale } from '../kube/scale.ts';
import { scaleTargetOf, subjectOf } from '../kube/workload.ts';
import { describeRival } from '../rules/downscale.ts';
import { growthWorkflowId } from '../rules/ids.ts';
import type { GroupId, Snapshot } from '../rules/snapshot.ts';
import { growthOf, type Target } from '../rules/target.ts';
import { markdownText, messageOf, truncated } from '../rules/text.ts';
import { MINUTE_MS, SECOND_MS } from '../rules/time.ts';
import { describeWorkload, refOf, type Workload, zoneName } from '../rules/workload.ts';
import { OUR_MANAGER } from '../rules/keys.ts';
import { backoffMs } from '../runtime/wait.ts';
import { type GrowthRecord, WORKFLOW_TYPES } from '../workflows/contract/starts.ts';
import type { Story } from '../workflows/contract/visibility.ts';

interface LastTry {
  count: number;
  resourceVersion: string;
  isWritten: boolean;
  strikes: number;
  atMs: number;
  retryAtMs: number;
}

const MEMORY_MS = 15 * MINUTE_MS;
const RECORD_TIMEOUT_MS = 5 * SECOND_MS;

/** Grows followers and mirrors straight from the watch, so that growth never waits for Temporal. */
export class Growth {
  /** By workload UID. */
  private readonly tries = new Map<string, LastTry>();

  constructor(
    private readonly context: Context,
    private readonly lookAgain: (group: GroupId, afterMs: number) => void,
  ) {}

  apply(snapshot: Snapshot): void {
    for (const [uid, { atMs }] of this.tries)
      if (Date.now() - atMs > MEMORY_MS) this.tries.delete(uid);
    for (const zone of snapshot.zones) {
      const target = growthOf(snapshot, zone, Date.now());
      if (target) void this.grow(snapshot.group, zone.workload, target);
    }
  }

  private async grow(group: GroupId, workload: Workload, target: Target): Promise<void> {
    const { uid, resourceVersion, replicasWriter } = workload;
    const earlier = this.tries.get(uid);
    const last = earlier?.count === target.count ? earlier : undefined;
    // Our own write has not come back through the watch yet.
    if (last?.isWritten && last.resourceVersion === resourceVersion) return;
    if (last && last.retryAtMs > Date.now())
      return this.lookAgain(group, last.retryAtMs - Date.now());

    const rival = last?.isWritten && replicasWriter !== OUR_MANAGER ? replicasWriter : undefined;
    const strikes = last && (rival !== undefined || !last.isWritten) ? last.strikes : 0;
    const attempt = {
      count: target.count,
      resourceVersion,
      isWritten: true,
      strikes,
      atMs: Date.now(),
      retryAtMs: 0,
    };
    this.tries.set(uid, attempt);
    try {
      // The precondition keeps a stale cache, or a second worker, from writing.
      await writeScale(this.context.kube, scaleTargetOf(workload), target.count, resourceVersion);
      if (rival !== undefined)
        this.strike(workload, attempt, 'CompetingWriter', describeRival(rival));
      await this.record(group, workload, target);
    } catch (error) {
      if (hasStatus(error, 404, 409)) {
        if (last) this.tries.set(uid, last);
        else this.tries.delete(uid);
        return this.lookAgain(group, SECOND_MS);
      }
      attempt.isWritten = false;
      this.strike(
        workload,
        attempt,
        'FollowFailed',
        `it cannot grow to ${target.count}: ${messageOf(error)}`,
      );
      this.lookAgain(group, attempt.retryAtMs - Date.now());
    }
  }

  private strike(workload: Workload, attempt: LastTry, reason: string, trouble: string): void {
    attempt.retryAtMs = Date.now() + backoffMs(++attempt.strikes, SECOND_MS, 5 * MINUTE_MS);
    const message = `${describeWorkload(workload)}: ${trouble}`;
    void this.context.events.record(subjectOf(workload), { type: 'Warning', reason, message });
  }

  /** Gives the step its history. Without Temporal, an Event is all that it gets. */
  private async record(id: GroupId, grown: Workload, { count: to, source }: Target): Promise<void> {
    const { temporal, groups, events } = this.context;
    const workload = zoneName(grown);
    const from = grown.range.count;
    const attributes = { namespace: id.namespace, group: id.name, workload };
    const story: Story = {
      ...attributes,
      askedBy: source,
      summary: `${workload} follows up from ${from} to ${to}`,
    };
    try {
      const record: GrowthRecord = {
        direction: 'up',
        group: await groups.refTo(id),
        workload: refOf(grown),
        from,
        to,
        source,
      };
      await temporal.indexed(attributes, (typedSearchAttributes) =>
        temporal.before(Date.now() + RECORD_TIMEOUT_MS, () =>
          temporal.client.workflow.start(WORKFLOW_TYPES.follow, {
            workflowId: growthWorkflowId(grown, Date.now()),
            taskQueue: temporal.taskQueue,
            args: [record],
            staticSummary: truncated(markdownText(story.summary), 200),
            memo: { ...story },
            typedSearchAttributes,
          }),
        ),
      );
    } catch {
      const message = `Grew from ${from} to ${to}, following ${source}, while Temporal could not be reached.`;
      await events.record(subjectOf(grown), { type: 'Normal', reason: 'Followed', message });
    }
  }
}
