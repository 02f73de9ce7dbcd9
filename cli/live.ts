import { textOf } from './output.ts';

export type Show = (lines: readonly string[]) => void;

/** A view that is redrawn in place on a terminal, and printed anew on each change in a pipe. */
export async function liveView(stream: NodeJS.WriteStream, redraws = stream.isTTY): Promise<Show> {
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

export function progressBar(done: number, total: number, width = 20): string {
  const filled =
    total > 0 ? Math.floor((width * Math.min(Math.max(0, done), total)) / total) : width;
  return `[${'#'.repeat(filled).padEnd(width, '.')}]`;
}
