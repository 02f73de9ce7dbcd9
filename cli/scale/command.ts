import { type Command, Option } from 'commander';
import { MOST_REPLICAS, type ScaleOptions } from '../autoscale/options.ts';
import { durationMs, wholeNumber, withConnectionOptions } from '../options.ts';

export function addScaleCommand(program: Command): void {
  const release = new Option('--release', 'end a hold now').conflicts(['replicas', 'for']);
  withConnectionOptions(
    program
      .command('scale')
      .description('Set a count by hand, through the gate, and optionally hold it against an HPA.')
      .argument('<kind/name>', 'the workload, such as deployment/web')
      .option('--replicas <n>', 'the new count', wholeNumber(0, MOST_REPLICAS))
      .option('--wait', "keep asking for as long as the pods' preparation takes")
      .option('--for <duration>', 'hold the count for this long, then give it back', durationMs)
      .addOption(release),
  )
    .addHelpText(
      'after',
      `
Examples:
  zonegate scale sts/ingester-zone-a --replicas 12 --wait
  zonegate scale deploy/web --replicas 20 --for 2h
  zonegate scale deploy/web --release`,
    )
    .action(async (typed: string, options: ScaleOptions) => {
      await (await import('./scale.ts')).scale(typed, options);
    });
}
