import { once } from 'node:events';
import { currentNamespace } from '../../kube/config.ts';
import { type Context, createContext } from '../../context/context.ts';
import { formatDuration } from '../../rules/time.ts';
import { UserError } from '../../runtime/errors.ts';
import { type Service, startHealthServer } from '../../runtime/health-server.ts';
import { createLog, type Log } from '../../runtime/log.ts';
import { startProcessMetrics } from '../../runtime/metrics-process.ts';
import { within } from '../../runtime/wait.ts';
import type { TemporalServer } from '../../sandbox/temporal.ts';
import type { TlsSettings } from '../../webhook/certificate/credentials.ts';
import { connect } from '../connect.ts';
import {
  type ServerOptions,
  type WebhookOptions,
  type WorkerOptions,
  workerSettingsFrom,
} from './options.ts';

export type Part = (context: Context) => Promise<Service>;

// Within Kubernetes' default grace period of 30 s.
const DRAIN_MS = 25_000;
const EMBEDDED_STOP_MS = 3000;
// A renewal takes two steps, and the API server must load the first before the second.
const SHORTEST_LIFETIME_MS = 10_000;

export function workerPart(options: WorkerOptions): Part {
  return async (context) => {
    if (context.settings.observeOnly) {
      if (options.watchdogConfig) context.log.warn('No watchdog runs under --observe-only');
      const { startObserver } = await import('../../worker/observer.ts');
      return startObserver(context, workerSettingsFrom(options));
    }
    const { startWorker } = await import('../../worker/main.ts');
    return startWorker(context, workerSettingsFrom(options), options.watchdogConfig);
  };
}

function certificateSource(options: WebhookOptions, context: Context): TlsSettings['source'] {
  const { tlsCertFile: certFile, tlsKeyFile: keyFile, tlsLifetime: lifetimeMs } = options;
  if (certFile !== undefined && keyFile !== undefined) return { certFile, keyFile };
  if (certFile !== undefined || keyFile !== undefined) {
    throw new UserError('Give both --tls-cert-file and --tls-key-file, or neither.');
  }
  if (lifetimeMs < SHORTEST_LIFETIME_MS) {
    throw new UserError(`--tls-lifetime must be at least ${formatDuration(SHORTEST_LIFETIME_MS)}.`);
  }
  const { namespaces } = context.settings;
  const watched = namespaces !== 'all' && namespaces.length === 1 ? namespaces[0] : undefined;
  const namespace = options.tlsSecretNamespace ?? watched ?? currentNamespace(context.kube.config);
  const names = options.tlsDnsName ?? [`rollout-operator.${namespace}.svc`];
  const isTheirs = (name: string): boolean => /^rollout-operator(\.|-self-signed-)/.test(name);
  if (context.settings.observeOnly && [options.tlsSecret, ...names].some(isTheirs)) {
    const remedy = 'Give it its own --tls-secret and --tls-dns-name.';
    throw new UserError(`An observer must not touch rollout-operator's certificate. ${remedy}`);
  }
  return {
    secret: options.tlsSecret,
    namespace,
    names,
    organization: options.tlsOrganization,
    lifetimeMs,
    injectCa: options.injectCa,
  };
}

export function webhookPart(options: ServerOptions & WebhookOptions): Part {
  return async (context) => {
    const { startWebhook } = await import('../../webhook/main.ts');
    const address = { host: options.bindAddress, port: options.httpsPort };
    return startWebhook(context, {
      address,
      tls: { source: certificateSource(options, context), clientCaFile: options.tlsClientCaFile },
      shutdownDelayMs: options.shutdownDelay,
    });
  };
}

async function embeddedTemporal(
  { temporalEmbedded }: ServerOptions,
  log: Log,
): Promise<TemporalServer | undefined> {
  if (temporalEmbedded === undefined) return undefined;
  const { startEmbeddedTemporal } = await import('./embedded-temporal.ts');
  return startEmbeddedTemporal(temporalEmbedded, log);
}

/** Runs the parts until SIGTERM or SIGINT, then drains them in the order given. */
export async function serve(options: ServerOptions, parts: readonly Part[]): Promise<void> {
  const told = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]);
  const { kube, settings } = connect(options);
  const log = createLog(options.logLevel);
  const embedded = await embeddedTemporal(options, log);
  const temporalAddress = embedded?.address ?? settings.temporalAddress;
  const context = createContext({ ...settings, temporalAddress }, kube, log);
  startProcessMetrics(settings, context.temporal);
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
    // The connections end with the process, which need not wait for the calls on them.
    const drain = async (): Promise<void> => {
      for (const service of [...services, ...running]) await service.stop();
    };
    await within(Date.now() + DRAIN_MS, drain());
    await embedded?.terminate(EMBEDDED_STOP_MS);
    // A call to a pod may still be open. Its note lets another worker take over.
    setTimeout(() => process.exit(), 500).unref();
  }
}
