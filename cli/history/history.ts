import { z } from 'zod';
import { formatDuration, formatTime } from '../../rules/time.ts';
import { listWorkflows, queryByIds, type WorkflowInfo } from '../../temporal/calls.ts';
import { reachTemporal } from '../../temporal/reach.ts';
import { OBSERVATION_WORKFLOW } from '../../workflows/contract/observation.ts';
import { WORKFLOW_TYPES } from '../../workflows/contract/starts.ts';
import { describeScope, groupsNamed, listGroups, noSuchGroup } from '../groups.ts';
import type { OutputOptions } from '../options.ts';
import { jsonLines, print, printStderr, table } from '../output.ts';
import type { Session } from '../session.ts';

interface HistoryOptions extends OutputOptions {
  limit: number;
  uiUrl?: URL;
}

const { downscale, follow, rotation } = WORKFLOW_TYPES;
const KINDS = [downscale, follow, rotation, OBSERVATION_WORKFLOW];
const CONTINUING = [follow, rotation];

// A run begins in the same transaction that ends the one before it.
const HANDOVER_MS = 1000;

const memoSchema = z.object({
  namespace: z.string(),
  group: z.string(),
  workload: z.string().optional(),
  summary: z.string(),
  askedBy: z.string(),
  outcome: z.string().optional(),
  reason: z.string().optional(),
});

interface Entry extends z.infer<typeof memoSchema> {
  kind: string;
  outcome: string;
  startedAt: Date;
  endedAt?: Date;
  workflowId: string;
  runId: string;
  link?: string;
}

/** The address gives away the Web UI only for the dev server and for Temporal Cloud. */
function guessUi(address: string): URL | undefined {
  if (/^(localhost|127\.0\.0\.1)(:7233)?$/.test(address)) return new URL('http://localhost:8233');
  const isCloud = /\.(tmprl\.cloud|api\.temporal\.io)(:\d+)?$/.test(address);
  return isCloud ? new URL('https://cloud.temporal.io') : undefined;
}

export function linkTo(ui: URL, namespace: string, workflowId: string, runId: string): string {
  const path = ['namespaces', namespace, 'workflows', workflowId, runId].map(encodeURIComponent);
  return [ui.origin + ui.pathname.replace(/\/$/, ''), ...path].join('/');
}

/** A workflow that has continued as new is listed once, with the start of its first run. */
function firstStart(run: WorkflowInfo, continued: readonly WorkflowInfo[]): Date {
  const earlier = continued.find(
    ({ workflowId, startTime, closeTime }) =>
      workflowId === run.workflowId &&
      startTime < run.startTime &&
      Math.abs(Number(closeTime) - Number(run.startTime)) < HANDOVER_MS,
  );
  return earlier ? firstStart(earlier, continued) : run.startTime;
}

function historyLines(entries: readonly Entry[], nowMs: number): string[] {
  const spansNamespaces = new Set(entries.map(({ namespace }) => namespace)).size > 1;
  const head = ['STARTED', 'NAMESPACE', 'GROUP', 'WHAT', 'BY', 'OUTCOME', 'TOOK', 'WORKFLOW'];
  const rows = entries.map((entry) => [
    formatTime(entry.startedAt.getTime()),
    spansNamespaces ? entry.namespace : '',
    entry.group,
    entry.summary,
    entry.askedBy,
    entry.outcome,
    entry.kind === OBSERVATION_WORKFLOW
      ? ''
      : formatDuration((entry.endedAt?.getTime() ?? nowMs) - entry.startedAt.getTime()),
    entry.link ?? entry.workflowId,
  ]);
  const [title = '', ...lines] = table(head, rows);
  const explained = entries.flatMap(({ outcome, reason }, index) => {
    const needsNoReason = reason === undefined || ['done', 'followed', 'grown'].includes(outcome);
    return [lines[index] ?? '', ...(needsNoReason ? [] : [`  ${reason}`])];
  });
  return [title, ...explained];
}

export async function run(
  session: Session,
  typed: string | undefined,
  { limit, output, uiUrl }: HistoryOptions,
): Promise<void> {
  const [groups] = await Promise.all([
    typed === undefined ? [] : listGroups(session),
    reachTemporal(session),
  ]);
  const named = typed === undefined ? [] : groupsNamed(groups, typed).map(({ name }) => name);
  // A group that has been deleted still has its history.
  const keep = ({ memo }: WorkflowInfo): boolean => {
    const group = memoSchema.safeParse(memo).data?.group;
    return group !== undefined && (typed === undefined || [typed, ...named].includes(group));
  };
  const lastRuns = queryByIds(session.settings, KINDS, 'ExecutionStatus != "ContinuedAsNew"');
  const earlierRuns = queryByIds(
    session.settings,
    CONTINUING,
    'ExecutionStatus = "ContinuedAsNew"',
  );
  const [runs, continued] = await Promise.all([
    listWorkflows(session, lastRuns, { keep, limit }),
    listWorkflows(session, earlierRuns, { keep }),
  ]);
  if (typed !== undefined && named.length + runs.length === 0) {
    throw noSuchGroup(session, groups, typed);
  }

  const { target } = session.temporal;
  const ui = uiUrl ?? guessUi(target.address);
  const entries = runs.map((run): Entry => {
    const { type: kind, workflowId, runId, status, closeTime: endedAt } = run;
    const memo = memoSchema.parse(run.memo);
    const outcome = memo.outcome ?? status.name.toLowerCase().replace('_', '-');
    const startedAt = firstStart(run, continued);
    const link = ui && linkTo(ui, target.namespace, workflowId, runId);
    return { ...memo, kind, outcome, startedAt, endedAt, workflowId, runId, link };
  });
  entries.sort((one, other) => Number(other.startedAt) - Number(one.startedAt));
  if (output === 'json') print(...jsonLines({ items: entries }));
  else if (entries.length > 0) print(...historyLines(entries, Date.now()));
  else printStderr(`Temporal remembers nothing for ${typed ?? describeScope(session)}.`);
}
