import { z } from 'zod';
import { messageOf, quoted } from '../rules/text.ts';
import type { Health } from '../workflows/contract/activities.ts';

const TIMEOUT_MS = 15_000;
const LARGEST_REPLY_BYTES = 4 * 1024 * 1024;

const valueSchema = z
  .tuple([z.number(), z.string()])
  .transform(([, text]) => Number(text.replace('Inf', 'Infinity')));
const seriesSchema = z.object({ metric: z.record(z.string(), z.string()), value: valueSchema });
const replySchema = z.union([
  z.object({ status: z.literal('error'), error: z.string() }),
  z.object({
    status: z.literal('success'),
    data: z.union([
      z.object({ resultType: z.literal('vector'), result: z.array(seriesSchema) }),
      z.object({
        resultType: z.literal('scalar'),
        result: valueSchema.transform((value) => [{ metric: {}, value }]),
      }),
    ]),
  }),
]);

function unknown(reason: string): Health {
  return { kind: 'unknown', reason };
}

async function readReply(response: Response): Promise<unknown> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
    size += chunk.length;
    if (size > LARGEST_REPLY_BYTES) {
      throw new Error('its answer is over 4 MiB; aggregate the query');
    }
    chunks.push(chunk);
  }
  try {
    return JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    throw new Error(`it answered ${response.status} without JSON`);
  }
}

function send(prometheus: URL, query: string): Promise<Response> {
  const url = new URL(`${prometheus.pathname.replace(/\/$/, '')}/api/v1/query`, prometheus.origin);
  // fetch refuses credentials in a URL, and would quote them in its error.
  const credentials = decodeURIComponent(`${prometheus.username}:${prometheus.password}`);
  const authorization = `Basic ${Buffer.from(credentials).toString('base64')}`;
  return fetch(url, {
    method: 'POST',
    headers: prometheus.username === '' ? {} : { authorization },
    body: new URLSearchParams({ query }),
    redirect: 'error',
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
}

/** Passes if every sample is non-zero. No sample at all is no evidence of health. */
export async function measureHealth(prometheus: URL | undefined, query: string): Promise<Health> {
  if (!prometheus) return unknown('the worker has no --prometheus-url');
  let body: unknown;
  try {
    body = await readReply(await send(prometheus, query));
  } catch (error) {
    return unknown(`Prometheus at ${prometheus.host} cannot be queried: ${messageOf(error)}`);
  }
  const reply = replySchema.safeParse(body).data;
  if (!reply) return unknown('the query gives neither an instant vector nor a scalar');
  if (reply.status === 'error') return unknown(`Prometheus says ${quoted(reply.error)}`);

  const samples = reply.data.result;
  const failing = samples.find(({ value }) => value === 0);
  if (failing) {
    const labels = Object.entries(failing.metric).map(
      ([name, value]) => `${name}=${String(value)}`,
    );
    const series = labels.length > 0 ? ` for ${quoted(labels.join(', '))}` : '';
    return { kind: 'failed', reason: `${quoted(query)} is 0${series}` };
  }
  if (samples.length === 0) return unknown(`${quoted(query)} returns no data`);
  const isMeasured = samples.every(({ value }) => !Number.isNaN(value));
  return isMeasured ? { kind: 'passed' } : unknown(`${quoted(query)} is NaN`);
}
