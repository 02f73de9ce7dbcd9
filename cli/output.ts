import { Option } from 'commander';
import { printable } from '../rules/text.ts';

export interface OutputOptions {
  output?: 'json';
}

export function outputOption(): Option {
  return new Option('-o, --output <format>', 'print for a program').choices(['json']);
}

/** Whatever a line holds, from a cluster or a pod, it stays one line of plain text. */
export function textOf(lines: readonly string[]): string {
  return lines.map((line) => `${printable(line)}\n`).join('');
}

export function say(...lines: string[]): void {
  process.stdout.write(textOf(lines));
}

/** Progress and warnings go to stderr, so that a pipe gets only the result. */
export function note(...lines: string[]): void {
  process.stderr.write(textOf(lines));
}

/** JSON's own escapes leave some control characters as they are. Ours are valid JSON too. */
export function jsonLines(value: unknown): string[] {
  return JSON.stringify(value, undefined, 2).split('\n');
}

/** Columns as kubectl prints them. One that is empty in every row is left out. */
export function table(head: readonly string[], rows: readonly (readonly string[])[]): string[] {
  const columns = head
    .map((title, index) => [title, ...rows.map((row) => printable(row[index] ?? ''))])
    .filter((cells) => cells.slice(1).some(Boolean))
    .map((cells) => {
      const width = Math.max(...cells.map((cell) => cell.length));
      return cells.map((cell) => (cell || '-').padEnd(width));
    });
  return [head, ...rows].map((_, line) =>
    columns
      .map((cells) => cells[line])
      .join('   ')
      .trimEnd(),
  );
}

/** Nothing where there are no lines. */
export function section(title: string, lines: readonly string[]): string[] {
  return lines.length === 0 ? [] : ['', `${title}:`, ...lines.map((line) => `  ${line}`)];
}

export function examples(...lines: string[]): string {
  return ['', 'Examples:', ...lines.map((line) => `  ${line}`)].join('\n');
}
