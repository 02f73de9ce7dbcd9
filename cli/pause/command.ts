import type { Command } from 'commander';
import { examples, GROUP_ARGUMENT, lazyAction, sessionCommand } from '../command.ts';
import { durationMs } from '../options.ts';

export function addPauseCommand(program: Command): void {
  sessionCommand(program, 'pause', "Hold a group's shrinks, rotations and evictions")
    .argument('[group]', GROUP_ARGUMENT)
    .option('--all', 'every group that exists now')
    .option('--reason <text>', 'shown to whoever is refused')
    .option('--for <duration>', 'resume by itself after this long', durationMs)
    .addHelpText(
      'after',
      examples(
        'zonegate pause ingester --reason "zone b is degraded" --for 2h',
        'zonegate pause --all -A',
      ),
    )
    .action(lazyAction(() => import('./pause.ts')));
}
