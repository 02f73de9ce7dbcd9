import { existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { outputOf, runCommand } from '../../sandbox/command.ts';
import { PACKAGE_ROOT } from '../../sandbox/paths.ts';
import { servers } from '../support/index.ts';

/** The release that an installation may be upgraded from. */
const RELEASE = '623f15d09570ffbbcd92a3c21a17c02b91686dad';

async function run(cwd: string, program: string, ...args: string[]): Promise<void> {
  // Unlike the servers, npm may need the user's proxy.
  outputOf(`${program} ${args[0]}`, await runCommand(program, args, { cwd, env: process.env }));
}

function lockedPackages(root: string): object {
  const { packages } = JSON.parse(readFileSync(join(root, 'package-lock.json'), 'utf8'));
  // The entry with no name describes the project itself.
  return { ...packages, '': undefined };
}

/** Builds the release from its own sources and lockfile, once a run. Returns its command. */
export async function buildRelease(): Promise<string> {
  const root = join(servers().dataFolder, 'release');
  const command = join(root, 'dist/cli/main.js');
  if (existsSync(join(root, 'dist/workflow-bundle.js'))) return command;

  const found = await runCommand('git', ['cat-file', '-e', RELEASE], { cwd: PACKAGE_ROOT });
  if (found.code !== 0) {
    throw new Error(
      `The upgrade test builds commit ${RELEASE}, which this checkout lacks. ` +
        'In a shallow clone, run "git fetch --unshallow".',
    );
  }
  mkdirSync(root, { recursive: true });
  await run(PACKAGE_ROOT, 'git', 'archive', `--output=${root}.tar`, RELEASE);
  await run(root, 'tar', '-xf', `${root}.tar`);
  if (isDeepStrictEqual(lockedPackages(root), lockedPackages(PACKAGE_ROOT))) {
    symlinkSync(join(PACKAGE_ROOT, 'node_modules'), join(root, 'node_modules'));
  }
  // This also installs the release's own packages, if it has none yet.
  await run(root, process.execPath, 'build.mjs');
  return command;
}
