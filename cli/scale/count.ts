import { KUBECTL_RESENDS, retryWhilePreparing } from '../../activities/hold/retry.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { pathOf } from '../../kube/resources.ts';
import { readScale } from '../../kube/scale.ts';
import { labelOf } from '../../rules/autoscale/references.ts';
import { WRITE_LIFETIME_MS } from '../../rules/permits.ts';
import { formatDuration } from '../../rules/time.ts';
import { UserError } from '../../runtime/errors.ts';
import { print, printStderr } from '../output.ts';
import type { Subject } from '../subject.ts';

/** Returns the previous count. `beforeWrite` runs before each attempt, and may throw to stop. */
export type SetCount = (beforeWrite?: () => Promise<void> | void) => Promise<number>;

/** Waits for as long as the API server may take, since an abandoned write can still be stored. */
export async function writeCount(
  kube: KubeClient,
  { resource, namespace, name }: Subject,
  replicas: number,
  query?: { dryRun: 'All' },
): Promise<void> {
  const path = pathOf(resource, namespace, name, 'scale');
  await kube.patch(path, { spec: { replicas } }, { query, timeoutMs: WRITE_LIFETIME_MS });
}

function withoutPreamble(answer: string): string {
  return answer.replace(/^admission webhook "[^"]*zonegate[^"]*" denied the request: /, '');
}

/** Repeats a write that gets 429 as often as kubectl would, or with `wait` until it is decided. */
export function countSetter(
  kube: KubeClient,
  subject: Subject,
  replicas: number,
  wait: boolean,
): SetCount {
  return async (beforeWrite) => {
    const before = (await readScale(kube, subject))?.replicas ?? 0;
    const startedAtMs = Date.now();
    // `wait` needs no limit here: once a preparation times out, the webhook refuses for good.
    const shouldRetry = (answer: string, resends: number): boolean => {
      const elapsed = formatDuration(Date.now() - startedAtMs);
      printStderr(`Waiting (${elapsed}): ${withoutPreamble(answer)}`);
      return wait || resends < KUBECTL_RESENDS;
    };
    try {
      await retryWhilePreparing(async () => {
        await beforeWrite?.();
        await writeCount(kube, subject, replicas);
      }, shouldRetry);
    } catch (error) {
      if (!hasStatus(error, 403, 429)) throw error;
      const hint = error.status === 429 ? '\nAdd --wait to keep asking.' : '';
      throw new UserError(`${withoutPreamble(error.message)}${hint}`);
    }
    const outcome = before === replicas ? 'is at' : `scaled from ${before} to`;
    print(`${labelOf(subject.reference)} ${outcome} ${replicas}.`);
    return before;
  };
}
