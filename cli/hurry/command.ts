import type { Command } from 'commander';
import { examples, GROUP_ARGUMENT, lazyAction, sessionCommand } from '../command.ts';

export function addHurryCommand(program: Command): void {
  const description = "Skip the running rotation's waits, window, ring and health queries";
  sessionCommand(program, 'hurry', description)
    .argument('<group>', GROUP_ARGUMENT)
    .option('--reason <text>', "kept in the rotation's history")
    .addHelpText('after', examples('zonegate hurry ingester --reason "rolling back a bad release"'))
    .action(lazyAction(() => import('./hurry.ts')));
}
