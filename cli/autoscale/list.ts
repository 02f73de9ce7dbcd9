import pLimit from 'p-limit';
import { type Hpa, listHpas } from '../../kube/autoscale/autoscalers.ts';
import { holdRecordOn } from '../../kube/autoscale/hold-record.ts';
import { hasStatus } from '../../kube/client.ts';
import { UnknownKindError } from '../../kube/discovery.ts';
import type { Cluster } from '../../kube/objects.ts';
import { pathOf, versionPath } from '../../kube/resources.ts';
import { currentApiGroup, labelOf, type Reference } from '../../rules/autoscale/references.ts';
import { quoted } from '../../rules/text.ts';
import { formatTime } from '../../rules/time.ts';
import { scopesOf } from '../../runtime/settings.ts';
import { withCluster } from '../connect.ts';
import type { ConnectionOptions } from '../options.ts';
import { jsonLines, print, printStderr, table } from '../output.ts';

export type ListOptions = ConnectionOptions & { output: 'table' | 'json' };

const PARALLEL_READS = 8;
const HEAD = ['NAMESPACE', 'NAME', 'TARGET', 'MIN', 'MAX', 'CPU', 'REPLICAS', 'NOTES'];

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

/** Why an HPA cannot find its target, if it cannot. */
async function targetFault({ kube, discovery }: Cluster, hpa: Hpa): Promise<string | undefined> {
  const { apiVersion, kind, name } = hpa.target;
  try {
    const served = await discovery.resolve(currentApiGroup(apiVersion, kind), kind);
    if (served.apiVersion !== apiVersion) {
      const sameGroup = served.apiVersion.startsWith(`${apiVersion.split('/')[0] ?? ''}/`);
      const alsoServed = sameGroup && (await kube.find(versionPath(apiVersion))) !== undefined;
      const remedy = `autoscale set makes it ${served.apiVersion}`;
      if (!alsoServed) return `stale scaleTargetRef ${quoted(apiVersion)}; ${remedy}`;
    }
    const object = await kube.find(pathOf(served, hpa.metadata.namespace, name));
    return object === undefined ? 'the target does not exist' : undefined;
  } catch (error) {
    if (error instanceof UnknownKindError) return "the cluster does not serve the target's kind";
    // Whoever may list HPAs need not be allowed to read their targets.
    if (hasStatus(error, 403)) return undefined;
    throw error;
  }
}

async function rowOf(cluster: Cluster, hpa: Hpa): Promise<Row> {
  const { metadata, target, bounds, cpuPercent, currentReplicas, scaledObject } = hpa;
  const fault = await targetFault(cluster, hpa);
  const hold = holdRecordOn(metadata);
  const notes = [
    fault,
    hold && `held at ${hold.replicas} until ${formatTime(hold.untilMs)}`,
    scaledObject && `owned by ScaledObject/${scaledObject}`,
  ].filter((text) => text !== undefined);
  const { namespace, name } = metadata;
  return { namespace, name, target, ...bounds, cpuPercent, replicas: currentReplicas, notes };
}

function cellsOf(row: Row): string[] {
  const { namespace, name, target, min, max, cpuPercent, replicas = '-', notes } = row;
  const cpu = cpuPercent === undefined ? '-' : `${cpuPercent}%`;
  return [namespace, name, labelOf(target), min, max, cpu, replicas, notes.join('; ')].map(String);
}

export async function list(options: ListOptions): Promise<void> {
  await withCluster(options, async (session) => {
    const lists = await Promise.all(scopesOf(session.settings).map((it) => listHpas(session, it)));
    const rows = await pLimit(PARALLEL_READS).map(lists.flat(), (hpa) => rowOf(session, hpa));
    if (options.output === 'json') print(...jsonLines(rows));
    else if (rows.length > 0) print(...table(HEAD, rows.map(cellsOf)));
    else printStderr('No HPAs found.');
  });
}
