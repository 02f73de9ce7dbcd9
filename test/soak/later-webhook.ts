import type { KubeClient } from '../../kube/client.ts';
import type { Certificate } from '../../sandbox/certificate.ts';
import type { Passage } from './evidence.ts';
import { type Reply, serveHttps, shrinkIn } from './tap.ts';

const CONFIGURATIONS = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';

/** Takes its time over a request, and says whether it may pass. */
type Ruling = () => Promise<boolean>;

/** Somebody else's webhook, which vetoes or delays what Zonegate has admitted. */
export class LaterWebhook {
  private readonly rulings = new Map<string, Ruling>();

  constructor(private readonly passages: Passage[] = []) {}

  /** Returns what stops it. */
  async start(kube: KubeClient, namespace: string, certificate: Certificate) {
    const server = await serveHttps(certificate, (_, body) => this.answer(JSON.parse(body)));
    const rule = (group: string, operation: string, resource: string) => ({
      apiGroups: [group],
      apiVersions: ['v1'],
      operations: [operation],
      resources: [resource],
    });
    const webhook = {
      name: 'later.example.com',
      clientConfig: { url: server.url, caBundle: btoa(certificate.pem) },
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      timeoutSeconds: 30,
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
      rules: [rule('apps', 'UPDATE', '*/scale'), rule('', 'CREATE', 'pods/eviction')],
    };
    const name = `${namespace}-later`;
    await kube.create(CONFIGURATIONS, { metadata: { name }, webhooks: [webhook] });
    return async () => {
      server.stop();
      await kube.remove(`${CONFIGURATIONS}/${name}`);
    };
  }

  /** Applies to the next shrink of that zone, or the next eviction of that pod, during `work`. */
  async during<T>(name: string, ruling: Ruling, work: () => Promise<T>): Promise<T> {
    this.rulings.set(name, ruling);
    try {
      return await work();
    } finally {
      this.rulings.delete(name);
    }
  }

  private async answer({ apiVersion, kind, request }: any): Promise<Reply> {
    const { uid, name } = request;
    const shrink = shrinkIn(request);
    const takesPods = shrink !== undefined || request.subResource === 'eviction';
    const ruling = takesPods ? this.rulings.get(name) : undefined;
    if (ruling) this.rulings.delete(name);
    const allowed = (await ruling?.()) ?? true;
    if (allowed && shrink) {
      this.passages.push({ name, revision: shrink.revision, atMs: Date.now() });
    }
    const response = { uid, allowed, status: allowed ? undefined : { code: 403, message: 'Veto' } };
    return { status: 200, body: JSON.stringify({ apiVersion, kind, response }) };
  }
}
