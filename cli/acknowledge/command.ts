import type { Command } from 'commander';
import { examples, GROUP_ARGUMENT, lazyAction, sessionCommand } from '../command.ts';

export function addAcknowledgeCommand(program: Command): void {
  sessionCommand(program, 'acknowledge', 'Go on past unclean exits, and ring members with no pod')
    .argument('<group>', GROUP_ARGUMENT)
    .addHelpText('after', examples('zonegate acknowledge ingester'))
    .action(lazyAction(() => import('./acknowledge.ts')));
}
