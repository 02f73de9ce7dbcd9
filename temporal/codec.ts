import { defaultPayloadConverter, type Payload, type PayloadCodec } from '@temporalio/common';
import { z } from 'zod';
import { messageOf, quoted } from '../rules/text.ts';
import { SECOND_MS } from '../rules/time.ts';
import { UserError } from '../runtime/errors.ts';

// Less than a workflow task's 10 s, and a probe's two calls fit into a scrape's.
const TIMEOUT_MS = 4 * SECOND_MS;
const PLAIN_ENCODINGS = ['json/plain', 'binary/plain', 'binary/null'];

// Payloads travel in protobuf's JSON, which has bytes in base64.
const bytes = z.codec(z.base64(), z.custom<Uint8Array>(), {
  decode: (text) => Buffer.from(text, 'base64'),
  encode: (data) => Buffer.from(data).toString('base64'),
});
const bodySchema = z.object({
  payloads: z.array(
    z.object({ metadata: z.record(z.string(), bytes).nullish(), data: bytes.nullish() }),
  ),
});

/** A client of a codec server, as Temporal's CLI and Web UI have. The SDK has none. */
export class RemoteCodec implements PayloadCodec {
  private readonly endpoint: string;
  private readonly headers: Record<string, string>;

  constructor(typed: string, namespace: string, authorization = '') {
    this.endpoint = typed.replaceAll('{namespace}', namespace).replace(/\/+$/, '');
    if (!/^https?:\/\/[^@?#]+$/.test(this.endpoint) || !URL.canParse(this.endpoint)) {
      const form = 'an http:// or https:// URL with no password or query';
      throw new UserError(`--codec-endpoint or TEMPORAL_CODEC_ENDPOINT must be ${form}.`);
    }
    // fetch would quote it in its error.
    if (/[^ -~]/.test(authorization.trim())) {
      throw new UserError('TEMPORAL_CODEC_AUTH must be one line of ASCII.');
    }
    const headers = { 'content-type': 'application/json', 'x-namespace': namespace };
    this.headers = { ...headers, ...(authorization && { authorization }) };
  }

  encode(payloads: Payload[]): Promise<Payload[]> {
    return this.convert('encode', payloads);
  }

  decode(payloads: Payload[]): Promise<Payload[]> {
    return this.convert('decode', payloads);
  }

  /** Rejects unless the server encodes a payload and decodes it again. */
  async probe(): Promise<void> {
    await this.decode(await this.encode([defaultPayloadConverter.toPayload('probe')]));
  }

  private async convert(verb: string, payloads: Payload[]): Promise<Payload[]> {
    if (payloads.length === 0) return [];
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    try {
      const response = await fetch(`${this.endpoint}/${verb}`, {
        method: 'POST',
        headers: this.headers,
        body: JSON.stringify(bodySchema.encode({ payloads })),
        // With 'error', Node's fetch loses its signal to the garbage collector.
        redirect: 'manual',
        signal,
      });
      const body: unknown = await response.json().catch(() => undefined);
      signal.throwIfAborted();
      if (!response.ok) throw new Error(`it answered ${response.status}`);
      const converted = bodySchema.safeParse(body).data?.payloads;
      if (converted?.length === payloads.length) return converted;
      throw new Error('its answer does not hold a payload for each that it was sent');
    } catch (error) {
      throw new UserError(`The codec server ${this.endpoint} cannot ${verb}: ${messageOf(error)}`);
    }
  }
}

/** Stands in for a client's codec, to say that one is needed. */
export const NO_CODEC: PayloadCodec = {
  encode: (payloads) => Promise.resolve(payloads),
  decode(payloads) {
    const encoding = payloads
      .map(({ metadata }) => Buffer.from(metadata?.encoding ?? []).toString())
      .find((name) => !PLAIN_ENCODINGS.includes(name));
    if (encoding === undefined) return Promise.resolve(payloads);
    const remedy = 'Give the --codec-endpoint of the installation.';
    return Promise.reject(new UserError(`A payload is encoded as ${quoted(encoding)}. ${remedy}`));
  },
};
