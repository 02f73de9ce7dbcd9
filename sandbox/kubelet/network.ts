import { randomInt } from 'node:crypto';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { KeyPair } from '../../runtime/self-signed.ts';
import { claim, listen, LOOPBACK, reservePort } from '../ports.ts';
import type { Exchange } from './answering.ts';
import type { SimulatedPod } from './pod.ts';

export interface NetworkOptions {
  direct: boolean;
  tls: KeyPair | undefined;
  serve: (exchange: Exchange) => void;
  /** The JSON that the proxy's own address serves at a path, if any. */
  pageAt: (path: string) => object | undefined;
}

const ADDRESSES_PER_BLOCK = 254;
// Any port serves to claim a block of addresses, as long as every sandbox uses the same.
const CLAIM_PORT = 14_999;

/**
 * Gives each pod a loopback address that no other had. With `direct` it listens there. Either way
 * it can be reached through an HTTP proxy, which needs neither root nor those addresses.
 */
export class PodNetwork {
  private readonly open = new Map<SimulatedPod, Map<number, Server | undefined>>();
  private readonly blocks: Promise<string>[] = [];
  private readonly claims: (() => void)[] = [];
  private addressesGiven = 0;
  private proxy?: Server;

  constructor(private readonly options: NetworkOptions) {}

  /** Returns the proxy's URL. */
  async startProxy(): Promise<string> {
    const port = await reservePort();
    this.proxy = createServer((request, response) => this.route(request, response));
    await listen(this.proxy, port);
    return `http://${LOOPBACK}:${port}`;
  }

  async nextAddress(): Promise<string> {
    const index = this.addressesGiven++;
    const blockIndex = Math.floor(index / ADDRESSES_PER_BLOCK);
    const block = await (this.blocks[blockIndex] ??= this.claimBlock(blockIndex));
    return `${block}.${(index % ADDRESSES_PER_BLOCK) + 1}`;
  }

  /** Opens those of the ports that are not open yet. */
  async connect(pod: SimulatedPod, ports: readonly number[]): Promise<void> {
    const servers = this.open.get(pod) ?? new Map<number, Server | undefined>();
    this.open.set(pod, servers);
    for (const port of ports) {
      if (servers.has(port)) continue;
      const server = this.options.direct ? this.serverOf(pod, port) : undefined;
      servers.set(port, server);
      // A pod that cannot listen refuses connections, which its caller reports.
      if (server) await listen(server, port, pod.ip).catch(() => undefined);
    }
  }

  disconnect(pod: SimulatedPod): void {
    for (const server of this.open.get(pod)?.values() ?? []) server?.close().closeAllConnections();
    this.open.delete(pod);
  }

  stop(): void {
    for (const pod of [...this.open.keys()]) this.disconnect(pod);
    this.proxy?.close().closeAllConnections();
    for (const release of this.claims.splice(0)) release();
  }

  private serverOf(pod: SimulatedPod, port: number): Server {
    const { tls, serve } = this.options;
    const listener = (request: IncomingMessage, response: ServerResponse): void => {
      serve({ pod, port, target: request.url ?? '', request, response });
    };
    return tls ? createTlsServer(tls, listener) : createServer(listener);
  }

  private async claimBlock(index: number): Promise<string> {
    if (!this.options.direct) return `127.${1 + Math.floor(index / 256)}.${index % 256}`;
    for (;;) {
      const block = `127.${randomInt(1, 255)}.${randomInt(256)}`;
      const release = await claim(`${block}.1`, CLAIM_PORT);
      if (!release) continue;
      this.claims.push(release);
      return block;
    }
  }

  /** The proxy opens no connection of its own, so it leads nowhere but to these pods. */
  private route(request: IncomingMessage, response: ServerResponse): void {
    const url = URL.parse(request.url ?? '', `http://${LOOPBACK}`);
    const page = url?.hostname === LOOPBACK ? this.options.pageAt(url.pathname) : undefined;
    if (page) {
      response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(page));
      return;
    }
    const port = Number(url?.port || 80);
    const pod = url && [...this.open.keys()].find((known) => isAt(known, url.hostname));
    const ports = pod && this.open.get(pod);
    // Where neither the pod nor its workload names a port, a ZoneGroup may name any.
    if (pod && (ports?.has(port) || ports?.size === 0)) {
      this.options.serve({ pod, port, target: url.pathname + url.search, request, response });
    } else {
      response.writeHead(502).end('No pod listens at that address.\n');
    }
  }
}

/** A pod's DNS name is `<pod>.<service>.<namespace>.svc...`, or has its address with dashes. */
function isAt(pod: SimulatedPod, host: string): boolean {
  if (host === pod.ip) return true;
  const [first, ...others] = host.split('.');
  const named = first === pod.name || first === pod.ip?.replaceAll('.', '-');
  return named && others.slice(0, 2).includes(pod.object.namespace);
}
