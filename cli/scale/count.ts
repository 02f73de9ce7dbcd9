import type { Subject } from '../scalable.ts';
import type { KubeClient } from '../../kube/client.ts';
import { pathOf } from '../../kube/resources.ts';
import { WRITE_LIFETIME_MS } from '../../rules/permits.ts';

/**
 * Waits for as long as the API server may. It asks the gate again if the workload has changed
 * meanwhile, and a write that is given up on early may still be stored.
 */
export async function writeCount(
  kube: KubeClient,
  { resource, namespace, name }: Subject,
  replicas: number,
  query?: { dryRun: 'All' },
): Promise<void> {
  const path = pathOf(resource, namespace, name, 'scale');
  await kube.patch(path, { spec: { replicas } }, { query, timeoutMs: WRITE_LIFETIME_MS });
}
