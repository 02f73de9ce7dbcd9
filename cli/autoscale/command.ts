import { type Command, Option } from 'commander';
import { examples } from '../command.ts';
import {
  type ConnectionOptions,
  MAX_REPLICAS,
  wholeNumber,
  withConnectionOptions,
} from '../options.ts';
import type { ListOptions } from './list.ts';
import type { SetOptions } from './set.ts';

const count = wholeNumber(1, MAX_REPLICAS);
const percent = (text: string): number => count(text.replace(/%$/, ''));

export function addAutoscaleCommand(program: Command): void {
  const autoscale = program
    .command('autoscale')
    .description('Manage HorizontalPodAutoscalers without touching the workloads.');

  const set = autoscale
    .command('set')
    .description("Create a workload's HPA, or change its bounds and CPU target.")
    .argument('<kind/name>', 'the workload, such as deployment/web')
    .requiredOption('--min <n>', 'fewest replicas', count)
    .requiredOption('--max <n>', 'most replicas', count)
    .requiredOption('--cpu-percent <n>', 'CPU use to aim for, in percent of the request', percent)
    .addHelpText(
      'after',
      examples(
        'zonegate autoscale set deploy/web --min 2 --max 8 --cpu-percent 70',
        'zonegate autoscale set sts/ingester-zone-a -n mimir --min 3 --max 30 --cpu-percent 60',
      ),
    )
    .action(async (typed: string, options: SetOptions) => {
      await (await import('./set.ts')).set(typed, options);
    });

  const unset = autoscale
    .command('unset')
    .description("Delete a workload's HPA. The count stays as it is.")
    .argument('<kind/name>', 'the workload, such as deployment/web')
    .addHelpText('after', '\nExample:\n  zonegate autoscale unset deploy/web')
    .action(async (typed: string, options: ConnectionOptions) => {
      await (await import('./set.ts')).unset(typed, options);
    });

  const list = autoscale
    .command('list')
    .description('List the HPAs in the cluster, and flag those that cannot find their target.')
    .addOption(new Option('-o, --output <format>').choices(['table', 'json']).default('table'))
    .addHelpText('after', examples('zonegate autoscale list', 'zonegate autoscale list -A -o json'))
    .action(async (options: ListOptions) => (await import('./list.ts')).list(options));

  for (const command of [set, unset, list]) withConnectionOptions(command);
}
