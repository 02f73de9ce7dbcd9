import { resolve } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { wholeNumber } from '../../cli/options.ts';
import { soak } from './soak.ts';

function minutes(text: string): number {
  if (Number(text) > 0 && Number(text) <= 24 * 60) return Number(text);
  throw new InvalidArgumentError('Give a number above 0 and up to 1440.');
}

function tally(names: string[]): string {
  const counts = new Map<string, number>();
  for (const name of names.toSorted()) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].map(([name, count]) => `\n${String(count).padStart(6)}  ${name}`).join('');
}

const options = new Command('npm run soak --')
  .description('Use a sandbox while faults hit it, and check every promise from the outside')
  .option('--seed <n>', 'decides the order of faults and deeds', wholeNumber(0, 2 ** 32), 1)
  .option('--minutes <m>', 'how long the faults go on', minutes, 1)
  .option('--main <file>', 'the dist/cli/main.js of another build to run', (file) => resolve(file))
  .parse()
  .opts<{ seed: number; minutes: number; main?: string }>();

const { faults, judged, writes, violations, logFolder } = await soak({
  ...options,
  onLine: console.log,
});
console.log(`\nSeed ${options.seed}: ${faults.length} faults${tally(faults)}`);
console.log(`Judged${tally(judged)}`);
console.log('Writes');
for (const [outcome, count] of Object.entries(writes)) {
  console.log(`${String(count).padStart(6)}  ${outcome}`);
}
console.log(`Violations: ${violations.length}`);
for (const { promise, what } of violations) console.log(`  ${promise}: ${what}`);
if (logFolder) console.log(`The logs and the evidence are in ${logFolder}`);
const unseen = ['yes', 'refusal', 'POST', 'DELETE', 'unclean exit', 'history'].filter(
  (kind) => !judged.includes(kind),
);
if (faults.length === 0) unseen.push('fault');
if (writes.acknowledged === 0) unseen.push('acknowledged write');
if (unseen.length > 0) {
  console.log(`This run proves too little: it had no ${unseen.join(', no ')}.`);
}
process.exitCode = violations.length + unseen.length > 0 ? 1 : 0;
