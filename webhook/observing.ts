import { z } from 'zod';
import type { Context } from '../context/context.ts';
import type { EventSubject } from '../kube/events.ts';
import type { GroupReader } from '../kube/group-reader.ts';
import { Observations } from '../context/observations.ts';
import { BUDGETS, PODS, WORKLOAD_RESOURCES } from '../kube/resources.ts';
import { runningDownscale } from '../rules/downscale.ts';
import { DEFAULT_LIMITS, emptyLedger } from '../rules/ledger.ts';
import type { Observation } from '../rules/observation.ts';
import type { Question } from '../rules/preview.ts';
import { reconcile } from '../rules/reconcile.ts';
import type { GroupId, Snapshot } from '../rules/snapshot.ts';
import { SECOND_MS } from '../rules/time.ts';
import { refuse, type Verdict } from '../rules/verdict.ts';
import { describeChange, type WorkloadRef, zoneName } from '../rules/workload.ts';
import { Batcher } from '../runtime/batcher.ts';
import { within } from '../runtime/wait.ts';
import { isDryEviction } from './eviction.ts';
import type { Gate } from './gate.ts';
import {
  type AdmissionRequest,
  type Answer,
  type Caller,
  describeDenial,
  type Handler,
  PASS,
} from './admission-review.ts';

// The cluster must be read before the answer, since afterwards it shows the request carried out.
const LONGEST_WAIT_MS = 2 * SECOND_MS;

const UNDECIDED: Answer = { allowed: true, outcome: 'undecided' };

const uidSchema = z.object({ metadata: z.object({ uid: z.string() }) });

/** The request that a handler put to the gate. */
interface Asked {
  group: GroupId;
  workload?: WorkloadRef;
  /** Completes "Would admit the request to ...". */
  deed: string;
  /** What admitting it would have led to. */
  effect: string;
}

/** Decides one request by the group's rule on a live read, and never asks Temporal. */
class ObservingGate implements Gate {
  asked?: Asked;

  constructor(private readonly read: (group: GroupId) => Promise<Snapshot>) {}

  async ask(group: GroupId, { request }: Question): Promise<Verdict> {
    const snapshot = await this.read(group);
    const situation = { snapshot, ledger: emptyLedger(), limits: DEFAULT_LIMITS };
    const { verdicts, ledger } = reconcile({ ...situation, nowMs: Date.now() }, [request]);
    if (request.kind === 'eviction') {
      const zone = snapshot.zones.find(({ pods }) => pods.some(({ uid }) => uid === request.uid));
      const effect = `budget ${request.budget} has room`;
      this.asked = { group, workload: zone?.workload, deed: `evict ${request.pod}`, effect };
    } else if (request.kind === 'downscale') {
      const { workload, from, to } = request;
      const order = runningDownscale(ledger, request)?.order;
      const effect = order?.preparation
        ? `it would first prepare ${order.leaving} (POST ${order.preparation.endpoint.path})`
        : 'no pod needs preparing';
      const deed = `shrink ${zoneName(workload)} ${describeChange(from, to)}`;
      this.asked = { group, workload, deed, effect };
    }
    return verdicts[0] ?? refuse('unreadable', 'the rules gave no verdict');
  }
}

function subjectOf(request: AdmissionRequest): EventSubject {
  const { resource, namespace, name, oldObject, object } = request;
  const known = [...Object.values(WORKLOAD_RESOURCES), BUDGETS];
  const { apiVersion, kind } = known.find(({ plural }) => plural === resource.resource) ?? PODS;
  const uid = uidSchema.safeParse(oldObject ?? object).data?.metadata.uid ?? '';
  return { apiVersion, kind, namespace, name, uid };
}

function operationOf({ resource, subResource }: AdmissionRequest): Observation['operation'] {
  if (resource.resource === BUDGETS.plural) return 'budget';
  return subResource === 'eviction' ? 'eviction' : 'downscale';
}

/** Undefined where Zonegate would have had no part in the request. */
function observationOf(
  request: AdmissionRequest,
  answer: Answer,
  asked: Asked | undefined,
): Observation | undefined {
  const about = { operation: operationOf(request), askedBy: request.userInfo.username };
  if (!answer.allowed) {
    const deed = asked?.deed ?? answer.deed ?? `store ${BUDGETS.kind} ${request.name}`;
    const summary = `Would refuse to ${deed}`;
    return { ...about, outcome: 'would-refuse', summary, reason: answer.reason };
  }
  if (!asked) return undefined;
  const summary = `Would admit the request to ${asked.deed}`;
  return { ...about, outcome: 'would-admit', summary, reason: asked.effect };
}

/**
 * The handlers for `--observe-only`. Each passes its request to the real handler as a dry run,
 * records the answer, and allows the request whatever that was.
 */
export function observingHandlers(
  context: Context,
  reader: GroupReader,
  handlersWith: (gate: Gate) => Record<string, Handler>,
): Record<string, Handler> {
  const observations = new Observations(context);
  const snapshots = new Batcher<Snapshot>();
  const read = (group: GroupId): Promise<Snapshot> =>
    snapshots.call(`${group.namespace} ${group.name}`, () => reader.group(group));

  const observe = async (
    webhook: string,
    request: AdmissionRequest,
    caller: Caller,
  ): Promise<Answer> => {
    const gate = new ObservingGate(read);
    const handler = handlersWith(gate)[webhook];
    const answering = handler?.answer({ ...request, dryRun: true }, caller);
    const limitMs = Math.min(caller.deadlineMs, Date.now() + LONGEST_WAIT_MS);
    const answer = answering && (await within(limitMs, answering));
    // A stale request is not about the stored object, so there is nothing to record.
    if (!answer || answer.outcome === 'stale') return UNDECIDED;
    const observation = observationOf(request, answer, gate.asked);
    // An observer must not mutate an object, so a patch is dropped.
    if (!observation) return answer.allowed && answer.patch ? PASS : answer;

    const { group, workload } = gate.asked ?? {};
    const subject = workload ?? subjectOf(request);
    const isDryRun = Boolean(request.dryRun) || isDryEviction(request);
    if (!isDryRun) observations.record(subject, group?.name, observation);
    const warnings = answer.allowed
      ? answer.warnings
      : [`Zonegate only observes. Otherwise it would answer: ${describeDenial(answer)}`];
    return { allowed: true, outcome: observation.outcome, warnings };
  };

  return Object.fromEntries(
    Object.keys(handlersWith(new ObservingGate(read))).map((webhook) => [
      webhook,
      {
        answer: (request, caller) => observe(webhook, request, caller),
        refusal: (_request, { reason }) => ({
          ...UNDECIDED,
          warnings: [`Zonegate only observes, and could not decide this: ${reason}.`],
        }),
      } satisfies Handler,
    ]),
  );
}
