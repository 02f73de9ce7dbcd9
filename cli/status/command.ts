import type { Command } from 'commander';
import { GROUP_ARGUMENT, operate, operateCommand, type OperateOptions } from '../command.ts';
import type { StatusOptions } from './status.ts';
import { examples, outputOption } from '../output.ts';

export function addStatusCommand(program: Command): void {
  operateCommand(program, 'status', 'Show zones, what is running, and what each wait is for')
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
    .action((group: string | undefined, options: OperateOptions & StatusOptions) =>
      operate(options, async (session) => {
        const { showStatus } = await import('./status.ts');
        await showStatus(session, group, options);
      }),
    );
}
