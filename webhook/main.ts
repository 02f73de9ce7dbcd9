import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import { fastify } from 'fastify';
import type { Context } from '../kube/context.ts';
import { messageOf, UserError } from '../runtime/errors.ts';
import { type Address, cannotListen, type Service } from '../runtime/health-server.ts';
import { addAdmissionRoutes } from './routes.ts';

export interface WebhookSettings {
  address: Address;
  certFile: string;
  keyFile: string;
}

// A review holds the old object and the new, and the API server takes up to 3 MiB of each.
export const LARGEST_BODY_BYTES = 7 * 1024 * 1024;

async function readKeyPair({
  certFile,
  keyFile,
}: WebhookSettings): Promise<{ cert: Buffer; key: Buffer }> {
  try {
    const pair = { cert: await readFile(certFile), key: await readFile(keyFile) };
    createSecureContext(pair);
    return pair;
  } catch (error) {
    throw new UserError(
      `Cannot use the certificate ${certFile} with the key ${keyFile}: ${messageOf(error)}`,
    );
  }
}

export async function startWebhook(context: Context, settings: WebhookSettings): Promise<Service> {
  const server = fastify({
    https: await readKeyPair(settings),
    bodyLimit: LARGEST_BODY_BYTES,
    requestTimeout: 30_000,
    // Longer than the API server keeps an idle connection, so that it never writes to a closed one.
    keepAliveTimeout: 120_000,
    return503OnClosing: false,
    // Objects may hold any key, and they are only ever read through zod.
    onProtoPoisoning: 'remove',
    onConstructorPoisoning: 'remove',
  });
  server.removeContentTypeParser('text/plain');
  addAdmissionRoutes(server, context);
  await server.listen(settings.address).catch((error: unknown) => {
    throw cannotListen(settings.address, error);
  });
  // Opens both connections, which would otherwise be the first request's wait.
  void context.temporal.registerAttributes();
  context.clusterId().catch(() => undefined);
  return { unready: () => undefined, stop: () => server.close() };
}
