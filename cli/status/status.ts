import { messageOf } from '../../rules/text.ts';
import { UserError } from '../../runtime/errors.ts';
import { sleep } from '../../runtime/wait.ts';
import { reachTemporal } from '../../temporal/reach.ts';
import { type FullStatus, readStatuses, REFRESH_MS } from '../group-status.ts';
import { chooseGroups, describeScope } from '../groups.ts';
import type { OutputOptions } from '../options.ts';
import { jsonLines, liveView, print, printStderr } from '../output.ts';
import type { Session } from '../session.ts';
import { statusLines } from './view.ts';

export async function run(
  session: Session,
  typed: string | undefined,
  { output, watch }: OutputOptions & { watch?: boolean },
): Promise<void> {
  const [groups] = await Promise.all([chooseGroups(session, typed), reachTemporal(session)]);
  if (groups.length === 0) printStderr(`There are no groups in ${describeScope(session)}.`);
  // In a pipe, a countdown would print the whole view again every second.
  const countsDown = !watch || process.stdout.isTTY;
  const render = (statuses: FullStatus[]): string[] => {
    if (output !== 'json') {
      return statusLines(statuses, { bars: watch, nowMs: countsDown ? Date.now() : undefined });
    }
    return typed === undefined ? jsonLines({ items: statuses }) : statuses.flatMap(jsonLines);
  };

  let { statuses, unwatched: problems } = await readStatuses(session, groups);
  if (!watch) {
    print(...render(statuses));
    if (problems.length > 0) throw new UserError(problems.join('\n'));
    return;
  }

  const show = await liveView(process.stdout, output === undefined && process.stdout.isTTY);
  const showProblems = output === 'json' ? await liveView(process.stderr, false) : undefined;
  for (;;) {
    show([...render(statuses), ...(showProblems ? [] : problems)]);
    showProblems?.(problems);
    await sleep(REFRESH_MS);
    try {
      ({ statuses, unwatched: problems } = await readStatuses(session, groups));
    } catch (error) {
      // An outage does not end the watch. The last view stays, with the reason under it.
      const cause = await reachTemporal(session).then(() => messageOf(error), messageOf);
      problems = [`This is out of date. ${cause}`];
    }
  }
}
