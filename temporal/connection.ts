import {
  Client,
  Connection,
  type ConnectionOptions,
  defaultGrpcRetryOptions,
  makeGrpcRetryInterceptor,
} from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import { messageOf } from '../rules/text.ts';
import { UserError } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';
import type { ConnectionSettings } from '../runtime/settings.ts';
import { NO_CODEC, RemoteCodec } from './codec.ts';
import { SearchAttributes } from './search-attributes.ts';

export interface TemporalTarget {
  address: string;
  namespace: string;
  tls?: ConnectionOptions['tls'];
  apiKey?: string;
  metadata?: Record<string, string | Buffer>;
}

/** For a call that no request is waiting for. */
export const CALL_TIMEOUT_MS = 10_000;

const NO_CONNECTION = /No connection established|Name resolution failed/;

function loadSettings(): ReturnType<typeof loadClientConnectConfig> {
  try {
    return loadClientConnectConfig();
  } catch (error) {
    // The library trips over a file that has no profile in it, such as an empty one.
    if (error instanceof TypeError) return loadClientConnectConfig({ disableFile: true });
    throw error;
  }
}

/** The flag wins over Temporal's own `TEMPORAL_*` variables and configuration file. */
function temporalTarget(address: string | undefined): TemporalTarget {
  try {
    const { connectionOptions, namespace = 'default' } = loadSettings();
    const { tls, apiKey, metadata } = connectionOptions;
    const chosen = address ?? connectionOptions.address ?? '127.0.0.1:7233';
    return { address: chosen, namespace, tls, apiKey, metadata };
  } catch (error) {
    throw new UserError(`Cannot read the Temporal settings: ${messageOf(error)}`);
  }
}

/** A client that connects on first use and reconnects by itself, so Temporal may be down at any time. */
export class Temporal {
  readonly target: TemporalTarget;
  readonly taskQueue: string;
  readonly client: Client;
  readonly searchAttributes: SearchAttributes;
  /** The user's, through which every payload goes. */
  readonly codec?: RemoteCodec;
  /** When a call last found no server to connect to. */
  unreachableAtMs = 0;
  private readonly connection: Connection;
  private readonly calls = new Set<Promise<unknown>>();

  constructor(
    settings: Pick<ConnectionSettings, 'temporalAddress' | 'codecEndpoint' | 'taskQueue'>,
    log: Log,
  ) {
    this.target = temporalTarget(settings.temporalAddress);
    this.taskQueue = settings.taskQueue;
    const { namespace, ...options } = this.target;
    // envconfig reads these variables, but does not hand them out.
    const endpoint = settings.codecEndpoint ?? process.env.TEMPORAL_CODEC_ENDPOINT;
    if (endpoint) {
      this.codec = new RemoteCodec(endpoint, namespace, process.env.TEMPORAL_CODEC_AUTH);
    }
    const { delayFunction, retryableDecider } = defaultGrpcRetryOptions();
    const retries = makeGrpcRetryInterceptor({
      delayFunction,
      // These retries end in a timeout, which would make an outage look like overload.
      retryableDecider: (attempt, status) => {
        if (NO_CONNECTION.test(status.details)) this.unreachableAtMs = Date.now();
        return retryableDecider(attempt, status);
      },
    });
    this.connection = Connection.lazy({
      ...options,
      interceptors: [retries],
      // gRPC's own back-off grows to two minutes, and shrinks would be refused for all of it.
      channelArgs: {
        'grpc.initial_reconnect_backoff_ms': 250,
        'grpc.max_reconnect_backoff_ms': 1000,
      },
    });
    const dataConverter = { payloadCodecs: [this.codec ?? NO_CODEC] };
    this.client = new Client({ connection: this.connection, namespace, dataConverter });
    this.searchAttributes = new SearchAttributes(this, log);
  }

  /** Fails the calls inside `work` once the deadline has passed, or else `CALL_TIMEOUT_MS`. */
  before<T>(deadlineMs: number | undefined, work: () => Promise<T>): Promise<T> {
    const call = this.client.withDeadline(deadlineMs ?? Date.now() + CALL_TIMEOUT_MS, work);
    const forget = (): void => void this.calls.delete(call);
    this.calls.add(call);
    call.then(forget, forget);
    return call;
  }

  /** The client throws from a timer if it is closed while a call waits for its retry. */
  async close(): Promise<void> {
    await Promise.allSettled(this.calls);
    await this.connection.close();
  }
}
