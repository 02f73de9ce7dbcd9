import { userInfo } from 'node:os';
import { z } from 'zod';
import type { KubeClient } from '../kube/client.ts';
import { SECOND_MS } from '../rules/time.ts';
import { undefinedIfThrows } from '../runtime/errors.ts';

// A pause is urgent, and must not wait long for the user's name.
const TIMEOUT_MS = 3 * SECOND_MS;

const reviewSchema = z.object({
  status: z.object({ userInfo: z.object({ username: z.string().min(1) }) }),
});

/** The `by` of a signal: who the API server takes the user for, else the local user. */
export async function userName(kube: KubeClient): Promise<string> {
  const review = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
  const answer = await kube
    .create('/apis/authentication.k8s.io/v1/selfsubjectreviews', review, { timeoutMs: TIMEOUT_MS })
    .catch(() => undefined);
  // This throws in a container whose user ID has no name.
  const localUser = undefinedIfThrows(() => userInfo().username);
  return (
    reviewSchema.safeParse(answer).data?.status.userInfo.username ?? localUser ?? 'an unknown user'
  );
}
