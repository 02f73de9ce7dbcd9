import { z } from 'zod';
import { hasStatus, ignoring, type KubeClient } from './client.ts';
import { CONFIG_MAPS, pathOf } from './resources.ts';

const configMapSchema = z.object({
  metadata: z.object({ resourceVersion: z.string().optional() }).default({}),
  data: z.record(z.string(), z.string()).default({}),
});

export interface ConfigMap {
  entries: ReadonlyMap<string, string>;
  resourceVersion?: string;
}

/** Empty where the ConfigMap does not exist. */
export async function readConfigMap(
  kube: KubeClient,
  namespace: string,
  name: string,
): Promise<ConfigMap> {
  const object = await kube.find(pathOf(CONFIG_MAPS, namespace, name));
  const { metadata, data } = configMapSchema.parse(object ?? {});
  return { ...metadata, entries: new Map(Object.entries(data)) };
}

/** Sets entries, and removes those that are null. Creates the ConfigMap if it needs to. */
export async function patchConfigMap(
  kube: KubeClient,
  namespace: string,
  name: string,
  data: Record<string, string | null>,
  metadata: { resourceVersion?: string; managedFields?: object[] } = {},
): Promise<void> {
  const path = pathOf(CONFIG_MAPS, namespace, name);
  const patch = (): Promise<unknown> =>
    kube.patch(path, { metadata, data }, { isMetadataOnly: true });
  try {
    await patch();
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
    if (Object.values(data).every((value) => value === null)) return;
    const empty = { metadata: { name, labels: { 'app.kubernetes.io/managed-by': 'zonegate' } } };
    await kube.create(pathOf(CONFIG_MAPS, namespace), empty).catch(ignoring(409));
    await patch();
  }
}
