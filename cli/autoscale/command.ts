import { type Command, Option } from 'commander';
import { type ListOptions, MOST_REPLICAS, type SetOptions } from './options.ts';
import { type ConnectionOptions, wholeNumber, withConnectionOptions } from '../options.ts';

const count = wholeNumber(1, MOST_REPLICAS);

export function addAutoscaleCommand(program: Command): void {
  const autoscale = program
    .command('autoscale')
    .description('Manage HorizontalPodAutoscalers without touching the workloads.');

  withConnectionOptions(
    autoscale
      .command('set')
      .description("Create a workload's HPA, or change its bounds and CPU target.")
      .argument('<kind/name>', 'the workload, such as deployment/web')
      .requiredOption('--min <n>', 'fewest replicas', count)
      .requiredOption('--max <n>', 'most replicas', count)
      .requiredOption(
        '--cpu-percent <n>',
        'CPU use to aim for, in percent of the request',
        (text) => count(text.replace(/%$/, '')),
      ),
  )
    .addHelpText(
      'after',
      `
Examples:
  zonegate autoscale set deploy/web --min 2 --max 8 --cpu-percent 70
  zonegate autoscale set sts/ingester-zone-a -n mimir --min 3 --max 30 --cpu-percent 60`,
    )
    .action(async (typed: string, options: SetOptions) => {
      await (await import('./set.ts')).set(typed, options);
    });

  withConnectionOptions(
    autoscale
      .command('unset')
      .description("Delete a workload's HPA. The count stays as it is.")
      .argument('<kind/name>', 'the workload, such as deployment/web'),
  )
    .addHelpText('after', '\nExample:\n  zonegate autoscale unset deploy/web')
    .action(async (typed: string, options: ConnectionOptions) => {
      await (await import('./set.ts')).unset(typed, options);
    });

  withConnectionOptions(
    autoscale
      .command('list')
      .description('List the HPAs in the cluster, and flag those that cannot find their target.')
      .addOption(new Option('-o, --output <format>').choices(['table', 'json']).default('table')),
  )
    .addHelpText(
      'after',
      '\nExamples:\n  zonegate autoscale list\n  zonegate autoscale list -A -o json',
    )
    .action(async (options: ListOptions) => {
      await (await import('./list.ts')).list(options);
    });
}
