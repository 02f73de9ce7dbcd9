import type { Command } from 'commander';
import type { Manifest } from '../../kube/manifest-files.ts';
import { printable } from '../../rules/text.ts';
import { describeFinding } from '../check/report.ts';
import { examples } from '../command.ts';
import { repeated } from '../options.ts';

interface SandboxOptions {
  filename?: string[];
  exit?: boolean;
}

const EXAMPLES = examples(
  'zonegate sandbox                            take the tour, then look around',
  'zonegate sandbox -f ingesters.yaml          rehearse with your own manifests',
  'helm template mimir ./chart | zonegate sandbox -f -',
);

export function addSandboxCommand(program: Command): void {
  program
    .command('sandbox')
    .description('Try Zonegate on a local control plane and Temporal, with simulated pods.')
    .option(
      '-f, --filename <path>',
      'apply this file or folder, or - for stdin, instead of the tour; repeatable',
      repeated,
    )
    .option('--exit', 'end after the tour or the manifests, non-zero if anything went wrong')
    .addHelpText('after', EXAMPLES)
    .action(async ({ filename = [], exit = false }: SandboxOptions) => {
      const { runSandbox } = await import('../../sandbox/session.ts');
      const { checkManifests } = await import('../check/files.ts');
      const say = (line: string): void => console.log(printable(line));
      const lint = (manifests: Manifest[]): void => {
        const faults = checkManifests(manifests, 'default').filter(({ level }) => level !== 'ok');
        for (const fault of faults) say(describeFinding(fault));
      };
      await runSandbox({ files: filename, cwd: callersFolder(), exit, say, lint });
    });
}

/** `npm start` moves to the package's folder, but paths are meant from where it was typed. */
function callersFolder(): string {
  const { npm_lifecycle_event: script, INIT_CWD: folder } = process.env;
  return script === 'start' && folder ? folder : process.cwd();
}
