import { type Command, Option } from 'commander';
import { examples } from '../command.ts';
import { durationMs, MAX_REPLICAS, wholeNumber, withConnectionOptions } from '../options.ts';
import type { ScaleOptions } from './scale.ts';

const EXAMPLES = examples(
  'zonegate scale sts/ingester-zone-a --replicas 12 --wait',
  'zonegate scale deploy/web --replicas 20 --for 2h',
  'zonegate scale deploy/web --release',
);

export function addScaleCommand(program: Command): void {
  const command = program
    .command('scale')
    .description('Set a count by hand, through the gate, and optionally hold it against an HPA.')
    .argument('<kind/name>', 'the workload, such as deployment/web')
    .option('--replicas <n>', 'the new count', wholeNumber(0, MAX_REPLICAS))
    .option('--wait', "keep asking for as long as the pods' preparation takes")
    .option('--for <duration>', 'hold the count for this long, then give it back', durationMs)
    .addOption(new Option('--release', 'end a hold now').conflicts(['replicas', 'for']))
    .addHelpText('after', EXAMPLES);
  withConnectionOptions(command).action(async (typed: string, options: ScaleOptions) => {
    await (await import('./scale.ts')).scale(typed, options);
  });
}
