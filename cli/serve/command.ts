import { type Command, Option } from 'commander';
import {
  type RunOptions,
  withServerOptions,
  withWebhookOptions,
  withWorkerOptions,
} from './options.ts';
import type { Roles } from './serve.ts';

/** Commander fills in only the options of the roles that the command has. */
function serving(rolesOf: (options: RunOptions) => Roles) {
  return async (options: RunOptions): Promise<void> => {
    await (await import('./serve.ts')).serve(options, rolesOf(options));
  };
}

export function addServeCommands(program: Command): void {
  const command = (name: string, description: string, example: string): Command =>
    withServerOptions(program.command(name).description(description)).addHelpText(
      'after',
      `\nExample:\n  zonegate ${name} ${example}`,
    );
  const connection = '--namespace mimir --temporal-address temporal:7233';
  const withTls = `${connection} --tls-cert-file tls.crt --tls-key-file tls.key`;

  const worker = command('worker', 'Watch the cluster and run the workflows', connection);
  withWorkerOptions(worker).action(serving((options) => ({ worker: options })));

  const webhook = command('webhook', 'Serve the admission webhooks', withTls);
  withWebhookOptions(webhook).action(serving((options) => ({ webhook: options })));

  const embedded = 'start a Temporal dev server that keeps its data here; not for production';
  const run = command('run', 'Run the worker and the webhooks in one process', withTls)
    .addOption(new Option('--temporal-embedded <dir>', embedded).conflicts('temporalAddress'))
    .option('--no-webhooks', 'serve no admission webhooks, so that no shrink or eviction is gated');
  withWebhookOptions(withWorkerOptions(run)).action(
    serving((options) => ({ worker: options, webhook: options.webhooks ? options : undefined })),
  );
}
