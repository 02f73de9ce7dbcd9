import type { Command } from 'commander';
import { GROUP_ARGUMENT, operate, operateCommand, type OperateOptions } from '../command.ts';
import type { PauseOptions, Selection } from './pause.ts';
import { durationMs } from '../options.ts';
import { examples } from '../output.ts';

export function addPauseCommand(program: Command): void {
  operateCommand(program, 'pause', "Hold a group's shrinks, rotations and evictions")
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
    .action((typed: string | undefined, options: OperateOptions & Selection & PauseOptions) =>
      operate(options, async (session) => {
        const { pause } = await import('./pause.ts');
        await pause(session, { typed, all: options.all }, options);
      }),
    );
}
