import { z } from 'zod';
import { hasStatus, type KubeClient } from './client.ts';
import { NAMESPACES, pathOf } from './resources.ts';

const namespaceSchema = z.object({ metadata: z.object({ uid: z.string() }) });

/** The UID of kube-system lasts as long as the cluster. Undefined where we may not read it. */
export async function readClusterId(kube: KubeClient): Promise<string | undefined> {
  try {
    const namespace = await kube.get(pathOf(NAMESPACES, undefined, 'kube-system'));
    return namespaceSchema.parse(namespace).metadata.uid;
  } catch (error) {
    if (hasStatus(error, 403, 404)) return undefined;
    throw error;
  }
}
