import pLimit from 'p-limit';
import { type Hpa, listHpas } from '../../kube/autoscale/autoscalers.ts';
import { targetFault, type TargetFault } from './cpu-rule.ts';
import { holdRecordOn } from '../../kube/autoscale/hold-record.ts';
import type { Cluster } from '../../kube/objects.ts';
import { labelOf, type Reference } from '../../rules/autoscale/references.ts';
import { quoted } from '../../rules/text.ts';
import { formatTime } from '../../rules/time.ts';
import { scopesOf } from '../../runtime/settings.ts';
import type { ListOptions } from './options.ts';
import { jsonLines, note, say, table } from '../output.ts';
import { inSession } from '../subject.ts';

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
  const hold = holdRecordOn(metadata);
  const notes = [
    fault && describeFault(fault, target),
    hold && `held at ${hold.replicas} until ${formatTime(hold.untilMs)}`,
    scaledObject && `owned by ScaledObject/${scaledObject}`,
  ].filter((text) => text !== undefined);
  const { namespace, name } = metadata;
  return { namespace, name, target, ...bounds, cpuPercent, replicas: currentReplicas, notes };
}

function tableOf(rows: Row[]): string[] {
  const head = ['NAMESPACE', 'NAME', 'TARGET', 'MIN', 'MAX', 'CPU', 'REPLICAS', 'NOTES'];
  const cells = rows.map(({ namespace, name, target, min, max, cpuPercent, replicas, notes }) => {
    const cpu = cpuPercent === undefined ? '-' : `${cpuPercent}%`;
    return [namespace, name, labelOf(target), min, max, cpu, replicas ?? '-', notes.join('; ')];
  });
  return table(
    head,
    cells.map((row) => row.map(String)),
  );
}

export async function list(options: ListOptions): Promise<void> {
  await inSession(options, async (session) => {
    const lists = await Promise.all(scopesOf(session.settings).map((it) => listHpas(session, it)));
    const rows = await pLimit(PARALLEL_READS).map(lists.flat(), (hpa) => rowOf(session, hpa));
    if (options.output === 'json') say(...jsonLines(rows));
    else if (rows.length > 0) say(...tableOf(rows));
    else note('No HPAs found.');
  });
}
