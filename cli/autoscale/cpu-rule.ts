import type { Bounds } from '../../rules/autoscale/hold.ts';
import { labelOf, type Reference } from '../../rules/autoscale/references.ts';
import { listOf } from '../../rules/text.ts';
import { UserError } from '../../runtime/errors.ts';
import { untilNoConflict } from '../../kube/conflicts.ts';
import { type Cluster, pathTo } from '../../kube/objects.ts';
import { pathOf, type Resource } from '../../kube/resources.ts';
import { ignoring } from '../../kube/client.ts';
import {
  autoscalersOf,
  type Hpa,
  hpaResource,
  isCpuMetric,
} from '../../kube/autoscale/autoscalers.ts';
import { holdRecordPatch } from '../../kube/autoscale/hold-record.ts';
import type { Subject } from '../subject.ts';

export interface CpuRule extends Bounds {
  cpuPercent: number;
}

export interface RuleChange {
  name: string;
  /** Undefined if the HPA is new. */
  before?: Hpa;
}

async function ownHpas(cluster: Cluster, { namespace, reference }: Subject): Promise<Hpa[]> {
  const { hpas, scaledObjects } = await autoscalersOf(cluster, namespace, reference);
  const [keda] = scaledObjects;
  if (keda && hpas.length === 0) {
    const owner = `ScaledObject/${keda.metadata.name}`;
    throw new UserError(`${labelOf(reference)} is scaled by KEDA. Change ${owner} instead.`);
  }
  return hpas;
}

/** Creates the target's HPA, or changes only its bounds, CPU target and reference. */
export function setCpuRule(cluster: Cluster, subject: Subject, rule: CpuRule): Promise<RuleChange> {
  const target = subject.reference;
  return untilNoConflict(async () => {
    const hpas = await ownHpas(cluster, subject);
    if (hpas.length > 1) {
      const names = listOf(hpas.map(({ metadata }) => metadata.name));
      throw new UserError(`${labelOf(target)} has several HPAs (${names}). Delete all but one.`);
    }
    const [before] = hpas;
    if (!before) return { name: await createHpa(cluster, subject, rule) };
    const { name, resourceVersion } = before.metadata;
    // New bounds end a hold, whose end must not put the old ones back.
    const metadata = { resourceVersion, ...holdRecordPatch(undefined) };
    const spec = specOf(before.resource, target, rule, before.metrics);
    await cluster.kube.patch(pathTo(before), { metadata, spec });
    return { name, before };
  });
}

async function createHpa(cluster: Cluster, subject: Subject, rule: CpuRule): Promise<string> {
  const { namespace, reference: target } = subject;
  const resource = await hpaResource(cluster);
  const { apiVersion, kind } = resource;
  // A workload of another kind may have the same name, and an HPA that is named after it.
  const taken = (await cluster.kube.find(pathOf(resource, namespace, target.name))) !== undefined;
  const name = taken ? `${target.name}-${target.kind.toLowerCase()}` : target.name;
  const hpa = { apiVersion, kind, metadata: { name }, spec: specOf(resource, target, rule, []) };
  await cluster.kube.create(pathOf(resource, namespace), hpa);
  return name;
}

function specOf(hpa: Resource, target: Reference, rule: CpuRule, metrics: Hpa['metrics']): object {
  const spec = { scaleTargetRef: target, minReplicas: rule.min, maxReplicas: rule.max };
  if (hpa.apiVersion === 'autoscaling/v1') {
    return { ...spec, targetCPUUtilizationPercentage: rule.cpuPercent };
  }
  const utilization = { type: 'Utilization', averageUtilization: rule.cpuPercent };
  const cpu = { type: 'Resource', resource: { name: 'cpu', target: utilization } };
  const position = metrics.findIndex(isCpuMetric);
  return { ...spec, metrics: position < 0 ? [...metrics, cpu] : metrics.with(position, cpu) };
}

/** Deletes the target's HPAs and returns their names. The count stays as it is. */
export async function unsetCpuRule(cluster: Cluster, subject: Subject): Promise<string[]> {
  const hpas = await ownHpas(cluster, subject);
  for (const hpa of hpas) {
    const preconditions = { uid: hpa.metadata.uid };
    await cluster.kube.remove(pathTo(hpa), { preconditions }).catch(ignoring(404));
  }
  return hpas.map(({ metadata }) => metadata.name);
}
