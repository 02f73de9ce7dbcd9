import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer, type Server } from 'node:net';
import { errorCode } from '../runtime/errors.ts';

export const LOOPBACK = '127.0.0.1';

// Below the range of outgoing connections, which could take a port while its server restarts.
const FIRST_PORT = 15_000;
const LAST_PORT = 32_000;
const TRIES = 200;

/**
 * Claims an address against other sandboxes on this machine by binding it for UDP. That leaves TCP
 * free, and the kernel ends the claim with this process. Undefined if the address is taken.
 */
export async function claim(host: string, port: number): Promise<(() => void) | undefined> {
  const socket = createSocket('udp4').unref();
  try {
    await once(socket.bind({ address: host, port, exclusive: true }), 'listening');
    return () => void socket.close();
  } catch (error) {
    socket.close();
    if (errorCode(error) === 'EADDRINUSE') return undefined;
    throw error;
  }
}

export async function listen(server: Server, port: number, host = LOOPBACK): Promise<void> {
  await once(server.listen(port, host), 'listening');
}

async function isFree(port: number): Promise<boolean> {
  const server = createServer();
  try {
    await listen(server, port);
  } catch {
    return false;
  }
  await once(server.close(), 'close');
  return true;
}

/** A free loopback port that no other sandbox takes for as long as this process lives. */
export async function reservePort(): Promise<number> {
  for (let tries = 0; tries < TRIES; tries++) {
    const port = randomInt(FIRST_PORT, LAST_PORT);
    const release = await claim(LOOPBACK, port);
    if (release && (await isFree(port))) return port;
    release?.();
  }
  throw new Error(`Found no free port from ${FIRST_PORT} to ${LAST_PORT} on ${LOOPBACK}.`);
}
