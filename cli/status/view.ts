import type { GroupStatus } from '../../rules/status.ts';
import { quoted } from '../../rules/text.ts';
import { formatDuration, formatTime, SECOND_MS } from '../../rules/time.ts';
import type { ChildStatus } from '../../workflows/contract/messages.ts';
import { progressBar } from '../live.ts';
import { section, table } from '../output.ts';

export interface FullStatus extends Omit<GroupStatus, 'running'> {
  running: (Partial<ChildStatus> & { workflowId: string })[];
}

export interface ViewOptions {
  /** Adds the time that each wait has left. */
  nowMs?: number;
  bars?: boolean;
}

export function describePaused({ reason, until }: NonNullable<GroupStatus['paused']>): string {
  const end = until === undefined ? 'it is resumed' : formatTime(Date.parse(until));
  return `paused until ${end}${reason === undefined ? '' : `, because ${quoted(reason)}`}`;
}

function zoneRow(zone: GroupStatus['zones'][number], { bars }: ViewOptions): string[] {
  const { name, available, replicas, toRotate, rolloutPaused, target, follows } = zone;
  const settled = Math.min(available, replicas) - toRotate;
  return [
    name,
    `${available}/${replicas}`,
    rolloutPaused ? 'rollout paused' : String(toRotate),
    target === undefined ? '' : String(target),
    follows ?? '',
    bars ? progressBar(settled, replicas) : '',
  ];
}

function waitLine(wait: GroupStatus['waits'][number], { nowMs }: ViewOptions): string {
  const line = `${wait.operation} of ${wait.zone}: ${wait.reason}`;
  if (wait.until === undefined || nowMs === undefined) return line;
  const leftMs = Math.max(SECOND_MS, Date.parse(wait.until) - nowMs);
  return `${line} (${formatDuration(leftMs)} left)`;
}

export function statusLines(status: FullStatus, options: ViewOptions = {}): string[] {
  const { group, namespace, paused, zones, running, waits, permits, problems } = status;
  const head = ['ZONE', 'AVAILABLE', 'TO ROTATE', 'TARGET', 'FOLLOWS', 'PROGRESS'];
  const rows = zones.map((zone) => zoneRow(zone, options));
  return [
    `Group ${group} in ${namespace}${paused ? ` is ${describePaused(paused)}` : ''}`,
    ...(rows.length > 0 ? ['', ...table(head, rows)] : []),
    ...section(
      'Running',
      running.map(({ workflowId, doing }) => (doing ? `${workflowId}  ${doing}` : workflowId)),
    ),
    ...section(
      'Waiting',
      waits.map((wait) => waitLine(wait, options)),
    ),
    ...section(
      'Permits',
      permits.map(({ kind, pods, holder }) => `${kind} of ${pods}, for ${holder}`),
    ),
    ...section(
      'Last failures',
      zones.flatMap(({ name, lastFailure }) =>
        lastFailure
          ? [
              `downscale of ${name} at ${formatTime(Date.parse(lastFailure.at))}: ${lastFailure.reason}`,
            ]
          : [],
      ),
    ),
    ...section('Problems', [...new Set(problems.map(({ message }) => message))]),
  ];
}
