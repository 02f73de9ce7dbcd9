import type { Command } from 'commander';
import { GROUP_ARGUMENT, operate, operateCommand, type OperateOptions } from '../command.ts';
import type { Selection } from '../pause/pause.ts';
import { examples } from '../output.ts';

export function addResumeCommand(program: Command): void {
  operateCommand(program, 'resume', 'End a pause, and any back-off after failed downscales')
    .argument('[group]', GROUP_ARGUMENT)
    .option('--all', 'every group')
    .addHelpText('after', examples('zonegate resume ingester', 'zonegate resume --all -A'))
    .action((typed: string | undefined, options: OperateOptions & Selection) =>
      operate(options, async (session) => {
        const { resume } = await import('../pause/pause.ts');
        await resume(session, { typed, all: options.all });
      }),
    );
}
