import type { Command } from 'commander';
import { GROUP_ARGUMENT, operate, operateCommand, type OperateOptions } from '../command.ts';
import { examples } from '../output.ts';

export function addAcknowledgeCommand(program: Command): void {
  operateCommand(program, 'acknowledge', 'Go on past unclean exits, and ring members with no pod')
    .argument('<group>', GROUP_ARGUMENT)
    .addHelpText('after', examples('zonegate acknowledge ingester'))
    .action((group: string, options: OperateOptions) =>
      operate(options, async (session) => {
        const { acknowledge } = await import('./acknowledge.ts');
        await acknowledge(session, group);
      }),
    );
}
