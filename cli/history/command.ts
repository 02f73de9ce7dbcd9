import { type Command, Option } from 'commander';
import type { HistoryOptions } from './history.ts';
import { GROUP_ARGUMENT, operate, operateCommand, type OperateOptions } from '../command.ts';
import { wholeNumber } from '../options.ts';
import { examples, outputOption } from '../output.ts';
import { urlOf } from '../serve/options.ts';

export function addHistoryCommand(program: Command): void {
  operateCommand(program, 'history', 'List past downscales, follows, rotations and observations')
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
    .action((group: string | undefined, options: OperateOptions & HistoryOptions) =>
      operate(options, async (session) => {
        const { showHistory } = await import('./history.ts');
        await showHistory(session, group, options);
      }),
    );
}
