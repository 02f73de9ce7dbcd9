import type { Command } from 'commander';
import { MINUTE_MS } from '../../rules/time.ts';
import { examples, lazyAction, sessionCommand } from '../command.ts';
import { durationOption } from '../options.ts';

const EXAMPLES = examples(
  'zonegate uninstall -n mimir         # while the workers run: pause and undo',
  'helm uninstall zonegate -n mimir',
  'zonegate uninstall -n mimir         # close the workflows, and list what is left',
);

export function addUninstallCommand(program: Command): void {
  const description = 'Undo what is in progress, and close the workflows for an uninstall';
  const timeout = 'how long to wait for the releases of holds and the undos';
  const force = 'with no worker running, close the workflows even if pods are still prepared';
  sessionCommand(program, 'uninstall', description)
    .alias('retire')
    .addOption(durationOption('--timeout', timeout, 5 * MINUTE_MS))
    .option('--force', force)
    .addHelpText('after', EXAMPLES)
    .action(lazyAction(() => import('./uninstall.ts')));
}
