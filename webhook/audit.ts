import { LRUCache } from 'lru-cache';
import type { KeyedEntry } from '../context/audit.ts';
import type { Context } from '../context/context.ts';
import { readBudgets } from '../kube/budget.ts';
import { valueOr } from '../rules/parsed.ts';
import { groupOf } from '../rules/snapshot.ts';
import { listOf, messageOf } from '../rules/text.ts';
import { MINUTE_MS, SECOND_MS } from '../rules/time.ts';
import type { Workload } from '../rules/workload.ts';
import type { AdmissionRequest, Answer, Denial } from './admission-review.ts';
import { isDryEviction } from './eviction.ts';

type Entry = Pick<KeyedEntry, 'action' | 'summary' | 'reason' | 'askedBy' | 'key'> & {
  atMs?: number;
};

// A repeat within this time adds no entry. It is longer than the usual retry intervals
// of drains, autoscalers and GitOps tools.
const QUIET_MS = 15 * MINUTE_MS;
// A drain evicts the pods of a node at once.
const BURST_MS = 2 * SECOND_MS;
const MOST_REMEMBERED = 10_000;
// Zonegate gave no verdict on these, and an entry would add to the load that caused them.
const UNDECIDED = ['overloaded', 'stale', 'temporal', 'unreadable'];
const BYPASS_REASON = 'the break-glass is set, so pods leave unprepared and no zone is checked';

function periodOf(lengthMs: number): number {
  return Math.floor(Date.now() / lengthMs);
}

/** Puts evictions, uses of the break-glass and first refusals into their group's history. */
export class AnswerAudit {
  private readonly seen = new LRUCache<string, true>({ max: MOST_REMEMBERED, ttl: QUIET_MS });
  /** The names of the evicted pods by their UIDs, for each burst that is not recorded yet. */
  private readonly bursts = new Map<string, Map<string, string>>();

  constructor(private readonly context: Pick<Context, 'audit' | 'kube' | 'log'>) {}

  record(request: AdmissionRequest, answer: Answer): void {
    const { workload, podUid, deed, outcome } = answer;
    if (!workload || request.dryRun || isDryEviction(request)) return;
    if (!answer.allowed) {
      this.recordRefusal(workload, request, answer);
    } else if (podUid !== undefined) {
      this.recordEviction(workload, request, podUid, outcome === 'bypassed');
    } else if (outcome === 'bypassed') {
      const askedBy = request.userInfo.username;
      // Two webhooks may admit the same request.
      const key = `${workload.uid} ${deed} ${askedBy} ${periodOf(MINUTE_MS)}`;
      const summary = `Admitted the request to ${deed}`;
      this.write(workload, { action: 'bypass', summary, reason: BYPASS_REASON, askedBy, key });
    }
  }

  private recordRefusal(workload: Workload, request: AdmissionRequest, denial: Denial): void {
    const { subResource, userInfo } = request;
    const { outcome, code, deed, reason } = denial;
    // Every refused eviction gets 429, but a shrink gets it only while it is still being decided.
    const isEviction = subResource === 'eviction';
    if (UNDECIDED.includes(outcome) || (code === 429 && !isEviction)) return;
    const askedBy = userInfo.username;
    const topic = `${workload.uid} ${isEviction} ${outcome} ${askedBy}`;
    if (this.isRepeat(topic)) return;
    const key = `${topic} ${periodOf(QUIET_MS)}`;
    const summary = `Refused to ${deed}`;
    this.write(workload, { action: 'refusal', summary, reason, askedBy, key });
  }

  private recordEviction(
    workload: Workload,
    { name, userInfo: { username: askedBy } }: AdmissionRequest,
    podUid: string,
    isBypassed: boolean,
  ): void {
    const topic = `${workload.uid} ${isBypassed} ${askedBy}`;
    // A plain PodDisruptionBudget can still refuse it, and the drain then asks again.
    if (this.isRepeat(`${topic} ${podUid}`)) return;
    const gathering = this.bursts.get(topic);
    const pods = (gathering ?? new Map<string, string>()).set(podUid, name);
    if (gathering) return;
    this.bursts.set(topic, pods);
    const atMs = Date.now();
    setTimeout(() => {
      this.bursts.delete(topic);
      this.write(workload, {
        atMs,
        action: isBypassed ? 'bypass' : 'eviction',
        summary: `Evict ${listOf([...pods.values()].sort())}`,
        reason: isBypassed ? BYPASS_REASON : undefined,
        askedBy,
        key: `${askedBy} ${[...pods.keys()].sort().join(' ')}`,
      });
    }, BURST_MS);
  }

  /** Each repeat starts the quiet time anew, so retries that go on for hours make one entry. */
  private isRepeat(topic: string): boolean {
    const isRepeat = this.seen.has(topic);
    this.seen.set(topic, true);
    return isRepeat;
  }

  private write(workload: Workload, { atMs = Date.now(), ...entry }: Entry): void {
    const { audit, kube, log } = this.context;
    const { namespace, name, rolloutGroup } = workload;
    const writing = async (): Promise<void> => {
      const budgets =
        rolloutGroup === undefined ? valueOr(await readBudgets(kube, namespace), []) : [];
      const group = groupOf(workload, budgets);
      if (group) audit.record(group, { ...entry, atMs, workload: name, isAuthenticated: true });
    };
    writing().catch((error: unknown) =>
      log.warn({ namespace, name }, `Cannot record an audit entry: ${messageOf(error)}`),
    );
  }
}
