import type { Command } from 'commander';
import { countOf, type Finding, findingLines } from './finding.ts';
import { operate, operateCommand, type OperateOptions } from '../command.ts';
import { repeated } from '../options.ts';
import { examples, jsonLines, outputOption, type OutputOptions, say } from '../output.ts';

interface CheckOptions extends OperateOptions, OutputOptions {
  filename?: string[];
  strict?: boolean;
}

function report(findings: Finding[], { output, strict }: CheckOptions): void {
  say(...(output === 'json' ? jsonLines({ items: findings }) : findingLines(findings)));
  const failures = countOf(findings, 'error') + (strict ? countOf(findings, 'warning') : 0);
  if (failures > 0) process.exitCode = 1;
}

export function addCheckCommand(program: Command): void {
  operateCommand(program, 'check', 'Check an installation, or with -f lint manifests offline')
    .option('-f, --filename <path>', 'a file, a folder, or - for stdin; repeatable', repeated)
    .option('--strict', 'fail on warnings too')
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'zonegate check -n mimir',
        'zonegate check -f manifests/ --strict',
        'helm template mimir ./chart | zonegate check -f -',
      ),
    )
    .action(async (options: CheckOptions) => {
      if (options.filename) {
        const { checkFiles } = await import('./files.ts');
        return report(await checkFiles(options.filename, options.namespace?.at(-1)), options);
      }
      await operate(options, async (session) => {
        const { Preflight } = await import('./cluster.ts');
        report(await new Preflight(session).run(), options);
      });
    });
}
