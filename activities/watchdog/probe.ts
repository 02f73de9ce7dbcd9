import type { KubeConfig } from '../../kube/kube-config.ts';
import { z } from 'zod';
import { messageOf } from '../../rules/text.ts';
import type { Probe } from '../../rules/watchdog/model.ts';
import {
  type UnknownCause,
  isExpired,
  judgeLeases,
  type LeaseLimits,
  unknown,
  type Verdict,
} from '../../rules/watchdog/verdict.ts';
import { ApiError, type CallOptions, hasStatus, KubeClient } from '../../kube/client.ts';
import { metadataSchema, timestampSchema } from '../../kube/metadata.ts';
import { LEASES, NODES, pathOf, SECRETS } from '../../kube/resources.ts';
import { parseKubeconfig } from '../../kube/watchdog/kubeconfig.ts';

const NOT_MANAGED = 'node.machine.sapcloud.io/not-managed-by-mcm';
const OWN_FAULTS = ['KernelDeadlock', 'ReadonlyFilesystem', 'DiskPressure', 'NetworkUnavailable'];

const secretSchema = z.object({ data: z.object({ kubeconfig: z.string().optional() }).nullish() });
const leaseSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({ renewTime: timestampSchema }),
});
const conditionSchema = z.object({
  type: z.string(),
  status: z.string(),
  reason: z.string().default(''),
});
const nodeSchema = z.object({
  metadata: metadataSchema,
  status: z.object({ conditions: z.array(conditionSchema).default([]) }),
});

/** Ends a pass that cannot tell whether the API server is reachable from outside. */
class Inconclusive extends Error {
  constructor(
    readonly kind: UnknownCause,
    reason: string,
  ) {
    super(reason);
  }
}

/** One pass of a probe. It reads its Secrets each time, so rotated credentials are used at once. */
export async function probeOnce(
  kube: KubeClient,
  namespace: string,
  probe: Probe,
): Promise<Verdict> {
  const { check } = probe;
  const options = { timeoutMs: probe.timeoutMs };
  const through = async <T>(secret: string, ask: (api: KubeClient) => Promise<T>): Promise<T> => {
    const config = await readKubeconfig(kube, namespace, secret);
    if (config) return askThrough(config, secret, ask);
    // Only the internal Secret's absence means that there is nothing left to probe here.
    const cause = secret === check.internalSecret ? 'secret-missing' : 'secret-unusable';
    throw new Inconclusive(cause, `Secret ${secret} does not exist`);
  };
  const ping = (secret: string): Promise<unknown> =>
    through(secret, (api) => api.get('/version', options));
  try {
    await ping(check.internalSecret);
    if (check.kind === 'leases') {
      return await through(check.internalSecret, (api) => checkLeases(api, check, options));
    }
    try {
      await ping(check.externalSecret);
      return { kind: 'healthy', reason: 'the API server answers inside and outside' };
    } catch (error) {
      if (error instanceof Inconclusive) throw error;
      // The API server may have gone down altogether since the first request.
      await ping(check.internalSecret);
      return { kind: 'unhealthy', reason: `the outside path fails: ${causeOf(error)}` };
    }
  } catch (error) {
    if (error instanceof Inconclusive) return unknown(error.kind, error.message);
    return unknown('api-server-down', `the inside path fails: ${causeOf(error)}`);
  }
}

async function readKubeconfig(
  kube: KubeClient,
  namespace: string,
  name: string,
): Promise<KubeConfig | undefined> {
  const secret = await kube.find(pathOf(SECRETS, namespace, name)).catch((error: unknown) => {
    throw new Inconclusive('secret-unusable', `Secret ${name} cannot be read: ${messageOf(error)}`);
  });
  if (secret === undefined) return undefined;
  const encoded = secretSchema.parse(secret).data?.kubeconfig;
  if (!encoded) throw new Inconclusive('secret-unusable', `Secret ${name} has no key "kubeconfig"`);
  const parsed = parseKubeconfig(Buffer.from(encoded, 'base64').toString());
  if (parsed.ok) return parsed.value;
  throw new Inconclusive('secret-unusable', `Secret ${name} is refused: it ${parsed.error}`);
}

/** Opens a new connection, since a pooled one can outlive the load balancer that it went through. */
async function askThrough<T>(
  config: KubeConfig,
  secret: string,
  ask: (api: KubeClient) => Promise<T>,
): Promise<T> {
  const api = new KubeClient(config);
  try {
    return await ask(api);
  } catch (error) {
    if (hasStatus(error, 429)) throw new Inconclusive('throttled', 'the API server is throttling');
    if (!hasStatus(error, 401, 403, 422)) throw error;
    const reason = `the credentials in Secret ${secret} get HTTP ${error.status}`;
    throw new Inconclusive('credentials-refused', reason);
  } finally {
    api.close();
  }
}

/** Leaves out whatever the server wrote, which could echo the credentials. */
function causeOf(error: unknown): string {
  if (error instanceof ApiError) return `the API server answers HTTP ${error.status}`;
  const garbled = error instanceof SyntaxError || error instanceof z.ZodError;
  return garbled ? 'something other than an API server answers' : messageOf(error);
}

async function checkLeases(
  api: KubeClient,
  limits: LeaseLimits,
  options: CallOptions,
): Promise<Verdict> {
  // Taken first, so that a slow list cannot age the leases.
  const nowMs = Date.now();
  const listed = await api.list(pathOf(LEASES, 'kube-node-lease'), options);
  const leases = listed.flatMap((object) => {
    const { metadata, spec } = leaseSchema.parse(object);
    return spec.renewTime === undefined ? [] : { node: metadata.name, renewedAtMs: spec.renewTime };
  });
  // Nodes are large, and matter only once a lease has expired.
  if (!leases.some((lease) => isExpired(lease, limits, nowMs))) {
    return judgeLeases(leases, limits, nowMs);
  }
  const nodes = (await api.list(pathOf(NODES), options)).map((node) => nodeSchema.parse(node));
  const names = new Set(nodes.filter(shouldRenewLease).map(({ metadata }) => metadata.name));
  const counted = leases.filter((lease) => names.has(lease.node));
  return judgeLeases(counted, limits, nowMs);
}

/** False for a node whose lease may have expired for a reason of its own. */
function shouldRenewLease({ metadata, status }: z.output<typeof nodeSchema>): boolean {
  if (metadata.deletionTimestamp !== undefined || NOT_MANAGED in metadata.annotations) return false;
  return !status.conditions.some(({ type, status, reason }) =>
    type === 'InPlaceUpdate'
      ? ['ReadyForUpdate', 'UpdateFailed'].includes(reason)
      : OWN_FAULTS.includes(type) && status === 'True',
  );
}
