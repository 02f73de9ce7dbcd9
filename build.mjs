// Installs and builds whatever is missing or stale, so that `npm start` works on a fresh clone.
import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('.', import.meta.url)));

// Written last, so its age is the age of a complete build.
const BUNDLE = 'dist/workflow-bundle.js';
const COMPILER = 'node_modules/typescript/bin/tsc';

function run(command, args) {
  execFileSync(command, args, { stdio: ['ignore', 'inherit', 'inherit'] });
}

function isStale() {
  if (!existsSync(BUNDLE)) return true;
  const folders = JSON.parse(readFileSync('tsconfig.json', 'utf8')).include.filter(existsSync);
  const sources = folders.flatMap((folder) => [
    folder,
    ...readdirSync(folder, { recursive: true }).map((name) => join(folder, name)),
  ]);
  const builtAtMs = statSync(BUNDLE).mtimeMs;
  return [...sources, 'package.json'].some((path) => statSync(path).mtimeMs > builtAtMs);
}

async function bundleWorkflows() {
  const { bundleWorkflowCode, DefaultLogger } = await import('@temporalio/worker');
  const { code } = await bundleWorkflowCode({
    workflowsPath: join(process.cwd(), 'dist/workflows/index.js'),
    logger: new DefaultLogger('ERROR'),
  });
  await writeFile(BUNDLE, code);
}

if (!existsSync(COMPILER)) {
  console.error('Installing packages...');
  run('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund']);
}

if (isStale()) {
  console.error('Building...');
  rmSync('dist', { recursive: true, force: true });
  // Types are checked by `npm run typecheck`; skipping them here keeps a start quick.
  run(process.execPath, [COMPILER, '--noCheck']);
  chmodSync('dist/cli/main.js', 0o755);
  await bundleWorkflows();
}
