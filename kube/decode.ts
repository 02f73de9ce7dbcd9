import type { z } from 'zod';
import { undefinedIfThrows } from '../runtime/errors.ts';

/** Undefined where the text is no JSON, or not of that shape. */
export function parseJson<T>(schema: z.ZodType<T>, text: string | undefined): T | undefined {
  return text === undefined ? undefined : undefinedIfThrows(() => schema.parse(JSON.parse(text)));
}
/** PowerShell's `>` writes UTF-16, with a byte order mark. */
export function encodingOf(bytes: Buffer): string {
  const mark = bytes.subarray(0, 2).toString('hex');
  return { fffe: 'utf-16le', feff: 'utf-16be' }[mark] ?? 'utf-8';
}
