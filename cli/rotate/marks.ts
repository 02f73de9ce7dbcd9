import pLimit from 'p-limit';
import { hasStatus } from '../../kube/client.ts';
import { parsePod } from '../../kube/pod.ts';
import { pathOf, PODS } from '../../kube/resources.ts';
import { forceMark, KEYS } from '../../rules/keys.ts';
import type { Pod } from '../../rules/snapshot.ts';
import { messageOf } from '../../rules/text.ts';
import { UserError } from '../../runtime/errors.ts';
import { print } from '../output.ts';
import type { Session } from '../session.ts';
import type { Target } from './targets.ts';

const PARALLEL_MARKS = 16;

async function mark({ kube }: Session, pod: Pod, value: string): Promise<void> {
  const { namespace, name, uid } = pod;
  const path = pathOf(PODS, namespace, name);
  try {
    await kube.patch(path, { metadata: { uid, annotations: { [KEYS.rotate]: value } } });
  } catch (error) {
    if (!hasStatus(error, 404, 409, 422)) throw error;
    // A pod that was replaced meanwhile needs no mark, but a policy's denial is a 422 as well.
    const found = await kube.find(path);
    if (found !== undefined && parsePod(found).uid === uid) throw error;
  }
}

/** Tries every pod, so that the output tells which are marked even where some are refused. */
export async function markAll(
  session: Session,
  targets: Target[],
  { dryRun, force }: { dryRun?: boolean; force?: boolean },
): Promise<void> {
  const failures = await pLimit(PARALLEL_MARKS).map(targets, async ({ pod }) => {
    try {
      // A plain mark must not overwrite an existing one, which may be forced.
      const keepsMark = pod.replaceFor !== undefined && !force;
      if (!dryRun && !keepsMark) await mark(session, pod, force ? forceMark(pod.uid) : 'true');
      return undefined;
    } catch (error) {
      return `Cannot mark pod/${pod.name}: ${messageOf(error)}`;
    }
  });
  const marked = targets.filter((_, index) => failures[index] === undefined);
  const outcome = `marked for ${force ? 'forced ' : ''}rotation${dryRun ? ' (dry run)' : ''}`;
  print(...marked.map(({ pod }) => `pod/${pod.name} ${outcome}`));
  if (marked.length < targets.length) throw new UserError(failures.filter(Boolean).join('\n'));
}
