import { GroupReader } from '../../kube/group-reader.ts';
import { readBackup } from '../../kube/group-backup.ts';
import { forecast, type Step, type PlannedChange, type PacingWait } from '../../rules/forecast.ts';
import { DEFAULT_LIMITS } from '../../rules/ledger.ts';
import { valueOr } from '../../rules/parsed.ts';
import type { Snapshot } from '../../rules/snapshot.ts';
import type { GroupStatus } from '../../rules/status.ts';
import { listOf } from '../../rules/text.ts';
import { formatDuration, formatTime } from '../../rules/time.ts';
import { scaledThrough, zoneName } from '../../rules/workload.ts';
import { UserError } from '../../runtime/errors.ts';
import { reachTemporal } from '../../temporal/reach.ts';
import type { LedgerView } from '../../workflows/contract/messages.ts';
import { queryLedger, queryStatus } from '../group-status.ts';
import { chooseGroup, type Group, isNamed } from '../groups.ts';
import type { OutputOptions } from '../options.ts';
import { jsonLines, print, printStderr, table, warn } from '../output.ts';
import type { Session } from '../session.ts';

const PREFIXES: Partial<Record<Step['action'], string>> = { wait: 'waits: ', stuck: 'is stuck: ' };

function plannedChange({ name, workloads }: Group, typed: string, count: number): PlannedChange {
  // A group's name is enough if all its zones take their count from one source.
  const sources = new Set(workloads.map((one) => JSON.stringify(scaledThrough(one) ?? one.uid)));
  const workload =
    workloads.find((one) => isNamed(one, typed)) ?? (sources.size === 1 ? workloads[0] : undefined);
  if (!workload) {
    const zones = workloads.map(zoneName).join(', ');
    throw new UserError(`With --replicas, name one zone of group ${name}: ${zones}.`);
  }
  const source = scaledThrough(workload);
  if (source) {
    const verb = source.kind === 'ZoneGroup' ? 'follows' : 'mirrors';
    printStderr(
      `${workload.name} ${verb} ${source.kind} ${source.name}, so this plan scales that.`,
    );
  }
  return { zone: zoneName(workload), count };
}

function isPacing({ operation, cause }: GroupStatus['waits'][number]): boolean {
  return operation === 'rotation' && ['batch-wait', 'soak', 'window'].includes(cause);
}

/** A plan needs only the cluster, so it also works before Zonegate is installed. */
async function readLedger(
  session: Session,
  group: Group,
): Promise<Pick<LedgerView, 'ledger' | 'application'> & { pacing?: PacingWait }> {
  const view = await reachTemporal(session)
    .then(() => queryLedger(session, group))
    .catch(() => undefined);
  if (view?.restored) {
    const status = await queryStatus(session, group);
    const { reason = '', until } = status?.waits.find(isPacing) ?? {};
    return { ...view, pacing: until ? { reason, untilMs: Date.parse(until) } : undefined };
  }
  warn("The group's workflow cannot be asked, so a back-off or a soak is left out.");
  return { ledger: await readBackup(session.kube, group, Date.now()) };
}

/** Writes consecutive ordinals as `a-3 to a-9`. */
function describePods(pods: readonly string[]): string {
  const ordinals = pods.map((name) => Number(/-(\d+)$/.exec(name)?.[1]));
  const isRange = ordinals.every((ordinal, index) => ordinal === (ordinals[0] ?? 0) + index);
  return isRange && pods.length > 2 ? `${pods[0] ?? ''} to ${pods.at(-1) ?? ''}` : listOf(pods);
}

export function planLines(steps: readonly Step[], nowMs: number): string[] {
  const last = steps.at(-1);
  if (!last) return ['Nothing would happen.'];
  const rows = steps.map(({ atMs, zone, action, text, pods }) => [
    atMs > nowMs ? `+${formatDuration(atMs - nowMs)}` : 'now',
    zone,
    describePods(pods),
    (PREFIXES[action] ?? '') + text,
  ]);
  const when = last.atMs > nowMs ? `${formatTime(last.atMs)} at the earliest` : 'once';
  const end =
    last.action === 'stuck'
      ? 'It would not finish by itself.'
      : `Done at ${when}, plus the time that pods take to prepare, stop and start.`;
  return [...table(['WHEN', 'ZONE', 'PODS', 'STEP'], rows), '', end];
}

function warnOfPacing({ zones }: Snapshot, steps: readonly Step[]): void {
  const isGated = zones.some(({ workload }) => {
    const { window, healthQuery } = valueOr(workload.settings.pacing, {});
    return window !== undefined || healthQuery !== undefined;
  });
  if (isGated && steps.some(({ action }) => action === 'rotate')) {
    warn('The maintenance window or health gate may hold the rotation longer.');
  }
}

export async function run(
  session: Session,
  typed: string,
  { replicas, output }: OutputOptions & { replicas?: number },
): Promise<void> {
  const group = await chooseGroup(session, typed);
  const change = replicas === undefined ? undefined : plannedChange(group, typed, replicas);
  const { ledger, application, pacing } = await readLedger(session, group);
  const read = await new GroupReader(session).group(group, ledger.memory?.zones);
  const snapshot = { ...read, application };
  const nowMs = Date.now();
  const steps = forecast({ snapshot, ledger, limits: DEFAULT_LIMITS, nowMs }, change, pacing);
  warnOfPacing(snapshot, steps);
  const items = steps.map(({ atMs, ...step }) => ({ at: new Date(atMs), ...step }));
  print(...(output === 'json' ? jsonLines({ items }) : planLines(steps, nowMs)));
}
