import { fastify } from 'fastify';
import type { Context } from '../context/context.ts';
import { type Address, cannotListen, type Service } from '../runtime/health-server.ts';
import { beforeScrape, readiness } from '../runtime/metrics.ts';
import { sleep } from '../runtime/wait.ts';
import { Credentials, type TlsSettings } from './certificate/credentials.ts';
import { addAdmissionRoutes } from './routes.ts';

export interface WebhookSettings {
  address: Address;
  tls: TlsSettings;
  /** How long to go on answering after turning unready, while the Service drops this pod. */
  shutdownDelayMs: number;
}

// An AdmissionReview holds the old object and the new, and each may have up to 3 MiB.
const LARGEST_BODY_BYTES = 7 * 1024 * 1024;

export async function startWebhook(context: Context, settings: WebhookSettings): Promise<Service> {
  const server = fastify({
    https: { requestCert: settings.tls.clientCaFile !== undefined },
    bodyLimit: LARGEST_BODY_BYTES,
    requestTimeout: 30_000,
    // Longer than the API server keeps an idle connection, so that it never writes to a closed one.
    keepAliveTimeout: 120_000,
    return503OnClosing: false,
    // Objects may hold any key, and they are only ever read through zod.
    onProtoPoisoning: 'remove',
    onConstructorPoisoning: 'remove',
  });
  let isDraining = false;
  server.addHook('onSend', (_request, reply, _payload, done) => {
    // The API server then dials again, and reaches a replica that stays.
    if (isDraining) reply.header('connection', 'close');
    done();
  });
  server.removeContentTypeParser('text/plain');
  addAdmissionRoutes(server, context);

  const credentials = new Credentials(context, settings.tls, server.server);
  await credentials.start();
  await server.listen(settings.address).catch((error: unknown) => {
    credentials.stop();
    throw cannotListen(settings.address, error);
  });
  // Opens both connections, which would otherwise be the first request's wait.
  void context.temporal.searchAttributes.register();
  context.clusterId().catch(() => undefined);
  const unready = (): string | undefined => (isDraining ? 'shutting down' : credentials.unready());
  beforeScrape(() => readiness.set({ role: 'webhook' }, Number(unready() === undefined)));
  return {
    unready,
    async stop() {
      isDraining = true;
      await sleep(settings.shutdownDelayMs);
      credentials.stop();
      await server.close();
    },
  };
}
