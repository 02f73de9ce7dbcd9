import type { IncomingMessage } from 'node:http';
import { KubeClient } from './client.ts';
import type { ApiRequest } from './transport.ts';

// An observer still writes its Events, its certificate's Secret and its CA bundle.
const WRITABLE = [
  /^\/api\/v1\/namespaces\/[^/]+\/(events|secrets)(\/[^/]+)?$/,
  /^\/apis\/admissionregistration\.k8s\.io\/v1\/\w+webhookconfigurations\/[^/]+$/,
];

/** The client for `--observe-only`. It refuses every write to a workload or a pod. */
export class ReadOnlyKubeClient extends KubeClient {
  protected override open(request: ApiRequest): Promise<IncomingMessage> {
    const { method, path } = request;
    const [object = ''] = path.split('?');
    const isWritable = method !== 'DELETE' && WRITABLE.some((pattern) => pattern.test(object));
    if (method === 'GET' || isWritable) return super.open(request);
    return Promise.reject(new Error(`--observe-only forbids ${method} ${object}`));
  }
}
