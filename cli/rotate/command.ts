import { type Command, Option } from 'commander';
import { operate, operateCommand, type OperateOptions } from '../command.ts';
import type { RotateOptions } from './rotate.ts';
import { durationMs, repeated } from '../options.ts';
import { examples } from '../output.ts';

export function addRotateCommand(program: Command): void {
  operateCommand(program, 'rotate', 'Have pods replaced, one zone at a time')
    .argument('[pods...]', 'as NAME or pod/NAME')
    .option('--node <name>', 'the pods on this node; repeatable', repeated)
    .option('-l, --selector <labels>', 'the pods with these labels')
    .addOption(
      new Option(
        '--force',
        'replace one pod now, whatever the other zones; it can lose writes',
      ).conflicts(['node', 'selector']),
    )
    .addOption(new Option('--dry-run', 'only list the pods').conflicts(['wait', 'timeout']))
    .option('--wait', 'show progress until every replacement is available')
    .addOption(
      new Option('--timeout <duration>', 'wait at most this long')
        .argParser(durationMs)
        .implies({ wait: true }),
    )
    .addHelpText(
      'after',
      examples(
        'zonegate rotate ingester-zone-a-3 --wait',
        'zonegate rotate ingester-zone-b-0 --force',
        'zonegate rotate --node worker-7 -A',
        'zonegate rotate -l rollout-group=ingester --dry-run',
      ),
    )
    .action((pods: string[], options: OperateOptions & RotateOptions) =>
      operate(options, async (session) => {
        const { rotate } = await import('./rotate.ts');
        await rotate(session, pods, options);
      }),
    );
}
