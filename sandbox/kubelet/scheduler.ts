import { ignoring, type KubeClient } from '../../kube/client.ts';
import { pathOf, PODS, VOLUME_CLAIMS } from '../../kube/resources.ts';
import { type NodeObject, type PodObject, type Taint, ZONE_LABEL } from './objects.ts';

export function selects(pod: PodObject, node: NodeObject): boolean {
  return Object.entries(pod.nodeSelector).every(([key, value]) => node.labels[key] === value);
}

function tolerates(pod: PodObject, taint: Taint): boolean {
  return pod.tolerations.some(({ key, operator, value, effect }) => {
    if (effect !== '' && effect !== taint.effect) return false;
    if (operator === 'Exists') return key === '' || key === taint.key;
    return key === taint.key && value === taint.value;
  });
}

function admits(node: NodeObject, pod: PodObject): boolean {
  const barriers = node.taints.filter(({ effect }) => effect !== 'PreferNoSchedule');
  return !node.unschedulable && barriers.every((taint) => tolerates(pod, taint));
}

/** Stands in for the affinity rules and zonal volumes that keep a real pod in its zone. */
function zoneOf(pod: PodObject): string | undefined {
  return pod.labels[ZONE_LABEL] ?? pod.labels.zone ?? /\bzone-[a-z0-9]+/.exec(pod.name)?.[0];
}

/** The emptiest node that takes the pod. */
export function chooseNode(
  pod: PodObject,
  nodes: readonly NodeObject[],
  podsOn: (nodeName: string) => number,
): string | undefined {
  const selected = nodes.filter((node) => selects(pod, node));
  const inZone = selected.filter((node) => node.labels[ZONE_LABEL] === zoneOf(pod));
  const names = (inZone.length > 0 ? inZone : selected)
    .filter((node) => admits(node, pod))
    .map(({ name }) => name);
  return names.sort((a, b) => podsOn(a) - podsOn(b) || a.localeCompare(b))[0];
}

/** Binds the pod's claims and then the pod, as with a `WaitForFirstConsumer` storage class. */
export async function bind(kube: KubeClient, pod: PodObject, nodeName: string): Promise<void> {
  const { namespace, name, uid } = pod;
  for (const { persistentVolumeClaim } of pod.volumes) {
    if (persistentVolumeClaim) await bindClaim(kube, namespace, persistentVolumeClaim.claimName);
  }
  const binding = { metadata: { name, uid }, target: { kind: 'Node', name: nodeName } };
  await kube.create(pathOf(PODS, namespace, name, 'binding'), binding);
}

async function bindClaim(kube: KubeClient, namespace: string, name: string): Promise<void> {
  const path = pathOf(VOLUME_CLAIMS, namespace, name);
  // 422 means that the claim names a volume of its own already.
  const spec = { volumeName: `${namespace}-${name}` };
  await kube.patch(path, { spec }).catch(ignoring(404, 422));
  await kube.patch(`${path}/status`, { status: { phase: 'Bound' } }).catch(ignoring(404));
}
