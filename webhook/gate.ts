import { LRUCache } from 'lru-cache';
import type { Context } from '../context/context.ts';
import { isTransient } from '../kube/client.ts';
import { readBackup } from '../kube/group-backup.ts';
import type { GroupReader } from '../kube/group-reader.ts';
import { runningDownscale } from '../rules/downscale.ts';
import { groupWorkflowId } from '../rules/ids.ts';
import { DEFAULT_LIMITS, type Situation } from '../rules/ledger.ts';
import { preview, type Question } from '../rules/preview.ts';
import type { GroupId } from '../rules/snapshot.ts';
import { refuse, type Request, type Verdict } from '../rules/verdict.ts';
import { Batcher } from '../runtime/batcher.ts';
import { within } from '../runtime/wait.ts';
import { awaitAdmission } from '../temporal/downscales.ts';
import { refuseFailedCall, refuseUnanswered } from '../temporal/failures.ts';
import type { LedgerView } from '../workflows/contract/messages.ts';
import { type Caller, refuseUnreadable, TOO_BUSY } from './admission-review.ts';
import { Turns } from './turns.ts';

/** A verdict, or a downscale's yes, with the workflow that gave it. */
export type Decided = (Verdict | { kind: 'admitted' }) & { workflowId?: string };

export interface Gate {
  ask(group: GroupId, question: Question, caller: Caller): Promise<Decided>;
}

/** `preparing` ran out of time while it waited for pods, and `unfinished` for any other reason. */
type LastTry = 'refused' | 'preparing' | 'unfinished';

interface Pending extends Question {
  caller: Caller;
  answer: (verdict: Verdict) => void;
  /** Settles when the request needs its turn no longer. */
  done: Promise<unknown>;
}

function isRealEviction({ request, dryRun }: Question): boolean {
  return request.kind === 'eviction' && !dryRun;
}

/** Puts requests to their group, one batch at a time, since a workflow takes only ten updates at once. */
export class GroupGate implements Gate {
  private readonly batches = new Batcher<void, Pending>();
  private readonly turns = new Turns();
  /** By workload UID: how its last request went, unless it was admitted. */
  private readonly lastTries = new LRUCache<string, LastTry>({ max: 10_000 });

  constructor(
    private readonly context: Context,
    private readonly reader: GroupReader,
  ) {}

  async ask(group: GroupId, question: Question, caller: Caller): Promise<Decided> {
    // Pods may take hours to prepare, and waiting for them is no load.
    const waitsForPods = this.lastTry(question.request) === 'preparing';
    let answer: Pending['answer'] = () => undefined;
    const answered = new Promise<Verdict>((resolve) => (answer = resolve));
    const decided = this.decide(group, question, answered);
    const pending = { ...question, caller, answer, done: waitsForPods ? answered : decided };
    void this.batches.call(groupWorkflowId(group), (batch) => this.serve(group, batch), [pending]);
    return decided;
  }

  private async decide(
    group: GroupId,
    { request, dryRun }: Question,
    answered: Promise<Verdict>,
  ): Promise<Decided> {
    const { temporal } = this.context;
    const { askedBy, deadlineMs } = request;
    const verdict = (await within(deadlineMs, answered)) ?? refuseUnanswered(temporal);
    if (verdict.kind !== 'downscaling' || dryRun) {
      return { ...verdict, workflowId: groupWorkflowId(group) };
    }
    const { workflowId } = verdict;
    const admission = await awaitAdmission(temporal, { workflowId, askedBy, deadlineMs });
    if (admission.kind === 'admitted') this.remember(request, undefined);
    else this.remember(request, admission.cause === 'preparing' ? 'preparing' : 'unfinished');
    return { ...admission, workflowId };
  }

  /** Never rejects. A request that already has its answer keeps it. */
  private async serve(group: GroupId, waiting: Pending[]): Promise<void> {
    const batch = await this.waitForTurn(waiting);
    try {
      await this.sendToGroup(group, await this.answerFromLedger(group, batch));
    } catch (error) {
      // A call to Temporal may have to read the cluster's ID first.
      const refusal = isTransient(error)
        ? refuseUnreadable('the cluster', error)
        : refuseFailedCall(this.context.temporal, error);
      for (const { answer } of batch) answer(refusal);
    }
  }

  /** Answers the retries and dry runs that need not enter the history, and returns the rest. */
  private async answerFromLedger(group: GroupId, batch: Pending[]): Promise<Pending[]> {
    const isRetry = ({ request }: Pending): boolean => this.lastTry(request) !== undefined;
    const isPreviewed = ({ request, dryRun }: Pending): boolean =>
      dryRun || request.kind === 'eviction' || this.lastTry(request) === 'refused';
    if (!batch.some((pending) => isRetry(pending) || isPreviewed(pending))) return batch;

    // The ledger first: a permit that ends after this is then seen in the cluster, never in neither.
    const deadlineMs = Math.max(...batch.map(({ request }) => request.deadlineMs));
    const view = await this.context.groups.ledger(group, deadlineMs);
    // A running downscale reads the cluster before each yes, so joining it needs no read.
    const others = batch.filter(({ request, dryRun, answer }) => {
      const mayJoin = view && !view.ledger.pause && !dryRun && request.kind === 'downscale';
      const running = mayJoin ? runningDownscale(view.ledger, request) : undefined;
      if (running) answer({ kind: 'downscaling', workflowId: running.holder });
      return !running;
    });
    if (!others.some(isPreviewed)) return others;

    const verdicts = await this.readSituation(group, view).then(
      (situation) => {
        // The rest of a drain has arrived meanwhile. A read that began before it can only cost a retry.
        const late = this.batches.takeWaiting(groupWorkflowId(group), isRealEviction);
        batch.push(...late);
        others.push(...late);
        return preview(situation, others);
      },
      (error: unknown) => others.map(() => refuseUnreadable(`group ${group.name}`, error)),
    );
    return others.filter((pending, index) => {
      const verdict = isPreviewed(pending) ? verdicts[index] : undefined;
      if (verdict) pending.answer(verdict);
      return !verdict;
    });
  }

  private async readSituation(group: GroupId, view: LedgerView | undefined): Promise<Situation> {
    const { kube } = this.context;
    const ledger = view?.restored ? view.ledger : await readBackup(kube, group, Date.now());
    const read = await this.reader.group(group, ledger.memory?.zones);
    // Only workers ask the application, so a preview goes by what it last told the group.
    const snapshot = { ...read, application: view?.application };
    return { snapshot, ledger, limits: DEFAULT_LIMITS, nowMs: Date.now() };
  }

  /** Returns the requests that may go on. */
  private async waitForTurn(batch: Pending[]): Promise<Pending[]> {
    const queuedAtMs = Date.now();
    // Work that starts after half the time has gone in the queue would mostly be wasted.
    const latestMs = ({ request }: Pending): number => (queuedAtMs + request.deadlineMs) / 2;
    const hasTurn = await this.turns.take({
      latestMs: Math.max(0, ...batch.map(latestMs)),
      hasBegun: batch.some((pending) => this.hasBegun(pending)),
      done: Promise.allSettled(batch.map(({ done }) => done)),
    });
    const mayGo = (pending: Pending): boolean =>
      hasTurn && !pending.caller.hasLeft() && Date.now() < latestMs(pending);
    return this.keepOnly(batch, mayGo);
  }

  /** Tells the other requests to try again. */
  private keepOnly(batch: Pending[], mayGo: (pending: Pending) => boolean): Pending[] {
    return batch.filter((pending) => {
      if (mayGo(pending)) return true;
      // Only `overloaded` has a long Retry-After, which a running downscale would not outlast.
      pending.answer(refuse(this.hasBegun(pending) ? 'busy' : 'overloaded', TOO_BUSY));
      return false;
    });
  }

  private async sendToGroup(group: GroupId, open: Pending[]): Promise<void> {
    const sent = this.keepOnly(open, ({ caller }) => !caller.hasLeft());
    if (sent.length === 0) return;
    const requests = sent.map(({ request }) => request);
    // A grant may come after its caller has given up, and the retry must find it.
    for (const request of requests) this.remember(request, 'unfinished');
    const verdicts = await this.context.groups.ask(group, requests);
    for (const [index, { request, answer }] of sent.entries()) {
      const verdict = verdicts[index] ?? refuse('overloaded', TOO_BUSY);
      if (verdict.kind === 'refused' && !verdict.isTransient) this.remember(request, 'refused');
      answer(verdict);
    }
  }

  private hasBegun({ request }: Pending): boolean {
    return (this.lastTry(request) ?? 'refused') !== 'refused';
  }

  private lastTry(request: Request): LastTry | undefined {
    return request.kind === 'downscale' ? this.lastTries.get(request.workload.uid) : undefined;
  }

  private remember(request: Request, outcome: LastTry | undefined): void {
    if (request.kind === 'downscale') this.lastTries.set(request.workload.uid, outcome);
  }
}
