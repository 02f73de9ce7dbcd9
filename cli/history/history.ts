import type { WorkflowExecutionInfo } from '@temporalio/client';
import { z } from 'zod';
import { formatDuration, formatTime } from '../../rules/time.ts';
import type { TemporalTarget } from '../../temporal/connection.ts';
import { OBSERVATION_WORKFLOW } from '../../workflows/contract/observation.ts';
import { WORKFLOW_TYPES } from '../../workflows/contract/starts.ts';
import { jsonLines, note, type OutputOptions, say, table } from '../output.ts';
import { groupsNamed, listGroups, noSuchGroup } from '../groups.ts';
import { describeScope, reachTemporal, type Session } from '../session.ts';
import { listWorkflows } from '../workflows.ts';

export interface HistoryOptions extends OutputOptions {
  limit: number;
  uiUrl?: URL;
}

const { downscale, follow, rotation } = WORKFLOW_TYPES;
const KINDS = [downscale, follow, rotation, OBSERVATION_WORKFLOW];

// A run begins in the same transaction that ends the one before it.
const HANDOVER_MS = 1000;

const storySchema = z.object({
  namespace: z.string(),
  group: z.string(),
  workload: z.string().optional(),
  summary: z.string(),
  askedBy: z.string(),
  outcome: z.string().optional(),
  reason: z.string().optional(),
});

export interface Entry extends z.infer<typeof storySchema> {
  kind: string;
  outcome: string;
  startedAt: Date;
  endedAt?: Date;
  workflowId: string;
  runId: string;
  link?: string;
}

/** Only the dev server's and Temporal Cloud's can be told from the address. */
function usualUi({ address }: TemporalTarget): URL | undefined {
  if (/^(localhost|127\.0\.0\.1)(:7233)?$/.test(address)) return new URL('http://localhost:8233');
  const isCloud = /\.(tmprl\.cloud|api\.temporal\.io)(:\d+)?$/.test(address);
  return isCloud ? new URL('https://cloud.temporal.io') : undefined;
}

export function linkTo(ui: URL, namespace: string, workflowId: string, runId: string): string {
  const path = ['namespaces', namespace, 'workflows', workflowId, runId].map(encodeURIComponent);
  return [ui.origin + ui.pathname.replace(/\/$/, ''), ...path].join('/');
}

/** A long rotation continues as new, and is still one rotation. */
function firstStart(run: WorkflowExecutionInfo, continued: readonly WorkflowExecutionInfo[]): Date {
  const earlier = continued.find(
    ({ workflowId, startTime, closeTime }) =>
      workflowId === run.workflowId &&
      startTime < run.startTime &&
      Math.abs(Number(closeTime) - Number(run.startTime)) < HANDOVER_MS,
  );
  return earlier ? firstStart(earlier, continued) : run.startTime;
}

function historyLines(entries: readonly Entry[], nowMs: number): string[] {
  const hasPlaces = new Set(entries.map(({ namespace }) => namespace)).size > 1;
  const head = ['STARTED', 'NAMESPACE', 'GROUP', 'WHAT', 'BY', 'OUTCOME', 'TOOK', 'WORKFLOW'];
  const rows = entries.map((entry) => [
    formatTime(entry.startedAt.getTime()),
    hasPlaces ? entry.namespace : '',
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
    const isPlain = reason === undefined || ['done', 'followed', 'grown'].includes(outcome);
    return [lines[index] ?? '', ...(isPlain ? [] : [`  ${reason}`])];
  });
  return [title, ...explained];
}

export async function showHistory(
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
  const keep = ({ memo }: WorkflowExecutionInfo): boolean => {
    const group = storySchema.safeParse(memo).data?.group;
    return group !== undefined && (typed === undefined || [typed, ...named].includes(group));
  };
  const [runs, continued] = await Promise.all([
    listWorkflows(session, KINDS, 'ExecutionStatus != "ContinuedAsNew"', { keep, most: limit }),
    listWorkflows(session, [follow, rotation], 'ExecutionStatus = "ContinuedAsNew"', { keep }),
  ]);
  if (typed !== undefined && named.length + runs.length === 0) {
    throw noSuchGroup(session, groups, typed);
  }

  const { target } = session.temporal;
  const ui = uiUrl ?? usualUi(target);
  const entries = runs.map((run): Entry => {
    const { type: kind, workflowId, runId, status, closeTime: endedAt } = run;
    const story = storySchema.parse(run.memo);
    const outcome = story.outcome ?? status.name.toLowerCase().replace('_', '-');
    const startedAt = firstStart(run, continued);
    const link = ui && linkTo(ui, target.namespace, workflowId, runId);
    return { ...story, kind, outcome, startedAt, endedAt, workflowId, runId, link };
  });
  entries.sort((one, other) => Number(other.startedAt) - Number(one.startedAt));
  if (output === 'json') say(...jsonLines({ items: entries }));
  else if (entries.length > 0) say(...historyLines(entries, Date.now()));
  else note(`Temporal remembers nothing for ${typed ?? describeScope(session)}.`);
}
