import { type Command, Option } from 'commander';
import { examples, lazyAction, sessionCommand } from '../command.ts';
import { durationMs, repeated } from '../options.ts';

export function addRotateCommand(program: Command): void {
  const force = 'replace one pod now, whatever the other zones; it can lose writes';
  sessionCommand(program, 'rotate', 'Have pods replaced, one zone at a time')
    .argument('[pods...]', 'as NAME or pod/NAME')
    .option('--node <name>', 'the pods on this node; repeatable', repeated)
    .option('-l, --selector <labels>', 'the pods with these labels')
    .addOption(new Option('--force', force).conflicts(['node', 'selector']))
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
    .action(lazyAction(() => import('./rotate.ts')));
}
