import { type Command, Option } from 'commander';
import { MINUTE_MS } from '../../rules/time.ts';
import { operate, operateCommand, type OperateOptions } from '../command.ts';
import type { RetireOptions } from './uninstall.ts';
import { durationMs } from '../options.ts';
import { examples } from '../output.ts';

export function addRetireCommand(program: Command): void {
  operateCommand(
    program,
    'retire',
    'Undo what is in progress, and close the workflows for an uninstall',
  )
    .addOption(
      new Option('--timeout <duration>', 'how long to wait for the releases of holds and the undos')
        .argParser(durationMs)
        .default(5 * MINUTE_MS, '5m'),
    )
    .option(
      '--force',
      'with no worker running, close the workflows even if pods are still prepared',
    )
    .addHelpText(
      'after',
      examples(
        'zonegate retire -n mimir            # while the workers run: pause and undo',
        'helm uninstall zonegate -n mimir',
        'zonegate retire -n mimir            # close the workflows, and list what is left',
      ),
    )
    .action((options: OperateOptions & RetireOptions) =>
      operate(options, async (session) => {
        const { retire } = await import('./uninstall.ts');
        await retire(session, options);
      }),
    );
}
