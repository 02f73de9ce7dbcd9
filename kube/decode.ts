import type { z } from 'zod';
import { undefinedIfThrows } from '../runtime/errors.ts';

/** Undefined where the text is no JSON, or not of that shape. */
export function parseJson<T>(schema: z.ZodType<T>, text: string | undefined): T | undefined {
  return text === undefined ? undefined : undefinedIfThrows(() => schema.parse(JSON.parse(text)));
}
