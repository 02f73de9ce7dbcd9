import { createHash } from 'node:crypto';
import { z } from 'zod';
import { hasStatus, ignoring, type KubeClient } from '../../kube/client.ts';
import { currentNamespace } from '../../kube/config.ts';
import { metadataSchema, timestampSchema } from '../../kube/metadata.ts';
import { LEASES, pathOf } from '../../kube/resources.ts';
import { MINUTE_MS, SECOND_MS } from '../../rules/time.ts';

const LABEL = 'zonegate.io/worker';
const CALL = { timeoutMs: 2 * SECOND_MS };
const ABANDONED_MS = 10 * MINUTE_MS;

const leaseSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({ holderIdentity: z.string().default(''), renewTime: timestampSchema }),
});

/** Each worker shows that it is alive by a Lease in the namespace that it runs in. */
export class WorkerLeases {
  /** When this worker last renewed its own. */
  renewedAtMs = 0;
  private readonly name: string;

  constructor(
    private readonly kube: KubeClient,
    private readonly identity: string,
  ) {
    this.name = `zonegate-${createHash('sha256').update(identity).digest('hex').slice(0, 16)}`;
  }

  async renew(): Promise<void> {
    const { kube, name, identity: holderIdentity } = this;
    const nowMs = Date.now();
    // A Lease takes only times in microseconds.
    const spec = { holderIdentity, renewTime: new Date(nowMs).toISOString().replace('Z', '000Z') };
    await kube.patch(this.pathTo(name), { spec }, CALL).catch((error: unknown) => {
      if (!hasStatus(error, 404)) throw error;
      const metadata = { name, labels: { [LABEL]: 'true' } };
      return kube.create(this.pathTo(), { metadata, spec }, CALL);
    });
    this.renewedAtMs = nowMs;
  }

  /** When each worker last renewed its Lease. Those of workers that died long ago are deleted. */
  async renewals(): Promise<Map<string, number>> {
    const query = { labelSelector: LABEL };
    const listed = await this.kube.list(this.pathTo(), { query }).catch(ignoring(403));
    const renewals = new Map<string, number>();
    for (const lease of listed ?? []) {
      const { metadata, spec } = leaseSchema.parse(lease);
      const { holderIdentity, renewTime = 0 } = spec;
      if (Date.now() - renewTime > ABANDONED_MS) await this.remove(metadata.name);
      else renewals.set(holderIdentity, renewTime);
    }
    return renewals;
  }

  /** Never rejects, since a Lease that is left behind simply expires. */
  async remove(name = this.name): Promise<void> {
    await this.kube.remove(this.pathTo(name), undefined, CALL).catch(() => undefined);
  }

  private pathTo(name?: string): string {
    return pathOf(LEASES, currentNamespace(this.kube.config), name);
  }
}
