import { accessSync, constants, statSync } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, join, resolve } from 'node:path';
import { messageOf, UserError } from '../runtime/errors.ts';
import { CATALOG, type Platform, type ProgramName } from './install/catalog.ts';
import { createCondaPrefix, unpackDebianPackage } from './install/package-managers.ts';
import { scratchFolder } from './leftovers.ts';

export type { ProgramName };

export interface Lookup {
  env?: NodeJS.ProcessEnv;
  platform?: Platform;
  report?: (line: string) => void;
}

/** A way to get a program. `fill` makes `prefix`, with the program in its bin folder. */
interface Installer {
  label: string;
  /** The name of the prefix in the cache. */
  key: string;
  fill: (prefix: string, workFolder: string) => Promise<void>;
}

const CONDA_COMMANDS = ['micromamba', 'mamba', 'conda'];
const THIS_PLATFORM = { os: process.platform, arch: process.arch.replace('x64', 'amd64') };

// One install at a time, so that a package with two of our programs is fetched once.
let installs: Promise<unknown> = Promise.resolve();

/** The path of a program: from PATH, else from the cache, into which it is installed if need be. */
export async function findProgram(name: ProgramName, lookup: Lookup = {}): Promise<string> {
  const {
    env = process.env,
    platform = THIS_PLATFORM,
    report = (line: string) => void process.stderr.write(`${line}\n`),
  } = lookup;
  const find = (): string | undefined => onPath(name, env) ?? inCache(name, env);
  const found = find();
  if (found) return found;
  const installed = installs.then(() => find() ?? install(name, { env, platform, report }));
  installs = installed.catch(() => undefined);
  return installed;
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function onPath(name: string, env: NodeJS.ProcessEnv): string | undefined {
  const folders = (env.PATH ?? '').split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(folder, name)).find(isProgram);
}

function cacheFolder(env: NodeJS.ProcessEnv): string {
  const userCache = env.XDG_CACHE_HOME || join(homedir(), '.cache');
  return resolve(env.ZONEGATE_CACHE_DIR || join(userCache, 'zonegate'));
}

function cacheKeys(name: ProgramName): Record<'conda' | 'release' | 'debian', string> {
  const { condaPackage = name, version } = CATALOG[name];
  return {
    conda: `conda-${condaPackage}-${version}`,
    release: `release-${name}-${version}`,
    debian: `debian-${name}`,
  };
}

function inCache(name: ProgramName, env: NodeJS.ProcessEnv): string | undefined {
  const keys = Object.values(cacheKeys(name));
  return keys.map((key) => join(cacheFolder(env), key, 'bin', name)).find(isProgram);
}

async function install(name: ProgramName, lookup: Required<Lookup>): Promise<string> {
  const { version, condaPackage } = CATALOG[name];
  const cache = cacheFolder(lookup.env);
  const viaConda = condaInstallers(name, lookup);
  const lacksConda = condaPackage !== undefined && viaConda.length === 0;
  const failures = lacksConda ? ['conda-forge: no micromamba, mamba or conda on PATH'] : [];
  const others = [...debianInstallers(name, lookup), releaseInstaller(name, lookup)];
  for (const installer of [...viaConda, ...others]) {
    lookup.report(`Installing ${name} from ${installer.label} into ${cache}`);
    try {
      return await installWith(installer, name, cache);
    } catch (error) {
      failures.push(`${installer.label}: ${messageOf(error)}`);
    }
  }
  const hint = condaPackage ? ` conda-forge has it in ${condaPackage}.` : '';
  throw new UserError(
    [
      `${name} is not on PATH and could not be installed.`,
      ...failures.map((failure) => `  ${failure}`),
      `Install ${name} ${version} and put it on PATH.${hint}`,
    ].join('\n'),
  );
}

/** The cache only ever gains whole folders, by a rename, so runs at once or cut short are safe. */
async function installWith(installer: Installer, name: string, cache: string): Promise<string> {
  await mkdir(cache, { recursive: true });
  const work = scratchFolder('.installing-', cache);
  const [prefix, home] = [join(work.path, 'prefix'), join(cache, installer.key)];
  const program = join(home, 'bin', name);
  try {
    await installer.fill(prefix, work.path);
    if (!isProgram(join(prefix, 'bin', name))) throw new Error(`it holds no ${name}`);
    await rename(prefix, home).catch(async () => {
      // Either another run was quicker, or what is there has been damaged.
      if (isProgram(program)) return;
      await rm(home, { recursive: true, force: true });
      await rename(prefix, home);
    });
    return program;
  } finally {
    await work.remove();
  }
}

function condaInstallers(name: ProgramName, lookup: Required<Lookup>): Installer[] {
  const { condaPackage, version } = CATALOG[name];
  if (condaPackage === undefined) return [];
  const commands = CONDA_COMMANDS.flatMap((command) => onPath(command, lookup.env) ?? []);
  return commands.map((command) => ({
    label: `conda-forge (${basename(command)})`,
    key: cacheKeys(name).conda,
    fill: (prefix) => createCondaPrefix(command, `${condaPackage}=${version}`, prefix, lookup),
  }));
}

function debianInstallers(name: ProgramName, lookup: Required<Lookup>): Installer[] {
  const { debianPackage } = CATALOG[name];
  if (debianPackage === undefined || !onPath('apt-get', lookup.env)) return [];
  const fill: Installer['fill'] = (prefix, workFolder) =>
    unpackDebianPackage(debianPackage, prefix, workFolder, lookup);
  return [{ label: `the Debian package ${debianPackage}`, key: cacheKeys(name).debian, fill }];
}

function releaseInstaller(name: ProgramName, lookup: Required<Lookup>): Installer {
  const { env, platform, report } = lookup;
  return {
    label: "its maker's release",
    key: cacheKeys(name).release,
    fill: async (prefix, workFolder) => {
      const release = CATALOG[name].release(platform);
      if (!release) throw new Error(`there is none for ${platform.os} on ${platform.arch}`);
      const target = join(prefix, 'bin', name);
      await mkdir(dirname(target), { recursive: true });
      const { download } = await import('./install/download.ts');
      await download({ release, target, workFolder, env, report });
    },
  };
}
