import type { Server } from 'node:https';
import type { Socket } from 'node:net';

/**
 * Node accepts one connection in each turn of its event loop. So in a busy process a burst of them
 * waits for seconds, while the API server's timeout runs. The result gives that wait, at most, for
 * a connection's first request, and zero for the later ones.
 */
export function measureAcceptDelays(server: Server): (socket: Socket) => number {
  const delaysMs = new WeakMap<Socket, number>();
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
  server.on('secureConnection', (socket) => delaysMs.set(socket, Date.now() - burstSinceMs));
  return (socket) => {
    const delayMs = delaysMs.get(socket) ?? 0;
    delaysMs.delete(socket);
    return delayMs;
  };
}
