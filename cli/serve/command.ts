import type { Command } from 'commander';
import {
  embeddedTemporalOption,
  type ServerOptions,
  type WebhookOptions,
  withServerOptions,
  withWebhookOptions,
  withWorkerOptions,
  type WorkerOptions,
} from './options.ts';

export function addServeCommands(program: Command): void {
  const command = (name: string, description: string, example: string): Command =>
    withServerOptions(program.command(name).description(description)).addHelpText(
      'after',
      `\nExample:\n  zonegate ${name} ${example}`,
    );
  const connection = '--namespace mimir --temporal-address temporal:7233';
  const certificate = '--tls-cert-file tls.crt --tls-key-file tls.key';

  withWorkerOptions(
    command('worker', 'Watch the cluster and run the workflows', connection),
  ).action(async (options: ServerOptions & WorkerOptions) => {
    const { serve, workerPart } = await import('./serve.ts');
    await serve(options, [workerPart(options)]);
  });

  withWebhookOptions(
    command('webhook', 'Serve the admission webhooks', `${connection} ${certificate}`),
  ).action(async (options: ServerOptions & WebhookOptions) => {
    const { serve, webhookPart } = await import('./serve.ts');
    await serve(options, [webhookPart(options)]);
  });

  const run = command(
    'run',
    'Run the worker and the webhooks in one process',
    `${connection} ${certificate}`,
  ).addOption(embeddedTemporalOption());
  run.option(
    '--no-webhooks',
    'serve no admission webhooks, so that no shrink or eviction is gated',
  );
  withWebhookOptions(withWorkerOptions(run)).action(
    async (options: ServerOptions & WorkerOptions & WebhookOptions & { webhooks: boolean }) => {
      const { serve, webhookPart, workerPart } = await import('./serve.ts');
      const webhooks = options.webhooks ? [webhookPart(options)] : [];
      await serve(options, [...webhooks, workerPart(options)]);
    },
  );
}
