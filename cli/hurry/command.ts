import type { Command } from 'commander';
import { GROUP_ARGUMENT, operate, operateCommand, type OperateOptions } from '../command.ts';
import { examples } from '../output.ts';

export function addHurryCommand(program: Command): void {
  operateCommand(
    program,
    'hurry',
    "Skip the running rotation's waits, window, ring and health queries",
  )
    .argument('<group>', GROUP_ARGUMENT)
    .option('--reason <text>', "kept in the rotation's history")
    .addHelpText('after', examples('zonegate hurry ingester --reason "rolling back a bad release"'))
    .action((group: string, options: OperateOptions & { reason?: string }) =>
      operate(options, async (session) => {
        const { hurry } = await import('../pause/pause.ts');
        await hurry(session, group, options.reason);
      }),
    );
}
