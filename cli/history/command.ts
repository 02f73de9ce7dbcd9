import { type Command, Option } from 'commander';
import { examples, GROUP_ARGUMENT, lazyAction, sessionCommand } from '../command.ts';
import { outputOption, urlOf, wholeNumber } from '../options.ts';

export function addHistoryCommand(program: Command): void {
  sessionCommand(program, 'history', 'List past downscales, follows, rotations and observations')
    .argument('[group]', GROUP_ARGUMENT)
    .option('--limit <count>', 'how many of the latest to list', wholeNumber(1, 10_000), 20)
    .addOption(
      new Option('--ui-url <url>', "Temporal's Web UI, for links")
        .env('TEMPORAL_UI_URL')
        .argParser(urlOf('http:', 'https:')),
    )
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'zonegate history ingester -n mimir',
        'zonegate history -A --limit 100 --ui-url https://temporal.example.com',
      ),
    )
    .action(lazyAction(() => import('./history.ts')));
}
