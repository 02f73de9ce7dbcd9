import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { listen, LOOPBACK, reservePort } from './ports.ts';

/** Spreads connections over loopback ports, as a Service does over its ready pods. */
export class TcpProxy {
  private readonly server = createServer({ noDelay: true }, (client) => this.accept(client));
  private readonly sockets = new Set<Socket>();
  private state: 'open' | 'cut' | 'stalled' = 'open';
  private turn = 0;

  private constructor(
    readonly port: number,
    private readonly targetPorts: readonly number[],
  ) {}

  static async start(targetPorts: readonly number[]): Promise<TcpProxy> {
    const proxy = new TcpProxy(await reservePort(), targetPorts);
    await listen(proxy.server, proxy.port);
    return proxy;
  }

  get address(): string {
    return `${LOOPBACK}:${this.port}`;
  }

  /** Breaks every connection, and each new one, until `restore`. */
  cut(): void {
    this.state = 'cut';
    for (const socket of this.sockets) socket.destroy();
  }

  /** Keeps connections open but lets nothing through, until `restore`. */
  stall(): void {
    this.state = 'stalled';
    for (const socket of this.sockets) socket.unpipe().pause();
  }

  restore(): void {
    if (this.state === 'stalled') this.cut();
    this.state = 'open';
  }

  async stop(): Promise<void> {
    this.cut();
    await once(this.server.close(), 'close');
  }

  private accept(client: Socket): void {
    this.track(client);
    if (this.state === 'cut') client.destroy();
    if (this.state !== 'open') return;
    const first = this.turn++ % this.targetPorts.length;
    this.forward(client, [...this.targetPorts.slice(first), ...this.targetPorts.slice(0, first)]);
  }

  private forward(client: Socket, [port, ...others]: number[]): void {
    if (port === undefined || client.destroyed) {
      client.destroy();
      return;
    }
    const upstream = this.track(connect({ port, host: LOOPBACK, noDelay: true }));
    const tryNext = (): void => this.forward(client, others);
    upstream.once('error', tryNext).once('connect', () => {
      upstream.off('error', tryNext).once('close', () => client.end());
      client.once('close', () => upstream.destroy());
      if (this.state === 'open') client.pipe(upstream).pipe(client);
    });
  }

  private track(socket: Socket): Socket {
    this.sockets.add(socket);
    return socket
      .on('error', () => socket.destroy())
      .on('close', () => this.sockets.delete(socket));
  }
}
