import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { messageOf } from '../../rules/text.ts';
import { ControlPlane } from '../../sandbox/control-plane.ts';
import { scratchFolder } from '../../sandbox/leftovers.ts';
import { ZONEGATE_MAIN } from '../../sandbox/paths.ts';
import { TemporalServer } from '../../sandbox/temporal.ts';
import { identifyCortex, WHERE_TO_GET } from './binary.ts';
import { type Case, CASES } from './cases.ts';
import { type Result, runCase } from './run.ts';

const NAMES = CASES.map(({ name }) => name);

// npm runs a script in the package's folder, and not where it was called.
const pathFrom = (text: string): string => resolve(process.env.INIT_CWD ?? '.', text);

function casesFrom(text: string): Case[] {
  const names = text.split(',');
  if (names.every((name) => NAMES.includes(name))) {
    return CASES.filter(({ name }) => names.includes(name));
  }
  throw new InvalidArgumentError(`Give some of: ${NAMES.join(',')}`);
}

function table(results: Map<Case, Result>): string {
  const share = (part: number, whole: number) => `${part} of ${whole.toLocaleString('en')}`;
  const rows = [...results].map(([{ name, title }, { figures, problems }]) => [
    name,
    title,
    figures ? share(figures.failedPushes, figures.pushes) : '-',
    figures ? share(figures.missingSamples, figures.samples) : '-',
    problems.length === 0 ? 'pass' : 'FAIL',
  ]);
  rows.unshift(['CASE', 'WHAT HAPPENS', 'FAILED PUSHES', 'MISSING SAMPLES', 'RESULT']);
  const pad = (cell: string, column: number) =>
    cell.padEnd(Math.max(...rows.map((row) => row[column].length)));
  return rows.map((row) => row.map(pad).join('  ').trimEnd()).join('\n');
}

const command = new Command('npm run test:cortex --')
  .description('Disrupt real Cortex ingesters under a writer, and read every sample back')
  .option('--cortex <binary>', 'the Cortex to run (required)', pathFrom)
  .option('--only <cases>', `some of: ${NAMES.join(',')}`, casesFrom)
  .option('--zonegate <main.js>', "another build's dist/cli/main.js", pathFrom)
  .parse();
const {
  cortex: cortexBinary,
  only = CASES,
  zonegate: zonegateMain = ZONEGATE_MAIN,
} = command.opts();

if (!cortexBinary) command.error(`error: give --cortex BINARY. ${WHERE_TO_GET}`);
if (!existsSync(zonegateMain)) command.error(`error: there is no ${zonegateMain}. Build it first.`);
console.log(
  await identifyCortex(cortexBinary).catch((error) => command.error(`error: ${messageOf(error)}`)),
);

const data = scratchFolder('zonegate-cortex-data-');
const logFolder = mkdtempSync(join(tmpdir(), 'zonegate-cortex-logs-'));
const folders = { dataFolder: data.path, logFolder };
const controlPlane = await ControlPlane.create(folders);
const temporal = await TemporalServer.create(folders);
const { kubeconfig } = controlPlane;
const setting = { cortexBinary, zonegateMain, kubeconfig, temporalAddress: temporal.address };
const results = new Map<Case, Result>();
try {
  await Promise.all([controlPlane.start(), temporal.start()]);
  for (const which of only) results.set(which, await runCase(which, setting, logFolder));
} finally {
  await Promise.all([controlPlane.stop(), temporal.kill()]);
  await data.remove();
}

console.log(`\n${table(results)}\n`);
const problems = [...results].flatMap(([{ name }, result]) =>
  result.problems.map((problem) => `${name}: ${problem}`),
);
for (const problem of problems) console.log(problem);
if (problems.length > 0 || process.env.KEEP_LOGS) console.log(`The logs are in ${logFolder}`);
else rmSync(logFolder, { recursive: true });
// A case that went wrong may have left a retry behind.
process.exit(problems.length > 0 ? 1 : 0);
