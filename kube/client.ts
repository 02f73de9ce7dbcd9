import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { messageOf } from '../rules/text.ts';
import { parseJson } from './decode.ts';
import type { KubeConfig } from './kube-config.ts';
import { z } from 'zod';
import { errorCode } from '../runtime/errors.ts';
import { type ApiRequest, Transport } from './transport.ts';

/** The API server answered, and not with success. */
export class ApiError extends Error {
  override readonly name = 'ApiError';

  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

export interface CallOptions {
  query?: Record<string, string | undefined>;
  timeoutMs?: number;
}

export interface WatchEvent {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: unknown;
}

// Longer than the API server waits for an admission webhook by default, ours included.
const DEFAULT_TIMEOUT_MS = 15_000;

// Each further read in flight needs a connection, whose handshake costs more than the read.
const PARALLEL_READS = 16;

const statusSchema = z.object({ code: z.number(), message: z.string() });
const listSchema = z.object({
  metadata: z.object({ resourceVersion: z.string().default(''), continue: z.string().optional() }),
  items: z.array(z.unknown()).nullable(),
});
const eventSchema = z.object({
  type: z.enum(['ADDED', 'MODIFIED', 'DELETED', 'BOOKMARK', 'ERROR']),
  object: z.unknown(),
});

export interface ListPage {
  items: unknown[];
  resourceVersion: string;
  next?: string;
}

/** The API server's verbs. Bodies come back as `unknown`, for the caller to parse. */
export class KubeClient {
  private readonly transport: Transport;
  // Not writes: one may be waiting for our own webhook, which must read before it can answer.
  private readonly reads = pLimit(PARALLEL_READS);

  constructor(readonly config: KubeConfig) {
    this.transport = new Transport(config);
  }

  get(path: string, options?: CallOptions): Promise<unknown> {
    return this.call({ method: 'GET', path }, options);
  }

  /** Like `get`, but undefined where the object does not exist. */
  async find(path: string, options?: CallOptions): Promise<unknown> {
    try {
      return await this.get(path, options);
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  async list(path: string, options?: CallOptions): Promise<unknown[]> {
    return (await this.page(path, options)).items;
  }

  async page(path: string, options?: CallOptions): Promise<ListPage> {
    const { metadata, items } = listSchema.parse(await this.get(path, options));
    const next = metadata.continue || undefined;
    return { items: items ?? [], resourceVersion: metadata.resourceVersion, next };
  }

  create(path: string, body: object, options?: CallOptions): Promise<unknown> {
    return this.call({ method: 'POST', path, body }, options);
  }

  replace(path: string, body: object, options?: CallOptions): Promise<unknown> {
    return this.call({ method: 'PUT', path, body }, options);
  }

  /** A JSON merge patch. A `metadata.uid` or `resourceVersion` in it is a precondition. */
  patch(path: string, body: object, options?: CallOptions): Promise<unknown> {
    const contentType = 'application/merge-patch+json';
    return this.call({ method: 'PATCH', path, body, contentType }, options);
  }

  remove(path: string, body?: object, options?: CallOptions): Promise<unknown> {
    return this.call({ method: 'DELETE', path, body }, options);
  }

  /** Yields events until the server ends the watch or the signal aborts. */
  async *watch(
    path: string,
    query: CallOptions['query'],
    signal: AbortSignal,
  ): AsyncGenerator<WatchEvent> {
    const watchPath = withQuery(path, { ...query, watch: 'true' });
    const response = await this.open({ method: 'GET', path: watchPath, signal });
    let partial = '';
    for await (const chunk of response.setEncoding('utf8')) {
      const lines = (partial + String(chunk)).split('\n');
      partial = lines.pop() ?? '';
      for (const line of lines) {
        const { type, object } = eventSchema.parse(JSON.parse(line));
        if (type === 'ERROR') throw failure(500, JSON.stringify(object));
        yield { type, object };
      }
    }
  }

  close(): void {
    this.transport.close();
  }

  private async call(request: Omit<ApiRequest, 'signal'>, options?: CallOptions): Promise<unknown> {
    const timeoutMs = options?.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    const signal = AbortSignal.timeout(Math.max(0, Math.ceil(timeoutMs)));
    const path = withQuery(request.path, options?.query);
    const send = async (): Promise<string> => text(await this.open({ ...request, path, signal }));
    const body = await (request.method === 'GET' ? this.reads(send) : send());
    return body === '' ? undefined : JSON.parse(body);
  }

  protected async open(request: ApiRequest): Promise<IncomingMessage> {
    const response = await this.transport.send(request).catch((error: unknown) => {
      const cause = errorCode(error) === 'ABORT_ERR' ? 'no answer in time' : messageOf(error);
      throw new Error(`the Kubernetes API server cannot be reached (${cause})`);
    });
    const status = response.statusCode ?? 0;
    if (status >= 300) throw failure(status, await text(response));
    return response;
  }
}

function withQuery(path: string, query: CallOptions['query'] = {}): string {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined) search.set(name, value);
  }
  return search.size > 0 ? `${path}?${search.toString()}` : path;
}

function failure(httpStatus: number, body: string): ApiError {
  const status = parseJson(statusSchema, body);
  if (status) return new ApiError(status.code, status.message);
  return new ApiError(httpStatus, `HTTP ${httpStatus}: ${body.slice(0, 200).trim()}`);
}
