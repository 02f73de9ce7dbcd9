import { z } from 'zod';
import { formatDuration, formatTime } from '../../rules/time.ts';
import { listWorkflows, queryByIds, type WorkflowInfo } from '../../temporal/calls.ts';
import { reachTemporal } from '../../temporal/reach.ts';
import { AUDIT_PREFIX } from '../../workflows/contract/audit.ts';
import { OBSERVATION_WORKFLOW } from '../../workflows/contract/observation.ts';
import { describeScope, groupsNamed, listGroups, noSuchGroup } from '../groups.ts';
import type { OutputOptions } from '../options.ts';
import { jsonLines, print, printStderr, table } from '../output.ts';
import type { Session } from '../session.ts';
import { AUDIT_KINDS, KINDS, OPERATION_KINDS } from './kinds.ts';

interface HistoryOptions extends OutputOptions {
  limit: number;
  kind?: string[];
  uiUrl?: URL;
}

// These kinds of workflow continue as new.
const CONTINUING = ['follow', 'rotation'];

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
  // Only an audit entry has these.
  action: z.string().optional(),
  atMs: z.number().optional(),
  isAuthenticated: z.boolean().optional(),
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

/** The Web UI's URL follows from the address only for the dev server and for Temporal Cloud. */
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

function describeAsker({ askedBy, isAuthenticated }: Entry): string {
  if (isAuthenticated === undefined) return askedBy;
  return `${askedBy} (${isAuthenticated ? 'authenticated' : 'claimed'})`;
}

function historyLines(entries: readonly Entry[], nowMs: number): string[] {
  const spansNamespaces = new Set(entries.map(({ namespace }) => namespace)).size > 1;
  const head = ['STARTED', 'NAMESPACE', 'GROUP', 'WHAT', 'BY', 'OUTCOME', 'TOOK', 'WORKFLOW'];
  const rows = entries.map((entry) => [
    formatTime(entry.startedAt.getTime()),
    spansNamespaces ? entry.namespace : '',
    entry.group,
    entry.summary,
    describeAsker(entry),
    entry.outcome,
    [OBSERVATION_WORKFLOW, AUDIT_PREFIX].includes(entry.kind)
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
  { limit, kind: kinds = KINDS, output, uiUrl }: HistoryOptions,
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
  const keepEntry = (run: WorkflowInfo): boolean =>
    keep(run) && (kinds.includes(AUDIT_PREFIX) || kinds.includes(String(run.memo?.action)));
  const list = async (
    prefixes: string[],
    condition: string,
    options: Parameters<typeof listWorkflows>[2],
  ): Promise<WorkflowInfo[]> =>
    prefixes.length === 0
      ? []
      : listWorkflows(session, queryByIds(session.settings, prefixes, condition), options);
  const chosen = (among: string[]): string[] => among.filter((kind) => kinds.includes(kind));
  const isLast = 'ExecutionStatus != "ContinuedAsNew"';
  // The limit applies to each list, so that a drain's audit entries cannot crowd out the downscales.
  const [operations, audited, continued] = await Promise.all([
    list(chosen(OPERATION_KINDS), isLast, { keep, limit }),
    list(chosen(AUDIT_KINDS).length > 0 ? [AUDIT_PREFIX] : [], isLast, { keep: keepEntry, limit }),
    list(chosen(CONTINUING), 'ExecutionStatus = "ContinuedAsNew"', { keep }),
  ]);
  const runs = [...operations, ...audited];
  if (typed !== undefined && named.length + runs.length === 0) {
    throw noSuchGroup(session, groups, typed);
  }

  const { target } = session.temporal;
  const ui = uiUrl ?? guessUi(target.address);
  const entries = runs.map((run): Entry => {
    const { type, workflowId, runId, status, closeTime: endedAt } = run;
    const { atMs, ...memo } = memoSchema.parse(run.memo);
    const kind = memo.action === undefined ? type : AUDIT_PREFIX;
    // An audit entry that was given no reason repeats its summary in that field.
    const reason = memo.reason === memo.summary ? undefined : memo.reason;
    const outcome = memo.outcome ?? status.name.toLowerCase().replace('_', '-');
    const startedAt = atMs === undefined ? firstStart(run, continued) : new Date(atMs);
    const link = ui && linkTo(ui, target.namespace, workflowId, runId);
    return { ...memo, reason, kind, outcome, startedAt, endedAt, workflowId, runId, link };
  });
  entries.sort((one, other) => Number(other.startedAt) - Number(one.startedAt));
  if (output === 'json') print(...jsonLines({ items: entries }));
  else if (entries.length > 0) print(...historyLines(entries, Date.now()));
  else {
    const what = kinds === KINDS ? 'nothing' : 'nothing of that kind';
    printStderr(`Temporal remembers ${what} for ${typed ?? describeScope(session)}.`);
  }
}
