import { invalid, type Parsed, valid } from '../rules/parsed.ts';
import { quoted } from '../rules/text.ts';
import type { Keys } from './metadata.ts';
import type { Format } from './values.ts';

type Key = string | readonly string[];

class BadValue extends Error {}

/** Reads an object's labels and annotations. Either place works for any key. */
export class KeyReader {
  readonly warnings: string[] = [];

  constructor(
    private readonly subject: string,
    private readonly keys: Keys,
  ) {}

  /** Reads one setting, so that a bad value invalidates that setting and no other. */
  setting<T>(read: () => T): Parsed<T> {
    try {
      return valid(read());
    } catch (error) {
      if (error instanceof BadValue) return invalid(error.message);
      throw error;
    }
  }

  /** Undefined where the key is absent or empty. */
  optional<T>(key: Key, format: Format<T>): T | undefined {
    for (const spelling of [key].flat()) {
      const text = this.text(spelling);
      if (text === undefined) continue;
      const value = format.read(text);
      return value ?? this.reject(`${spelling}=${quoted(text)}, which is not ${format.expected}`);
    }
    return undefined;
  }

  required<T>(key: Key, format: Format<T>, neededBy: Key): T {
    const name = (spellings: Key): string => [spellings].flat()[0] ?? '';
    return this.optional(key, format) ?? this.reject(`${name(neededBy)} but no ${name(key)}`);
  }

  /** `fault` completes "<object> has ...". */
  reject(fault: string): never {
    throw new BadValue(`${this.subject} has ${fault}`);
  }

  warn(fault: string): void {
    const warning = `${this.subject} has ${fault}`;
    if (!this.warnings.includes(warning)) this.warnings.push(warning);
  }

  text(key: string): string | undefined {
    const label = this.keys.labels[key]?.trim() || undefined;
    const annotation = this.keys.annotations[key]?.trim() || undefined;
    if (label !== undefined && annotation !== undefined && label !== annotation) {
      const both = `label ${quoted(label)} and annotation ${quoted(annotation)}`;
      this.warn(`${key} as both ${both}; the annotation is used`);
    }
    return annotation ?? label;
  }
}
