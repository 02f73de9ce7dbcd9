import pLimit from 'p-limit';
import type { GroupId } from '../../rules/snapshot.ts';
import { messageOf } from '../../rules/text.ts';
import { SECOND_MS } from '../../rules/time.ts';
import { UserError } from '../../runtime/errors.ts';
import { sleep } from '../../runtime/wait.ts';
import { childStatusQuery } from '../../workflows/contract/messages.ts';
import { liveView } from '../live.ts';
import { jsonLines, note, type OutputOptions, say } from '../output.ts';
import { chooseGroups } from '../groups.ts';
import { describeScope, inTime, reachTemporal, type Session } from '../session.ts';
import { type FullStatus, statusLines, type ViewOptions } from './view.ts';
import { askStatus, notWatched } from '../workflows.ts';

export interface StatusOptions extends OutputOptions {
  watch?: boolean;
}

export interface Survey {
  statuses: FullStatus[];
  /** A line for each group that has no workflow. */
  unwatched: string[];
}

export const REFRESH_MS = SECOND_MS;
const PARALLEL_QUERIES = 16;

async function fullStatus(session: Session, group: GroupId): Promise<FullStatus | string> {
  const status = await askStatus(session, group);
  if (!status) return notWatched(group);
  const running = status.running.map(async (workflowId) => {
    const handle = session.temporal.client.workflow.getHandle(workflowId);
    // It may be just starting.
    const own = await inTime(session, () => handle.query(childStatusQuery)).catch(() => undefined);
    return { workflowId, ...own };
  });
  return { ...status, running: await Promise.all(running) };
}

export async function survey(session: Session, groups: readonly GroupId[]): Promise<Survey> {
  const limit = pLimit(PARALLEL_QUERIES);
  const found = await limit
    .map(groups, (group) => fullStatus(session, group))
    .finally(() => limit.clearQueue());
  return {
    statuses: found.filter((status) => typeof status !== 'string'),
    unwatched: found.filter((status) => typeof status === 'string'),
  };
}

export function surveyLines({ statuses }: Survey, options: ViewOptions): string[] {
  return statuses.flatMap((status) => ['', ...statusLines(status, options)]).slice(1);
}

export async function showStatus(
  session: Session,
  typed: string | undefined,
  { output, watch }: StatusOptions,
): Promise<void> {
  const [groups] = await Promise.all([chooseGroups(session, typed), reachTemporal(session)]);
  if (groups.length === 0) note(`There are no groups in ${describeScope(session)}.`);
  const isCounting = !watch || process.stdout.isTTY;
  const render = (seen: Survey): string[] => {
    if (output !== 'json') {
      return surveyLines(seen, { bars: watch, nowMs: isCounting ? Date.now() : undefined });
    }
    if (typed === undefined) return jsonLines({ items: seen.statuses });
    return seen.statuses.flatMap(jsonLines);
  };

  const first = await survey(session, groups);
  if (!watch) {
    say(...render(first));
    if (first.unwatched.length > 0) throw new UserError(first.unwatched.join('\n'));
    return;
  }

  const show = await liveView(process.stdout, output === undefined && process.stdout.isTTY);
  const warn = output === 'json' ? await liveView(process.stderr, false) : undefined;
  // An outage ends no watch: the last view stays, with the reason under it.
  for (let seen = first, troubles = first.unwatched; ;) {
    show([...render(seen), ...(warn ? [] : troubles)]);
    warn?.(troubles);
    await sleep(REFRESH_MS);
    try {
      seen = await survey(session, groups);
      troubles = seen.unwatched;
    } catch (error) {
      const cause = await reachTemporal(session).then(() => messageOf(error), messageOf);
      troubles = [`This is out of date. ${cause}`];
    }
  }
}
