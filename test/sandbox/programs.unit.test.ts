import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type Server } from 'node:http';
import { basename, dirname, join } from 'node:path';
import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { runCommand } from '../../sandbox/command.ts';
import { CATALOG, type ProgramName } from '../../sandbox/install/catalog.ts';
import { type ScratchFolder, scratchFolder } from '../../sandbox/leftovers.ts';
import { PACKAGE_ROOT } from '../../sandbox/paths.ts';
import { listen, reservePort } from '../../sandbox/ports.ts';
import { findProgram } from '../../sandbox/programs.ts';

const LINUX = { os: 'linux', arch: 'amd64' };

let folder: ScratchFolder;
let mirror: Server;
let published: Map<string, Buffer | string>;
let env: Record<string, string>;
let reports: string[];

beforeEach(async () => {
  folder = scratchFolder('zonegate-programs-');
  published = new Map();
  reports = [];
  mirror = createServer((request, response) => {
    const body = published.get(`https:/${request.url}`);
    response.writeHead(body ? 200 : 404).end(body);
  });
  const port = await reservePort();
  await listen(mirror, port);
  env = {
    PATH: join(folder.path, 'path'),
    ZONEGATE_CACHE_DIR: join(folder.path, 'a cache'),
    ZONEGATE_RELEASE_MIRROR: `http://127.0.0.1:${port}/`,
  };
});

afterEach(async () => {
  mirror.close().closeAllConnections();
  await folder.remove();
});

function find(name: ProgramName, platform = LINUX) {
  return findProgram(name, { env, platform, report: (line) => reports.push(line) });
}

function writeScript(path: string, commands: string) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `#!/bin/sh\n${commands}\n`, { mode: 0o755 });
}

/** Puts on the mirror a release whose program prints its own name. */
function publish(name: ProgramName) {
  const { url, checksumsUrl, member } = CATALOG[name].release(LINUX)!;
  const source = join(folder.path, 'source');
  if (member) writeScript(join(source, member), `echo ${name}`);
  const body = member
    ? execFileSync('tar', ['-czf', '-', '-C', source, member])
    : `#!/bin/sh\necho ${name}\n`;
  const checksum = createHash('sha256').update(body).digest('hex');
  const listing = `${'0'.repeat(64)}  another.tar.gz\n${checksum}  ${basename(url)}\n`;
  published.set(url, body).set(checksumsUrl, member ? listing : checksum);
  return { url, checksumsUrl };
}

const outputOf = (program: string) => execFileSync(program, { encoding: 'utf8' }).trim();

test('takes a program from PATH before anything else', async () => {
  publish('etcd');
  writeScript(join(env.PATH, 'etcd'), 'echo mine');
  expect(outputOf(await find('etcd'))).toBe('mine');
  expect(reports).toEqual([]);
});

test.each(Object.keys(CATALOG) as ProgramName[])('downloads %s once', async (name) => {
  publish(name);
  expect(outputOf(await find(name))).toBe(name);
  published.clear();
  expect(outputOf(await find(name))).toBe(name);
  expect(reports).toEqual([expect.stringContaining(`Installing ${name} from`)]);
});

test('keeps nothing of a download that does not match its checksum', async () => {
  published.set(publish('kubectl').url, 'cut short');
  await expect(find('kubectl')).rejects.toThrow(/kubectl has the SHA-256 \w+, but its maker lists/);
  expect(readdirSync(env.ZONEGATE_CACHE_DIR)).toEqual([]);
});

test('refuses a download for which no checksum is listed', async () => {
  published.set(publish('temporal').checksumsUrl, '<html>Please sign in</html>');
  await expect(find('temporal')).rejects.toThrow('lists no checksum');
});

test('tries each conda command for the pinned version before a download', async () => {
  publish('etcd');
  writeScript(join(env.PATH, 'micromamba'), 'exit 1');
  const create = `/bin/mkdir -p "$4/bin"; printf '#!/bin/sh\\necho %s' "$8" > "$4/bin/etcd"`;
  writeScript(join(env.PATH, 'conda'), `${create}; /bin/chmod +x "$4/bin/etcd"`);
  expect(outputOf(await find('etcd'))).toBe(`etcd=${CATALOG.etcd.version}`);
});

test('says what was tried and what to install when nothing works', async () => {
  writeScript(join(env.PATH, 'mamba'), 'echo no such package >&2; exit 1');
  await expect(find('kube-apiserver', { os: 'darwin', arch: 'arm64' })).rejects.toThrow(
    [
      'kube-apiserver is not on PATH and could not be installed.',
      '  conda-forge (mamba): no such package',
      "  its maker's release: there is none for darwin on arm64",
      'Install kube-apiserver 1.34.3 and put it on PATH. conda-forge has it in kubernetes-server.',
    ].join('\n'),
  );
});

test('installs again what was deleted from the cache', async () => {
  publish('helm');
  rmSync(await find('helm'));
  expect(outputOf(await find('helm'))).toBe('helm');
});

test('lets several runs install at once', async () => {
  publish('kubectl');
  const script = `
    const { findProgram } = await import(process.argv[1]);
    console.log(await findProgram('kubectl', { platform: ${JSON.stringify(LINUX)} }));`;
  const args = [
    '--input-type=module',
    '-e',
    script,
    join(PACKAGE_ROOT, 'dist/sandbox/programs.js'),
  ];
  const runs = await Promise.all([1, 2, 3].map(() => runCommand(process.execPath, args, { env })));
  for (const { stdout } of runs) expect(outputOf(stdout.trim())).toBe('kubectl');
  expect(readdirSync(env.ZONEGATE_CACHE_DIR)).toHaveLength(1);
});
