import { readFileSync, writeFileSync } from 'node:fs';
import { expect } from '@jest/globals';
import { type CommandOptions, type CommandResult, runCommand } from '../../sandbox/command.ts';
import { ZONEGATE_MAIN } from '../../sandbox/paths.ts';

export function zonegate(args: string[], options?: CommandOptions): Promise<CommandResult> {
  return runCommand(process.execPath, [ZONEGATE_MAIN, ...args], options);
}

/** Masks what differs from run to run. Columns keep no width, as that depends on the masked text. */
export function masked(text: string): string {
  return text
    .replace(/\btest-\w{8}\b/g, 'NAMESPACE')
    .replace(/\d{4}-\d\d-\d\d[T ][\d:.]+(Z| UTC)/g, 'TIME')
    .replace(/(to-\d+|up)-[a-z0-9]{8,9}\b/g, '$1-ID')
    .replace(/127\.0\.0\.1:\d+/g, 'ADDRESS')
    .replace(/\(\w+ left\)/g, '(SOME left)')
    .replace(/(?<=\S) {3,}/g, '   ');
}

/** `UPDATE_GOLDEN=1` writes the file instead, for you to review. */
export function expectGolden(name: string, text: string): void {
  const file = new URL(`golden/${name}.txt`, import.meta.url);
  if (process.env.UPDATE_GOLDEN) writeFileSync(file, text);
  expect(text).toBe(readFileSync(file, 'utf8'));
}

export function transcript({ code, stdout, stderr }: CommandResult): string {
  return masked(`${stdout}${stderr && `--- stderr\n${stderr}`}--- exit ${code}\n`);
}
