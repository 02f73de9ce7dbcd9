import { z } from 'zod';
import { printable } from '../rules/text.ts';

export const reviewSchema = z.object({
  apiVersion: z.enum(['admission.k8s.io/v1', 'admission.k8s.io/v1beta1']),
  request: z.object({
    uid: z.string().min(1).max(256),
    resource: z.object({ group: z.string().default(''), resource: z.string() }),
    subResource: z.string().default(''),
    namespace: z.string().default(''),
    name: z.string().default(''),
    operation: z.string(),
    userInfo: z.object({ username: z.string().default('someone') }).prefault({}),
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
}

interface Denial extends Remarks {
  allowed: false;
  code: 400 | 403 | 429;
  message: string;
  /** Makes client-go send the request again by itself. */
  retry?: boolean;
}

export type Answer = (Remarks & { allowed: true }) | Denial;

/** One of the four webhooks. */
export interface Handler {
  answer(request: AdmissionRequest, deadlineMs: number): Promise<Answer>;
  /** For when `answer` fails or runs out of time. */
  refusal(request: AdmissionRequest, reason: string): Answer;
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
        message: printable(answer.message),
        details: answer.retry ? { retryAfterSeconds: 1 } : undefined,
      };
  const warnings = answer.warnings?.map(printable);
  const response = { uid: request.uid, allowed: answer.allowed, status, warnings };
  return { apiVersion, kind: 'AdmissionReview', response };
}
