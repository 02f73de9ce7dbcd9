import type { Server } from 'node:https';
import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import type { Context } from '../context/context.ts';
import { GroupReader } from '../kube/group-reader.ts';
import { parseDuration, SECOND_MS } from '../rules/time.ts';
import { TransientError } from '../runtime/errors.ts';
import { covers } from '../runtime/settings.ts';
import { within } from '../runtime/wait.ts';
import { measureAcceptDelays } from './accept-delays.ts';
import { AnswerAudit } from './audit.ts';
import { budgetValidationHandler } from './budget-validation.ts';
import { limitBytesInFlight } from './bytes-in-flight.ts';
import { NoDownscaleHandler, PrepareDownscaleHandler } from './downscale.ts';
import { EvictionHandler } from './eviction.ts';
import { type Gate, GroupGate } from './gate.ts';
import { observingHandlers } from './observing.ts';
import { measured, startCountersOfWebhook } from './metrics.ts';
import { zoneGroupAuditHandler } from './zone-group-audit.ts';
import {
  type AdmissionRequest,
  type Answer,
  type Caller,
  describeDenial,
  faultsIn,
  type Handler,
  refuseUnreadable,
  responseTo,
  reviewSchema,
} from './admission-review.ts';

const DEFAULT_TIMEOUT_MS = 10 * SECOND_MS;
const LONGEST_TIMEOUT_MS = 30 * SECOND_MS;
// A handler's own refusal says more than ours, so it gets a head start.
const HANDLER_LEAD_MS = 200;

const querySchema = z.object({ timeout: z.string() });

/** The API server rounds its `?timeout=` up to a whole second, and the answer must still travel. */
function timesOf(query: unknown, delayMs: number): Omit<Caller, 'hasLeft'> {
  const stated = parseDuration(querySchema.safeParse(query).data?.timeout ?? '');
  const timeoutMs = Math.min(stated || DEFAULT_TIMEOUT_MS, LONGEST_TIMEOUT_MS);
  const limitMs = Math.max(timeoutMs - 1.2 * SECOND_MS, timeoutMs / 2);
  return {
    deadlineMs: Date.now() + Math.max(limitMs - delayMs, limitMs / 8),
    firstReadByMs: Date.now() - delayMs + limitMs / 2,
  };
}

async function answerInTime(
  handler: Handler,
  request: AdmissionRequest,
  caller: Caller,
): Promise<Answer> {
  const { deadlineMs } = caller;
  try {
    const answering = handler.answer(request, {
      ...caller,
      deadlineMs: deadlineMs - HANDLER_LEAD_MS,
    });
    const answer = await within(deadlineMs, answering);
    if (answer) return answer;
    throw new TransientError('the Kubernetes API server did not answer in time');
  } catch (error) {
    return handler.refusal(request, refuseUnreadable('it', error));
  }
}

function outOfScope({ namespace }: AdmissionRequest): Answer {
  const warning = `Zonegate does not watch namespace ${namespace}, and has not checked this.`;
  return { allowed: true, outcome: 'out-of-scope', warnings: [warning] };
}

export function addAdmissionRoutes(server: FastifyInstance<Server>, context: Context): void {
  limitBytesInFlight(server);
  const reader = new GroupReader(context);
  const takeDelayMs = measureAcceptDelays(server.server);
  const handlersWith = (gate: Gate): Record<string, Handler> => ({
    'prepare-downscale': new PrepareDownscaleHandler(context, reader, gate),
    'no-downscale': new NoDownscaleHandler(context, reader),
    'pod-eviction': new EvictionHandler(context, reader, gate),
    'zpdb-validation': budgetValidationHandler,
    'zonegroup-audit': zoneGroupAuditHandler(context),
  });
  // An observer decides nothing, so it has nothing to answer for.
  const audit = context.settings.observeOnly ? undefined : new AnswerAudit(context);
  const handlers = context.settings.observeOnly
    ? observingHandlers(context, reader, handlersWith)
    : handlersWith(new GroupGate(context, reader));

  for (const [webhook, handler] of Object.entries(handlers)) {
    startCountersOfWebhook(webhook);
    server.post(`/admission/${webhook}`, async ({ body, query, socket }, reply) => {
      const caller = { ...timesOf(query, takeDelayMs(socket)), hasLeft: () => socket.destroyed };
      const review = reviewSchema.safeParse(body);
      if (!review.success) {
        return reply
          .code(400)
          .send({ message: `This is no AdmissionReview: ${faultsIn(review.error)}` });
      }
      const { request } = review.data;
      const answer = await measured(webhook, async () =>
        covers(context.settings, request.namespace)
          ? answerInTime(handler, request, caller)
          : outOfScope(request),
      );

      const { uid: requestUid, namespace, name } = request;
      const { outcome, workflowId } = answer;
      const about = {
        requestUid,
        workflowId,
        webhook,
        namespace,
        name,
        user: request.userInfo.username,
        outcome,
      };
      context.log[outcome === 'passed' ? 'debug' : 'info'](
        about,
        answer.allowed ? 'Allowed' : describeDenial(answer),
      );
      audit?.record(request, answer);
      return responseTo(review.data, answer);
    });
  }
}
