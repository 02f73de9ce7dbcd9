import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { messageOf } from '../rules/text.ts';
import { SECOND_MS } from '../rules/time.ts';
import { parseJson } from './decode.ts';
import type { KubeConfig } from './kube-config.ts';
import { z } from 'zod';
import { errorCode, OverloadError, TransientError } from '../runtime/errors.ts';
import { sleep } from '../runtime/wait.ts';
import { type ApiRequest, Transport } from './transport.ts';

/** The API server answered, and not with success. */
export class ApiError extends Error {
  override readonly name = 'ApiError';

  constructor(
    readonly status: number,
    message: string,
    /** Set where the API server itself is throttling, and has not acted on the request. */
    readonly retryAfterMs?: number,
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** For `catch`: turns these answers of the API server into undefined, and throws any other error. */
export function ignoring(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasStatus(error, ...statuses)) throw error;
  };
}

export function isTransient(error: unknown): boolean {
  return error instanceof TransientError || hasStatus(error, 429, 500, 502, 503, 504);
}

export interface CallOptions {
  query?: Record<string, string | undefined>;
  timeoutMs?: number;
  /** A call that is still queued at this time fails without being sent. */
  sendByMs?: number;
  /** Spares the decoding of a large object that the caller does not read. */
  isMetadataOnly?: boolean;
}

export interface WatchEvent {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: unknown;
}

// Longer than the API server waits for an admission webhook by default, ours included.
const DEFAULT_TIMEOUT_MS = 15_000;

// Each further read in flight needs a connection, whose handshake costs more than the read.
const PARALLEL_READS = 16;

const LONGEST_THROTTLING_MS = 5 * SECOND_MS;
const METADATA_ONLY = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1';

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
  find(path: string, options?: CallOptions): Promise<unknown> {
    return this.get(path, options).catch(ignoring(404));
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

  jsonPatch(path: string, operations: readonly object[], options?: CallOptions): Promise<unknown> {
    const contentType = 'application/json-patch+json';
    return this.call({ method: 'PATCH', path, body: operations, contentType }, options);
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
    const path = withQuery(request.path, options?.query);
    const accept = options?.isMetadataOnly ? METADATA_ONLY : undefined;
    // The timeout starts when a read gets its turn, so a queue only makes reads slow.
    const send = (): Promise<string> => {
      if (Date.now() > (options?.sendByMs ?? Infinity)) {
        throw new OverloadError('too many reads are waiting');
      }
      const timeoutMs = options?.timeoutMs ?? DEFAULT_TIMEOUT_MS;
      const signal = AbortSignal.timeout(Math.max(0, Math.ceil(timeoutMs)));
      return this.sendThrottled({ ...request, path, accept, signal });
    };
    const body = await (request.method === 'GET' ? this.reads(send) : send());
    return body === '' ? undefined : JSON.parse(body);
  }

  private async sendThrottled(request: ApiRequest): Promise<string> {
    // A pod is deleted under a permit that lapses, so only the caller can tell if a retry is safe.
    const retryUntilMs = request.method === 'DELETE' ? 0 : Date.now() + LONGEST_THROTTLING_MS;
    for (;;) {
      try {
        return await text(await this.open(request)).catch(asUnreachable);
      } catch (error) {
        const waitMs = (error instanceof ApiError ? error.retryAfterMs : undefined) ?? Infinity;
        if (Date.now() + waitMs > retryUntilMs) throw error;
        await sleep(waitMs, request.signal);
      }
    }
  }

  protected async open(request: ApiRequest): Promise<IncomingMessage> {
    const response = await this.transport.send(request).catch(asUnreachable);
    const status = response.statusCode ?? 0;
    if (status < 300) return response;
    throw failure(status, await text(response), response.headers['retry-after']);
  }
}

function asUnreachable(error: unknown): never {
  const cause = errorCode(error) === 'ABORT_ERR' ? 'no answer in time' : messageOf(error);
  throw new TransientError(`the Kubernetes API server cannot be reached (${cause})`);
}

function withQuery(path: string, query: CallOptions['query'] = {}): string {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined) search.set(name, value);
  }
  return search.size > 0 ? `${path}?${search.toString()}` : path;
}

function failure(httpStatus: number, body: string, retryAfter?: string): ApiError {
  const { code, message } = parseJson(statusSchema, body) ?? {
    code: httpStatus,
    message: `HTTP ${httpStatus}: ${body.slice(0, 200).trim()}`,
  };
  // A webhook's 429 is a verdict, which the caller must see.
  const isThrottled = code === 429 && !message.startsWith('admission webhook');
  const retryAfterMs = Number(retryAfter) * SECOND_MS;
  return new ApiError(code, message, isThrottled && retryAfterMs > 0 ? retryAfterMs : undefined);
}
