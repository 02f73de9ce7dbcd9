import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { sleep } from '../../runtime/wait.ts';
import type { Reply } from './application.ts';
import type { ActiveAnswer, Faults } from './faults.ts';
import type { SimulatedPod } from './pod.ts';

/** A request that reached a pod. */
export interface PodCall {
  namespace: string;
  pod: string;
  uid: string;
  method: string;
  port: number;
  path: string;
  /** With its `?`, or empty. */
  query: string;
  headers: IncomingHttpHeaders;
  atMs: number;
  /** Both unset until the pod has answered, and for good if the caller hung up first. */
  status?: number;
  answeredAtMs?: number;
}

export interface Exchange {
  pod: SimulatedPod;
  port: number;
  /** Path and query. */
  target: string;
  request: IncomingMessage;
  response: ServerResponse;
}

const CHUNK = Buffer.alloc(64 * 1024, 'x');

export function callOf({ pod, port, target, request }: Exchange): PodCall {
  const [path = ''] = target.split('?');
  const { namespace, name, uid } = pod.object;
  const { method = '', headers } = request;
  const query = target.slice(path.length);
  return { namespace, pod: name, uid, method, port, path, query, headers, atMs: Date.now() };
}

/** Answers as the application would, or as a fault says, and records the outcome in `call`. */
export async function answer(exchange: Exchange, call: PodCall, faults: Faults): Promise<void> {
  const { pod, request, response } = exchange;
  request.resume();
  const fault: Partial<ActiveAnswer> = faults.takeAnswer(pod.object, call.method, call.path) ?? {};
  const forcedStatus = fault.status ?? (fault.redirect === undefined ? undefined : 302);
  const lands = fault.lands ?? (forcedStatus ?? 200) < 300;
  const usual: Reply =
    lands && pod.started ? pod.application.handle(call.method, call.path) : { status: 503 };

  const hungUp = new AbortController();
  response.once('close', () => hungUp.abort());
  if (fault.delayMs) await sleep(fault.delayMs, hungUp.signal);
  if (fault.hang) await fault.released;
  if (fault.drop) response.destroy();
  if (fault.drop || hungUp.signal.aborted) return;

  const hasOwnBody = fault.body !== undefined || fault.bodyBytes !== undefined;
  call.status = forcedStatus ?? (hasOwnBody && usual.status === 204 ? 200 : usual.status);
  call.answeredAtMs = Date.now();
  response.writeHead(call.status, fault.redirect === undefined ? {} : { location: fault.redirect });
  if (fault.bodyBytes === undefined) response.end(fault.body ?? usual.body);
  // A caller is right to hang up on a huge body.
  else await pipeline(Readable.from(filler(fault.bodyBytes)), response).catch(() => undefined);
}

function* filler(bytes: number): Generator<Buffer> {
  for (let left = bytes; left > 0; left -= CHUNK.length) {
    yield CHUNK.subarray(0, Math.min(left, CHUNK.length));
  }
}
