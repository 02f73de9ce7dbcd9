import type { KubeClient } from '../../kube/client.ts';
import { NODES, pathOf } from '../../kube/resources.ts';
import { type NodeObject, type PodObject, ZONE_LABEL } from './objects.ts';
import { selects } from './scheduler.ts';

/** Says which kubelet runs a node, so that several can share a cluster. */
export const KUBELET_LABEL = 'sandbox.zonegate.io/kubelet';
const NODES_PER_ZONE = 2;

/** The Node objects of one kubelet. */
export class Nodes {
  private readonly byName = new Map<string, NodeObject>();
  private readonly providedFor = new Set<string>();

  constructor(
    private readonly kube: KubeClient,
    private readonly kubeletName: string,
  ) {}

  inZone(zone?: string): NodeObject[] {
    return [...this.byName.values()].filter(({ labels }) => !zone || labels[ZONE_LABEL] === zone);
  }

  update(before: NodeObject | undefined, after: NodeObject | undefined): void {
    if (before) this.byName.delete(before.name);
    if (after) this.byName.set(after.name, after);
  }

  private async add(name: string, labels: Record<string, string>): Promise<void> {
    const wellKnown = { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux' };
    await this.kube.create(pathOf(NODES), {
      metadata: { name, labels: { ...wellKnown, ...labels, [KUBELET_LABEL]: this.kubeletName } },
      status: { conditions: [{ type: 'Ready', status: 'True', reason: 'KubeletReady' }] },
    });
  }

  async addZone(zone: string): Promise<void> {
    for (let number = 1; number <= NODES_PER_ZONE; number++) {
      await this.add(`${this.kubeletName}-${zone}-${number}`, { [ZONE_LABEL]: zone });
    }
  }

  /** Adds a node for a `nodeSelector` that none meets. */
  async provideFor(pod: PodObject): Promise<void> {
    const wanted = JSON.stringify(pod.nodeSelector);
    if (this.providedFor.has(wanted) || this.inZone().some((node) => selects(pod, node))) return;
    this.providedFor.add(wanted);
    await this.add(`${this.kubeletName}-selected-${this.providedFor.size}`, pod.nodeSelector);
  }
}
