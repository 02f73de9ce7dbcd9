import { autoscalersOf, KEDA_PAUSE } from '../../kube/autoscale/autoscalers.ts';
import { KUBECTL_RESENDS, retryWhilePreparing } from '../../activities/hold/retry.ts';
import { holdRecordOn } from '../../kube/autoscale/hold-record.ts';
import { assertSettable, type Subject } from '../scalable.ts';
import { hasStatus } from '../../kube/client.ts';
import { noneIfOutOfReach } from '../../kube/objects.ts';
import { readScale } from '../../kube/scale.ts';
import { overrideWarning } from '../../rules/autoscale/hold.ts';
import { labelOf } from '../../rules/autoscale/references.ts';
import { formatDuration, formatTime } from '../../rules/time.ts';
import { UserError } from '../../runtime/errors.ts';
import { writeCount } from './count.ts';
import type { SetCount } from './count-and-hold.ts';
import type { ScaleOptions } from '../autoscale/options.ts';
import { note, say } from '../output.ts';
import { chooseSubject, inSession, type Session } from '../subject.ts';

export async function scale(typed: string, options: ScaleOptions): Promise<void> {
  const { replicas, release, wait = false, for: forMs } = options;
  if (replicas === undefined && !release) throw new UserError('Give --replicas N or --release.');
  await inSession(options, async (session) => {
    const subject = await chooseSubject(session, typed);
    if (replicas === undefined) {
      await (await import('./hold.ts')).release(session, subject, wait);
      return;
    }
    assertSettable(subject);
    const setCount: SetCount = (beforeWrite) =>
      scaleThroughGate(session, subject, replicas, wait, beforeWrite);
    if (forMs !== undefined) {
      await (await import('./hold.ts')).hold(session, subject, { replicas, forMs }, setCount);
      return;
    }
    await setCount();
    for (const warning of await overrides(session, subject, replicas)) note(`warning: ${warning}`);
  });
}

/** Returns the count from before. */
async function scaleThroughGate(
  { kube }: Session,
  subject: Subject,
  replicas: number,
  wait: boolean,
  beforeWrite: Parameters<SetCount>[0],
): Promise<number> {
  const label = labelOf(subject.reference);
  const before = (await readScale(kube, subject))?.replicas ?? 0;
  const startedAtMs = Date.now();
  // The gate ends a preparation at its limit, and then refuses for good.
  const goOn = (answer: string, resends: number): boolean => {
    note(`Waiting (${formatDuration(Date.now() - startedAtMs)}): ${withoutPreamble(answer)}`);
    return wait || resends < KUBECTL_RESENDS;
  };
  try {
    await retryWhilePreparing(async () => {
      await beforeWrite?.();
      await writeCount(kube, subject, replicas);
    }, goOn);
  } catch (error) {
    if (!hasStatus(error, 403, 429)) throw error;
    const hint = error.status === 429 ? '\nAdd --wait to keep asking.' : '';
    throw new UserError(`${withoutPreamble(error.message)}${hint}`);
  }
  say(
    before === replicas
      ? `${label} is at ${replicas}.`
      : `${label} scaled from ${before} to ${replicas}.`,
  );
  return before;
}

function withoutPreamble(answer: string): string {
  return answer.replace(/^admission webhook "[^"]*zonegate[^"]*" denied the request: /, '');
}

async function overrides(session: Session, subject: Subject, replicas: number): Promise<string[]> {
  const found = await autoscalersOf(session, subject.namespace, subject.reference).catch(
    noneIfOutOfReach,
  );
  if (Array.isArray(found)) return ['You may not list HPAs, so one may yet override this count.'];
  return [...found.hpas, ...found.scaledObjects].flatMap(({ resource, metadata, bounds }) => {
    const name = labelOf({ kind: resource.kind, name: metadata.name });
    const hold = holdRecordOn(metadata);
    if (hold && hold.replicas !== replicas) {
      const terms = `at ${hold.replicas} until ${formatTime(hold.untilMs)}`;
      return `${name} is held ${terms}. Replace that hold with --for, or end it with --release.`;
    }
    const paused = metadata.annotations[KEDA_PAUSE];
    if (hold || paused === String(replicas)) return [];
    if (paused !== undefined) return `${name} is paused at ${paused}, and will go back to that.`;
    return overrideWarning(name, bounds, replicas, resource.kind !== 'ScaledObject');
  });
}
