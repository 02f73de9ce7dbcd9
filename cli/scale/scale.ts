import { autoscalersOf, KEDA_PAUSE } from '../../kube/autoscale/autoscalers.ts';
import { holdRecordOn } from '../../kube/autoscale/hold-record.ts';
import { noneIfOutOfReach } from '../../kube/objects.ts';
import { overrideWarning } from '../../rules/autoscale/hold.ts';
import { labelOf } from '../../rules/autoscale/references.ts';
import { formatTime } from '../../rules/time.ts';
import { UserError } from '../../runtime/errors.ts';
import { type ClusterSession, withCluster } from '../connect.ts';
import type { ConnectionOptions } from '../options.ts';
import { warn } from '../output.ts';
import { assertSettable, chooseSubject, type Subject } from '../subject.ts';
import { countSetter } from './count.ts';

export interface ScaleOptions extends ConnectionOptions {
  replicas?: number;
  wait?: boolean;
  for?: number;
  release?: boolean;
}

export async function scale(typed: string, options: ScaleOptions): Promise<void> {
  const { replicas, release, wait = false, for: forMs } = options;
  if (replicas === undefined && !release) throw new UserError('Give --replicas N or --release.');
  await withCluster(options, async (session) => {
    const subject = await chooseSubject(session, typed);
    // Only a hold needs Temporal's client, which is slow to import.
    if (replicas === undefined) return (await import('./hold.ts')).release(session, subject, wait);
    assertSettable(subject);
    const setCount = countSetter(session.kube, subject, replicas, wait);
    if (forMs !== undefined) {
      return (await import('./hold.ts')).hold(session, subject, { replicas, forMs }, setCount);
    }
    await setCount();
    for (const warning of await overrides(session, subject, replicas)) warn(warning);
  });
}

/** Describes each autoscaler that may override the count. */
async function overrides(
  session: ClusterSession,
  subject: Subject,
  replicas: number,
): Promise<string[]> {
  const { namespace, reference } = subject;
  const found = await autoscalersOf(session, namespace, reference).catch(noneIfOutOfReach);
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
