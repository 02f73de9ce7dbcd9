import { once } from 'node:events';
import { closeContext, type Context, createContext } from '../kube/context.ts';
import { type Service, startHealthServer } from '../runtime/health-server.ts';
import { createLog } from '../runtime/log.ts';
import { within } from '../runtime/wait.ts';
import { connect } from './connect.ts';
import {
  type ServerOptions,
  type WebhookOptions,
  type WorkerOptions,
  workerSettingsFrom,
} from './server-options.ts';

export type Part = (context: Context) => Promise<Service>;

// Within Kubernetes' default grace period of 30 s.
const DRAIN_MS = 25_000;

export function workerPart(options: WorkerOptions): Part {
  return async (context) => {
    const { startWorker } = await import('../worker/main.ts');
    return startWorker(context, workerSettingsFrom(options));
  };
}

export function webhookPart(options: ServerOptions & WebhookOptions): Part {
  return async (context) => {
    const { startWebhook } = await import('../webhook/main.ts');
    const address = { host: options.bindAddress, port: options.httpsPort };
    return startWebhook(context, {
      address,
      certFile: options.tlsCertFile,
      keyFile: options.tlsKeyFile,
    });
  };
}

/** Runs the parts until SIGTERM or SIGINT, then drains them in the order given. */
export async function serve(options: ServerOptions, parts: readonly Part[]): Promise<void> {
  const told = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]);
  const { kube, settings } = connect(options);
  const log = createLog(options.logLevel);
  const context = createContext(settings, kube, log);
  const services: Service[] = [];
  const running: Pick<Service, 'stop'>[] = [];
  try {
    for (const part of parts) services.push(await part(context));
    running.push(
      await startHealthServer({ host: options.bindAddress, port: options.httpPort }, services),
    );
    log.info(
      { namespaces: settings.namespaces, temporal: context.temporal.target.address },
      'Started',
    );
    await told;
    log.info('Draining');
  } finally {
    const drain = async (): Promise<void> => {
      for (const service of [...services, ...running]) await service.stop();
      await closeContext(context);
    };
    await within(Date.now() + DRAIN_MS, drain());
    // A call to a pod may still be open. Its note lets another worker take over.
    setTimeout(() => process.exit(), 500).unref();
  }
}
