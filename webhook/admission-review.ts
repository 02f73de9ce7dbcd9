import { z } from 'zod';
import { isTransient } from '../kube/client.ts';
import { messageOf, printable, truncated } from '../rules/text.ts';
import { type Refusal, refuse } from '../rules/verdict.ts';
import { OverloadError } from '../runtime/errors.ts';
import type { Workload } from '../rules/workload.ts';

// Longer than any name of an object. These texts reach logs, Events, permits and histories.
const LONGEST_TEXT = 256;

export const shortText = z.string().transform((text) => truncated(text, LONGEST_TEXT));

export const reviewSchema = z.object({
  apiVersion: z.enum(['admission.k8s.io/v1', 'admission.k8s.io/v1beta1']),
  request: z.object({
    uid: z.string().min(1).max(LONGEST_TEXT),
    resource: z.object({ group: shortText.default(''), resource: shortText }),
    subResource: shortText.default(''),
    namespace: shortText.default(''),
    name: shortText.default(''),
    operation: shortText,
    userInfo: z.object({ username: shortText.default('someone') }).prefault({}),
    object: z.unknown().optional(),
    oldObject: z.unknown().optional(),
    dryRun: z.boolean().nullish(),
  }),
});

export type AdmissionReview = z.infer<typeof reviewSchema>;
export type AdmissionRequest = AdmissionReview['request'];

interface Remarks {
  /** For metrics and logs: `passed`, `admitted`, `bypassed`, or the cause of a refusal. */
  outcome: string;
  workflowId?: string;
  warnings?: string[];
  /** Completes "Cannot ...". */
  deed?: string;
  /** The zone that was asked about. Only an answer that has one can enter its group's history. */
  workload?: Workload;
  /** The pod that an admitted eviction is for. */
  podUid?: string;
}

export interface Denial extends Remarks {
  allowed: false;
  code: 400 | 403 | 429;
  reason: string;
  /** Makes client-go send the request again by itself, up to ten times. */
  retryAfterSeconds?: number;
}

interface Approval extends Remarks {
  allowed: true;
  /** A JSON patch of the object. */
  patch?: object[];
}

export type Answer = Approval | Denial;

export interface Caller {
  deadlineMs: number;
  /** Half way to the deadline, from when its connection began to wait. Later work is mostly wasted. */
  firstReadByMs: number;
  hasLeft: () => boolean;
}

/** One of the webhooks. */
export interface Handler {
  answer(request: AdmissionRequest, caller: Caller): Promise<Answer>;
  /** For when `answer` fails or runs out of time. */
  refusal(request: AdmissionRequest, refusal: Refusal): Answer;
}

export function describeDenial({ deed, reason }: Denial): string {
  return deed === undefined ? `${reason}.` : `Cannot ${deed}: ${reason}.`;
}

export function faultsIn(error: z.ZodError): string {
  return error.issues
    .slice(0, 3)
    .map(({ path, message }) => truncated(`${path.join('.') || 'body'}: ${message}`, LONGEST_TEXT))
    .join('; ');
}

export const TOO_BUSY = 'Zonegate is busy with other requests; try again';

export function refuseUnreadable(what: string, error: unknown): Refusal {
  if (error instanceof OverloadError) return refuse('overloaded', TOO_BUSY);
  const cause = error instanceof z.ZodError ? faultsIn(error) : messageOf(error);
  const refusal = refuse('unreadable', `${what} cannot be read: ${cause}`);
  return { ...refusal, isTransient: isTransient(error) };
}

export const PASS: Answer = { allowed: true, outcome: 'passed' };

const STATUS_REASONS = { 400: 'BadRequest', 403: 'Forbidden', 429: 'TooManyRequests' };

export function responseTo({ apiVersion, request }: AdmissionReview, answer: Answer): object {
  const status = answer.allowed
    ? undefined
    : {
        status: 'Failure',
        code: answer.code,
        reason: STATUS_REASONS[answer.code],
        message: printable(describeDenial(answer)),
        details: answer.retryAfterSeconds && { retryAfterSeconds: answer.retryAfterSeconds },
      };
  const warnings = answer.warnings?.map(printable);
  const patch = answer.allowed && answer.patch;
  const mutation = patch && {
    patchType: 'JSONPatch',
    patch: Buffer.from(JSON.stringify(patch)).toString('base64'),
  };
  const response = { uid: request.uid, allowed: answer.allowed, status, warnings, ...mutation };
  return { apiVersion, kind: 'AdmissionReview', response };
}
