import type { Command } from 'commander';
import { examples, GROUP_ARGUMENT, lazyAction, sessionCommand } from '../command.ts';
import { outputOption } from '../options.ts';

export function addStatusCommand(program: Command): void {
  sessionCommand(program, 'status', 'Show zones, what is running, and what each wait is for')
    .argument('[group]', GROUP_ARGUMENT)
    .option('-w, --watch', 'keep showing progress until interrupted')
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'zonegate status -A',
        'zonegate status ingester -n mimir --watch',
        'zonegate status sts/ingester-zone-a -o json',
      ),
    )
    .action(lazyAction(() => import('./status.ts')));
}
