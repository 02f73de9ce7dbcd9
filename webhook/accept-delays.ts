import type { Server } from 'node:https';
import type { Socket } from 'node:net';

// A busy API server is slow to send its request, but it also keeps spare connections for later.
const LONGEST_WAIT_TO_SEND_MS = 2000;

/**
 * Node accepts one connection in each turn of its event loop. So in a busy process a burst of them
 * waits for seconds, while the API server's timeout runs. The result gives that wait, at most, for
 * a connection's first request, and zero for the later ones.
 */
export function measureAcceptDelays(server: Server): (socket: Socket) => number {
  const handshakes = new WeakMap<Socket, { sinceMs: number; endedAtMs: number }>();
  let burstSinceMs = 0;
  let inBurst = 0;
  server.on('connection', () => {
    if (inBurst === 0) burstSinceMs = Date.now();
    const place = ++inBurst;
    // The burst is over once a whole turn has accepted nothing.
    setImmediate(() =>
      setImmediate(() => {
        if (inBurst === place) inBurst = 0;
      }),
    );
  });
  server.on('secureConnection', (socket) => {
    handshakes.set(socket, { sinceMs: burstSinceMs, endedAtMs: Date.now() });
  });
  return (socket) => {
    const handshake = handshakes.get(socket);
    if (!handshake) return 0;
    handshakes.delete(socket);
    return Math.min(Date.now(), handshake.endedAtMs + LONGEST_WAIT_TO_SEND_MS) - handshake.sinceMs;
  };
}
