import type { KubeClient } from '../../kube/client.ts';
import { metadataOf } from '../../kube/metadata.ts';
import { pathOf, VOLUME_CLAIMS, WORKLOAD_RESOURCES } from '../../kube/resources.ts';
import { parseRange } from '../../kube/workload.ts';
import type { PodObject } from './objects.ts';

export interface Marks {
  prepared: boolean;
  /** In Unix seconds. */
  readOnlySince?: number | undefined;
}

/** What an application keeps on disk. With no claim, it goes away with its pod. */
export class Volume {
  readonly marks: Marks = { prepared: false };
  /** The IDs of the writes that it has not flushed. */
  readonly writes = new Set<number>();

  constructor(
    readonly claimUid?: string,
    /** The pod that mounted it first. */
    readonly podName?: string,
  ) {}
}

/** The volumes behind the claims. A claim that is deleted and made again gets an empty one. */
export class Volumes {
  private readonly byClaimUid = new Map<string, Volume>();

  constructor(private readonly kube: KubeClient) {}

  /** The volume of the pod's first claim. */
  async mount({ namespace, name, volumes }: PodObject): Promise<Volume> {
    const [claim] = volumes.flatMap((volume) => volume.persistentVolumeClaim ?? []);
    if (!claim) return new Volume();
    const object = await this.kube.find(pathOf(VOLUME_CLAIMS, namespace, claim.claimName));
    if (object === undefined) return new Volume();
    const { uid } = metadataOf(object);
    const volume = this.byClaimUid.get(uid) ?? new Volume(uid, name);
    this.byClaimUid.set(uid, volume);
    return volume;
  }

  /** The volumes whose claims exist, and whose pods a StatefulSet asks for. */
  async wanted(namespace: string): Promise<Volume[]> {
    const [claims, statefulSets] = await Promise.all([
      this.kube.list(pathOf(VOLUME_CLAIMS, namespace)),
      this.kube.list(pathOf(WORKLOAD_RESOURCES.StatefulSet, namespace)),
    ]);
    const podNames = new Set<string | undefined>(statefulSets.flatMap(podNamesOf));
    return claims
      .flatMap((claim) => this.byClaimUid.get(metadataOf(claim).uid) ?? [])
      .filter(({ podName }) => podNames.has(podName));
  }
}

function podNamesOf(statefulSet: unknown): string[] {
  const { name } = metadataOf(statefulSet);
  const { first, count } = parseRange(statefulSet);
  return Array.from({ length: count }, (_, index) => `${name}-${first + index}`);
}
