import { readFile } from 'node:fs/promises';
import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { isIPv6 } from 'node:net';
import type { KubeClient } from '../kube/client.ts';
import { parsePod } from '../kube/pod.ts';
import { pathOf, PODS } from '../kube/resources.ts';
import { portOn } from '../rules/pod.ts';
import type { Pod } from '../rules/snapshot.ts';
import { listOf, messageOf, quoted } from '../rules/text.ts';
import type { Endpoint, Workload } from '../rules/workload.ts';
import { errorCode } from '../runtime/errors.ts';
import { timePodCall } from '../runtime/metrics-inherited.ts';
import type { PodAddressing } from '../runtime/worker-settings.ts';

const LARGEST_REPLY_BYTES = 64 * 1024;
export const PARALLEL_CALLS = 256;
/** For every call but a preparation's POST, which may have data to flush. */
export const QUICK_CALL_MS = 10_000;

// An IP can be reassigned to another pod, so a call is sent only this soon after the read.
const ADDRESS_LIFETIME_MS = 5000;

export interface PodCall {
  method: 'GET' | 'POST' | 'DELETE';
  workload: Workload;
  pod: Pod;
  /** When the API server was asked for this pod. */
  readAtMs: number;
  endpoint: Endpoint;
  deadlineMs: number;
  largestBytes?: number;
}

export type Reply =
  | { kind: 'answered'; status: number; body: string; isCut?: boolean }
  /** It certainly had no effect. */
  | { kind: 'unsent'; why: string }
  /** It may have had its effect, or may still have it. */
  | { kind: 'unanswered'; why: string };

export function isSuccess(reply: Reply): boolean {
  return reply.kind === 'answered' && reply.status >= 200 && reply.status < 300;
}

/** The pod has no such endpoint. A redirect is never followed, as its GET would pass for success. */
export function isFinalRefusal(reply: Reply): boolean {
  if (reply.kind !== 'answered') return false;
  return [404, 405].includes(reply.status) || (reply.status >= 300 && reply.status < 400);
}

/** Completes "<pod> ...". */
export function describeReply(reply: Reply): string {
  if (reply.kind === 'unsent') return `could not be reached (${reply.why})`;
  if (reply.kind === 'unanswered') return `did not answer (${reply.why})`;
  const body = isSuccess(reply) || reply.body.trim() === '' ? '' : ` ${quoted(reply.body.trim())}`;
  return `answered ${reply.status}${body}`;
}

function dnsName({ workload, pod }: PodCall, ip: string, domain: string): string {
  const { serviceName = '' } = workload;
  if (!/^[a-z0-9-]+$/.test(serviceName)) {
    return `${ip.replace(/[.:]/g, '-')}.${pod.namespace}.pod.${domain}`;
  }
  return `${pod.name}.${serviceName}.${pod.namespace}.svc.${domain}`;
}

function requestOptions(call: PodCall, ip: string, addressing: PodAddressing): RequestOptions {
  const { method, pod, endpoint } = call;
  const port = portOn(pod, endpoint);
  const name = dnsName(call, ip, addressing.clusterDomain);
  const hostName = name.replace(/\.$/, '');
  const servername = addressing.serverName?.replace(/\.$/, '') ?? hostName;
  const host = addressing.by === 'dns' ? name : ip;
  const headers = { host: `${hostName}:${port}`, 'x-cluster': pod.namespace, 'content-length': 0 };
  // No keep-alive: on a reused connection, "never sent" looks the same as "not answered".
  const direct = { method, host, port, path: endpoint.path, servername, headers, agent: false };
  const { proxy } = addressing;
  if (!proxy) return direct;
  const url = `${endpoint.scheme}://${isIPv6(host) ? `[${host}]` : host}:${port}${endpoint.path}`;
  const proxyHost = proxy.hostname.replace(/^\[|\]$/g, '');
  return { ...direct, host: proxyHost, port: proxy.port || 80, path: url };
}

async function readSome(
  response: IncomingMessage,
  largestBytes: number,
): Promise<{ body: string; isCut: boolean }> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of response as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > largestBytes) break;
    }
  } catch {
    // A broken body does not matter, since the status has already arrived.
  }
  const body = Buffer.concat(chunks).toString('utf8', 0, largestBytes);
  return { body, isCut: size > largestBytes || !response.complete };
}

/** Never rejects. */
export async function callPod(call: PodCall, addressing: PodAddressing): Promise<Reply> {
  const { ip } = call.pod;
  if (ip === undefined) return { kind: 'unsent', why: 'it has no address' };
  const caFile = call.endpoint.scheme === 'https' ? addressing.caFile : undefined;
  try {
    const ca = caFile && (await readFile(caFile));
    return await send(call, { ...requestOptions(call, ip, addressing), ca }, addressing);
  } catch (error) {
    return { kind: 'unsent', why: messageOf(error) };
  }
}

/** For a call that may have been queued. It reads the pod again if its IP may be stale. */
export async function callInTurn(
  kube: KubeClient,
  call: Omit<PodCall, 'deadlineMs'>,
  addressing: PodAddressing,
  timeoutMs = QUICK_CALL_MS,
): Promise<Reply> {
  let { pod, readAtMs } = call;
  if (Date.now() - readAtMs > ADDRESS_LIFETIME_MS / 2) {
    readAtMs = Date.now();
    const object = await kube.find(pathOf(PODS, pod.namespace, pod.name));
    const live = object === undefined ? undefined : parsePod(object);
    if (live?.uid !== pod.uid) return { kind: 'unsent', why: 'it was just deleted' };
    pod = live;
  }
  return callPod({ ...call, pod, readAtMs, deadlineMs: Date.now() + timeoutMs }, addressing);
}

function send(call: PodCall, options: RequestOptions, addressing: PodAddressing): Promise<Reply> {
  const sendByMs = Math.min(call.deadlineMs, call.readAtMs + ADDRESS_LIFETIME_MS);
  const protocol = call.endpoint.scheme === 'https' && !addressing.proxy ? https : http;

  const stop = timePodCall(call.method, call.endpoint.path);
  return new Promise<Reply>((resolve) => {
    let isSent = false;
    const request = protocol.request(options, (response) => {
      request.removeListener('error', fail).on('error', () => undefined);
      void readSome(response, call.largestBytes ?? LARGEST_REPLY_BYTES).then((read) =>
        resolve({ kind: 'answered', status: response.statusCode ?? 0, ...read }),
      );
    });
    const fail = (error: unknown): void => {
      const why = errorCode(error) ?? messageOf(error);
      resolve({ kind: isSent ? 'unanswered' : 'unsent', why });
    };
    const giveUp = (): void => void request.destroy(new Error('timed out'));
    let timer = setTimeout(giveUp, sendByMs - Date.now());
    request.on('error', fail).on('close', () => clearTimeout(timer));
    request.once('socket', (socket) =>
      socket.once(protocol === https ? 'secureConnect' : 'connect', () => {
        // This process may have been frozen since the pod was read.
        if (Date.now() > sendByMs) return giveUp();
        clearTimeout(timer);
        timer = setTimeout(giveUp, call.deadlineMs - Date.now());
        isSent = true;
        request.end();
      }),
    );
  }).then((reply) => {
    stop(reply.kind === 'answered' ? reply.status : undefined);
    return reply;
  });
}

export interface PodAnswer {
  name: string;
  answer: string;
}

/** Groups pod names by what they answered. */
export function byAnswer(replies: readonly PodAnswer[]): Record<string, string[]> {
  const answers: Record<string, string[]> = {};
  for (const { name, answer } of replies) (answers[answer] ??= []).push(name);
  return answers;
}

/** The first few kinds of answer, each with its pods. */
export function describeAnswers(replies: readonly PodAnswer[]): string {
  const lines = Object.entries(byAnswer(replies)).map(
    ([answer, names]) => `${listOf(names)} ${answer}`,
  );
  return lines.slice(0, 3).join('; ');
}
