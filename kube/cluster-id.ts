import { ignoring, type KubeClient } from './client.ts';
import { metadataOf } from './metadata.ts';
import { NAMESPACES, pathOf } from './resources.ts';

/** The UID of kube-system lasts as long as the cluster. Undefined where we may not read it. */
export async function readClusterId(kube: KubeClient): Promise<string | undefined> {
  const path = pathOf(NAMESPACES, undefined, 'kube-system');
  const namespace = await kube.get(path).catch(ignoring(403, 404));
  return namespace === undefined ? undefined : metadataOf(namespace).uid;
}
