import { printable } from '../rules/text.ts';

/** Escapes control characters, because a line may hold text from a cluster or a pod. */
function textOf(lines: readonly string[]): string {
  return lines.map((line) => `${printable(line)}\n`).join('');
}

export function print(...lines: string[]): void {
  process.stdout.write(textOf(lines));
}

/** Progress and warnings go to stderr, so that a pipe gets only the result. */
export function printStderr(...lines: string[]): void {
  process.stderr.write(textOf(lines));
}

export function warn(text: string): void {
  printStderr(`warning: ${text}`);
}

/** `print` escapes the control characters that JSON leaves alone, and the result is still JSON. */
export function jsonLines(value: unknown): string[] {
  return JSON.stringify(value, undefined, 2).split('\n');
}

/** Aligns columns as kubectl does. A column that is empty in every row is left out. */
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

/** A section with no lines is left out, with its title. */
export function section(title: string, lines: readonly string[]): string[] {
  return lines.length === 0 ? [] : ['', `${title}:`, ...lines.map((line) => `  ${line}`)];
}

/** A view is redrawn in place on a terminal. In a pipe it is printed again on each change. */
export async function liveView(
  stream: NodeJS.WriteStream,
  redraws = stream.isTTY,
): Promise<(lines: readonly string[]) => void> {
  const redraw =
    redraws && process.env.TERM !== 'dumb'
      ? (await import('log-update')).createLogUpdate(stream, { showCursor: true })
      : undefined;
  let shown: string | undefined;
  return (lines) => {
    const text = textOf(lines);
    if (text === shown) return;
    if (redraw) redraw(text.trimEnd());
    else stream.write(shown === undefined ? text : `\n${text}`);
    shown = text;
  };
}
