import { mkdir, readdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { runCommand } from '../command.ts';

export interface Shell {
  env: NodeJS.ProcessEnv;
  report: (line: string) => void;
}

const REPORT_EVERY_MS = 10_000;

async function run(command: string, args: string[], shell: Shell, cwd?: string): Promise<void> {
  const startedAtMs = Date.now();
  const ticker = setInterval(() => {
    shell.report(`  still installing, ${Math.round((Date.now() - startedAtMs) / 1000)} s`);
  }, REPORT_EVERY_MS);
  try {
    const { code, stdout, stderr } = await runCommand(command, args, { env: shell.env, cwd });
    const lastLines = (stderr.trim() || stdout.trim()).split(/\s*\n\s*/).slice(-3);
    if (code !== 0) throw new Error(lastLines.join(' '));
  } finally {
    clearInterval(ticker);
  }
}

/** The prefix can be moved afterwards, since our programs are Go binaries. */
export function createCondaPrefix(
  command: string,
  specification: string,
  prefix: string,
  shell: Shell,
): Promise<void> {
  const source = ['--override-channels', '--channel', 'conda-forge'];
  const args = ['create', '--yes', '--prefix', prefix, ...source, specification];
  const env = { ...shell.env, CONDA_REGISTER_ENVS: 'false' };
  return run(command, args, { ...shell, env });
}

/** Unpacks a package without installing it. With package lists of its own, apt needs no root. */
export async function unpackDebianPackage(
  name: string,
  prefix: string,
  workFolder: string,
  shell: Shell,
): Promise<void> {
  const lists = join(workFolder, 'lists');
  await mkdir(join(lists, 'partial'), { recursive: true });
  const options = ['-qq', '-o', `Dir::State::Lists=${lists}`, '-o', `Dir::Cache=${workFolder}`];
  await run('apt-get', [...options, 'update'], shell);
  await run('apt-get', [...options, 'download', name], shell, workFolder);
  const archives = (await readdir(workFolder)).filter((file) => file.endsWith('.deb'));
  await run('dpkg-deb', ['--extract', ...archives, 'root'], shell, workFolder);
  await rename(join(workFolder, 'root/usr'), prefix);
}
