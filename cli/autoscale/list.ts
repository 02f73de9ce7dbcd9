import Table from 'cli-table3';
import pLimit from 'p-limit';
import { type Cluster, type Hpa, listHpas } from '../../kube/autoscale/autoscalers.ts';
import { targetFault, type TargetFault } from '../../kube/autoscale/cpu-rule.ts';
import { noteOn } from '../../kube/autoscale/notes.ts';
import { labelOf, type Reference } from '../../rules/autoscale/references.ts';
import { printable, quoted } from '../../rules/text.ts';
import { formatTime } from '../../rules/time.ts';
import { scopesOf } from '../../runtime/settings.ts';
import type { ListOptions } from './options.ts';
import { note } from '../output.ts';
import { inSession } from './session.ts';

const PARALLEL_READS = 8;

interface Row {
  namespace: string;
  name: string;
  target: Reference;
  min: number;
  max: number;
  cpuPercent?: number;
  replicas?: number;
  notes: string[];
}

function describeFault(fault: TargetFault, { apiVersion }: Reference): string {
  switch (fault.kind) {
    case 'stale':
      return `stale scaleTargetRef ${quoted(apiVersion)}; autoscale set makes it ${fault.served}`;
    case 'unknown-kind':
      return "the cluster does not serve the target's kind";
    case 'missing':
      return 'the target does not exist';
  }
}

async function rowOf(cluster: Cluster, hpa: Hpa): Promise<Row> {
  const { metadata, target, bounds, cpuPercent, currentReplicas, scaledObject } = hpa;
  const fault = await targetFault(cluster, hpa);
  const hold = noteOn(metadata);
  const notes = [
    fault && describeFault(fault, target),
    hold && `held at ${hold.replicas} until ${formatTime(hold.untilMs)}`,
    scaledObject && `owned by ScaledObject/${scaledObject}`,
  ].filter((text) => text !== undefined);
  const { namespace, name } = metadata;
  return { namespace, name, target, ...bounds, cpuPercent, replicas: currentReplicas, notes };
}

function tableOf(rows: Row[]): string {
  const head = ['NAMESPACE', 'NAME', 'TARGET', 'MIN', 'MAX', 'CPU', 'REPLICAS', 'NOTES'];
  const sides = ['top', 'bottom'].flatMap((edge) => [
    edge,
    `${edge}-mid`,
    `${edge}-left`,
    `${edge}-right`,
  ]);
  const borders = [...sides, 'left', 'left-mid', 'mid', 'mid-mid', 'right', 'right-mid', 'middle'];
  const table = new Table({
    head,
    chars: Object.fromEntries(borders.map((border) => [border, ''])),
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 3 },
  });
  for (const { namespace, name, target, min, max, cpuPercent, replicas, notes } of rows) {
    const cpu = cpuPercent === undefined ? '-' : `${cpuPercent}%`;
    const cells = [
      namespace,
      name,
      labelOf(target),
      min,
      max,
      cpu,
      replicas ?? '-',
      notes.join('; '),
    ];
    table.push(cells.map((cell) => printable(String(cell))));
  }
  return table.toString().replace(/ +$/gm, '');
}

export async function list(options: ListOptions): Promise<void> {
  await inSession(options, async (session) => {
    const lists = await Promise.all(scopesOf(session.settings).map((it) => listHpas(session, it)));
    const rows = await pLimit(PARALLEL_READS).map(lists.flat(), (hpa) => rowOf(session, hpa));
    if (options.output === 'json') process.stdout.write(`${JSON.stringify(rows, null, 2)}\n`);
    else if (rows.length > 0) process.stdout.write(`${tableOf(rows)}\n`);
    else note('No HPAs found.');
  });
}
