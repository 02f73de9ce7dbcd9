import type { Context } from '../context/context.ts';
import type { GroupReader } from '../kube/group-reader.ts';
import { readBackup } from '../kube/group-backup.ts';
import { ANSWER_LIFETIME_MS, withoutApplication } from '../rules/application.ts';
import { groupWorkflowId } from '../rules/ids.ts';
import { DEFAULT_LIMITS, type Situation } from '../rules/ledger.ts';
import { reconcile } from '../rules/reconcile.ts';
import type { GroupId } from '../rules/snapshot.ts';
import { messageOf } from '../rules/text.ts';
import { type Refusal, refuse, type Request, type Verdict } from '../rules/verdict.ts';
import { within } from '../runtime/wait.ts';

interface Question {
  request: Request;
  dryRun: boolean;
  answer: (verdict: Verdict) => void;
}

class TemporalDown extends Error {}

const MOST_REMEMBERED = 10_000;

function subjectOf(request: Request): string {
  return request.kind === 'downscale' ? request.workload.uid : request.kind;
}

/** A real request goes on to the group, which asks again. A dry run has nothing better. */
function withoutOldAnswers(situation: Situation): Situation {
  const askedAtMs = situation.snapshot.application?.askedAtMs ?? Infinity;
  return situation.nowMs - askedAtMs > ANSWER_LIFETIME_MS
    ? withoutApplication(situation)
    : situation;
}

function takeEvictions(queue: Question[]): Question[] {
  const isEviction = ({ request, dryRun }: Question): boolean =>
    request.kind === 'eviction' && !dryRun;
  const waiting = queue.splice(0);
  queue.push(...waiting.filter((question) => !isEviction(question)));
  return waiting.filter(isEviction);
}

/**
 * Puts requests to their group, one batch at a time, since a workflow takes only ten updates at once.
 *
 * A request that is likely to be refused is first previewed: the same rule, on a live read and the
 * group's queried ledger. A preview can refuse but never grant, and adds nothing to any history.
 */
export class Gate {
  private readonly queues = new Map<string, Question[]>();
  /** Workloads whose last request was refused. Only the first refusal goes into the history. */
  private readonly refused = new Set<string>();
  /** By workflow ID: the last word of downscales that are being undone, which can take long. */
  private readonly lastWords = new Map<string, Refusal>();

  constructor(
    private readonly context: Context,
    private readonly reader: GroupReader,
  ) {}

  async ask(group: GroupId, request: Request, dryRun: boolean): Promise<Verdict> {
    const verdict = new Promise<Verdict>((answer) => {
      const queue = this.queues.get(groupWorkflowId(group));
      if (queue) queue.push({ request, dryRun, answer });
      else void this.serve(group, [{ request, dryRun, answer }]);
    });
    return (
      (await within(request.deadlineMs, verdict)) ??
      this.temporalRefusal('it did not answer in time')
    );
  }

  /** Spares both histories the retries that come while that downscale still has its permit. */
  rememberLastWord(workloadUid: string, workflowId: string, refusal: Refusal): void {
    if (this.lastWords.size > MOST_REMEMBERED) this.lastWords.clear();
    this.lastWords.set(workflowId, refusal);
    this.refused.add(workloadUid);
  }

  temporalRefusal(cause: string): Refusal {
    const { address } = this.context.temporal.target;
    const check = 'check that Temporal and a Zonegate worker are running';
    return refuse('temporal', `Temporal at ${address} gave no verdict (${cause}); ${check}`);
  }

  private async serve(group: GroupId, queue: Question[]): Promise<void> {
    this.queues.set(groupWorkflowId(group), queue);
    while (queue.length > 0) {
      const batch = queue.splice(0).filter(({ request }) => request.deadlineMs > Date.now());
      try {
        const isPreviewed = batch.some((question) => this.isDoubtful(question));
        const situation = isPreviewed && (await this.readSituation(group, batch));
        // The rest of a drain has arrived meanwhile. A read that began before it can only cost a retry.
        if (situation) batch.push(...takeEvictions(queue));
        await this.decide(group, situation ? this.preview(situation, batch) : batch);
      } catch (error) {
        const cause = messageOf(error);
        const refusal =
          error instanceof TemporalDown
            ? this.temporalRefusal(cause)
            : refuse('unreadable', `group ${group.name} cannot be read: ${cause}`);
        // Those that have their answer keep it.
        for (const { answer } of batch) answer(refusal);
      }
    }
    this.queues.delete(groupWorkflowId(group));
  }

  private isDoubtful({ request, dryRun }: Question): boolean {
    return dryRun || request.kind === 'eviction' || this.refused.has(subjectOf(request));
  }

  private async readSituation(group: GroupId, batch: readonly Question[]): Promise<Situation> {
    const { groups, kube } = this.context;
    const deadlineMs = Math.max(...batch.map(({ request }) => request.deadlineMs));
    // The ledger first: a permit that ends after this is then seen in the cluster, never in neither.
    const view = await groups.ledger(group, deadlineMs).catch(asTemporalDown);
    const ledger = view?.restored ? view.ledger : await readBackup(kube, group, Date.now());
    const read = await this.reader.group(group, ledger.memory?.zones);
    // Only workers ask the application, so a preview goes by what it last told the group.
    const snapshot = { ...read, application: view?.application };
    return { snapshot, ledger, limits: DEFAULT_LIMITS, nowMs: Date.now() };
  }

  /** Answers what it can, and returns the rest. */
  private preview(situation: Situation, batch: readonly Question[]): Question[] {
    const real = batch.filter(({ dryRun }) => !dryRun);
    const dryRuns = batch.filter(({ dryRun }) => dryRun).map((question) => [question]);
    return [real, ...dryRuns].flatMap((questions) => {
      const { verdicts } = reconcile(
        questions === real ? withoutOldAnswers(situation) : situation,
        questions.map(({ request }) => request),
      );
      return questions.filter((question, index) => {
        const found = verdicts[index];
        const lastWord =
          found?.kind === 'downscaling' ? this.lastWords.get(found.workflowId) : undefined;
        const verdict = lastWord ?? found;
        const isFinal =
          verdict && (question.dryRun || (verdict.kind === 'refused' && this.isDoubtful(question)));
        if (isFinal) question.answer(verdict);
        return !isFinal;
      });
    });
  }

  private async decide(group: GroupId, questions: Question[]): Promise<void> {
    if (questions.length === 0) return;
    const requests = questions.map(({ request }) => request);
    const verdicts = await this.context.groups.ask(group, requests).catch(asTemporalDown);
    if (this.refused.size > MOST_REMEMBERED) this.refused.clear();
    for (const [index, { request, answer }] of questions.entries()) {
      const verdict = verdicts[index] ?? this.temporalRefusal('its answer was incomplete');
      if (verdict.kind === 'refused') this.refused.add(subjectOf(request));
      else this.refused.delete(subjectOf(request));
      answer(verdict);
    }
  }
}

function asTemporalDown(error: unknown): never {
  let root = error;
  while (root instanceof Error && root.cause instanceof Error) root = root.cause;
  // gRPC's details change with every attempt, and would make every Event a new one.
  const isUnreachable = /UNAVAILABLE|DEADLINE_EXCEEDED|Failed to connect/.test(messageOf(root));
  throw new TemporalDown(isUnreachable ? 'it did not answer in time' : messageOf(root));
}
