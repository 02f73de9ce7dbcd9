import { z } from 'zod';
import { hasStatus, type KubeClient } from './client.ts';
import { CONFIG_MAPS, pathOf } from './resources.ts';

const configMapSchema = z.object({ data: z.record(z.string(), z.string()).default({}) });

/** Empty where the ConfigMap does not exist. */
export async function readConfigMap(
  kube: KubeClient,
  namespace: string,
  name: string,
): Promise<Map<string, string>> {
  const object = await kube.find(pathOf(CONFIG_MAPS, namespace, name));
  return new Map(Object.entries(configMapSchema.parse(object ?? {}).data));
}

/** Sets entries, and removes those that are null. Creates the ConfigMap if it needs to. */
export async function patchConfigMap(
  kube: KubeClient,
  namespace: string,
  name: string,
  data: Record<string, string | null>,
): Promise<void> {
  const path = pathOf(CONFIG_MAPS, namespace, name);
  try {
    await kube.patch(path, { data });
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
    if (Object.values(data).every((value) => value === null)) return;
    const metadata = { name, labels: { 'app.kubernetes.io/managed-by': 'zonegate' } };
    await kube.create(pathOf(CONFIG_MAPS, namespace), { metadata }).catch((raced: unknown) => {
      if (!hasStatus(raced, 409)) throw raced;
    });
    await kube.patch(path, { data });
  }
}
