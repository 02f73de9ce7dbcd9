import { GroupReader } from '../../kube/group-reader.ts';
import { readBackup } from '../../kube/group-backup.ts';
import { forecast, type Step, type PlannedChange } from '../../rules/forecast.ts';
import { DEFAULT_LIMITS } from '../../rules/ledger.ts';
import { valueOr } from '../../rules/parsed.ts';
import type { Snapshot } from '../../rules/snapshot.ts';
import { listOf } from '../../rules/text.ts';
import { formatDuration, formatTime } from '../../rules/time.ts';
import { mirrorOf, zoneName } from '../../rules/workload.ts';
import { UserError } from '../../runtime/errors.ts';
import type { LedgerView } from '../../workflows/contract/messages.ts';
import { jsonLines, note, type OutputOptions, say, table } from '../output.ts';
import { chooseGroup, type Group, isNamed } from '../groups.ts';
import { reachTemporal, type Session } from '../session.ts';

export interface PlanOptions extends OutputOptions {
  replicas?: number;
}

function wishOf({ name, workloads }: Group, typed: string, count: number): PlannedChange {
  const named = workloads.length === 1 ? workloads : workloads.filter((one) => isNamed(one, typed));
  const [workload] = named;
  if (!workload) {
    const zones = workloads.map(zoneName).join(', ');
    throw new UserError(`With --replicas, name one zone of group ${name}: ${zones}.`);
  }
  const source = mirrorOf(workload)?.reference;
  if (source) {
    note(`${workload.name} mirrors ${source.kind} ${source.name}, so this plan scales that.`);
  }
  return { zone: zoneName(workload), count };
}

/** A plan needs only the cluster, so that it also serves before Zonegate is installed. */
async function ledgerOf(
  session: Session,
  group: Group,
): Promise<Pick<LedgerView, 'ledger' | 'application'>> {
  const view = await reachTemporal(session)
    .then(() => session.groups.ledger(group, Date.now() + session.timeoutMs))
    .catch(() => undefined);
  if (view?.restored) return view;
  note("warning: The group's workflow cannot be asked, so any back-off is left out.");
  return { ledger: await readBackup(session.kube, group, Date.now()) };
}

/** `a-3 to a-9` for an unbroken run of ordinals. */
function describePods(pods: readonly string[]): string {
  const ordinals = pods.map((name) => Number(/-(\d+)$/.exec(name)?.[1]));
  const isRun = ordinals.every((ordinal, index) => ordinal === (ordinals[0] ?? 0) + index);
  return isRun && pods.length > 2 ? `${pods[0] ?? ''} to ${pods.at(-1) ?? ''}` : listOf(pods);
}

export function planLines(steps: readonly Step[], nowMs: number): string[] {
  const last = steps.at(-1);
  if (!last) return ['Nothing would happen.'];
  const prefixes: Partial<Record<Step['action'], string>> = {
    wait: 'waits: ',
    stuck: 'is stuck: ',
  };
  const rows = steps.map(({ atMs, zone, action, text, pods }) => [
    atMs > nowMs ? `+${formatDuration(atMs - nowMs)}` : 'now',
    zone,
    describePods(pods),
    (prefixes[action] ?? '') + text,
  ]);
  const when = last.atMs > nowMs ? `${formatTime(last.atMs)} at the earliest` : 'once';
  const end =
    last.action === 'stuck'
      ? 'It would not finish by itself.'
      : `Done at ${when}, plus the time that pods take to prepare, stop and start.`;
  return [...table(['WHEN', 'ZONE', 'PODS', 'STEP'], rows), '', end];
}

function warnOfGates({ zones }: Snapshot, steps: readonly Step[]): void {
  const isGated = zones.some(({ workload }) => {
    const { window, healthQuery } = valueOr(workload.settings.pacing, {});
    return window !== undefined || healthQuery !== undefined;
  });
  if (isGated && steps.some(({ action }) => action === 'rotate')) {
    note('warning: The maintenance window or health gate may hold the rotation longer.');
  }
}

export async function showPlan(
  session: Session,
  typed: string,
  { replicas, output }: PlanOptions,
): Promise<void> {
  const group = await chooseGroup(session, typed);
  const wish = replicas === undefined ? undefined : wishOf(group, typed, replicas);
  const { ledger, application } = await ledgerOf(session, group);
  const read = await new GroupReader(session).group(group, ledger.memory?.zones);
  const snapshot = { ...read, application };
  const nowMs = Date.now();
  const steps = forecast({ snapshot, ledger, limits: DEFAULT_LIMITS, nowMs }, wish);
  warnOfGates(snapshot, steps);
  const items = steps.map(({ atMs, ...step }) => ({ at: new Date(atMs), ...step }));
  say(...(output === 'json' ? jsonLines({ items }) : planLines(steps, nowMs)));
}
