import { FIELD_OF_KEY } from '../rules/keys.ts';
import { invalid, type Parsed, valid } from '../rules/parsed.ts';
import { quoted } from '../rules/text.ts';
import type { Keys } from './metadata.ts';
import type { Format } from './values.ts';
import type { ZoneGroup } from './zone-group.ts';

type Key = string | readonly string[];

interface Written {
  /** The key or the field, for messages. */
  name: string;
  text: string;
  /** The ZoneGroup or the preset that it comes from. Undefined for the object's own key. */
  origin?: string;
}

class BadValue extends Error {}

/**
 * Reads an object's labels and annotations. Either place works for any key. A field of its ZoneGroup
 * beats a key, which beats the ZoneGroup's preset.
 */
export class KeyReader {
  readonly warnings: string[] = [];

  constructor(
    private readonly subject: string,
    private readonly keys: Keys,
    readonly zoneGroup?: ZoneGroup,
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
    return this.parse(this.find(key), format);
  }

  required<T>(key: Key, format: Format<T>, neededBy: Key): T {
    const value = this.optional(key, format);
    if (value !== undefined) return value;
    const [missing = ''] = [key].flat();
    const field = this.find(neededBy)?.origin && FIELD_OF_KEY.get(missing);
    return this.reject(`${this.nameOf(neededBy)} but no ${field ? `spec.${field}` : missing}`);
  }

  /** For the fields of a ZoneGroup that have no key. */
  field<T>(path: string, format: Format<T>): T | undefined {
    return this.parse(this.inSpec(path) ?? this.inPreset(path), format);
  }

  /** The object's own label or annotation, even where a field of its ZoneGroup is set. */
  ownValue<T>(key: string, format: Format<T>): T | undefined {
    return this.parse(this.own(key), format);
  }

  has(key: Key): boolean {
    return this.find(key) !== undefined;
  }

  isFromZoneGroup(key: Key): boolean {
    return this.find(key)?.origin !== undefined;
  }

  /** The key, or the field that is used in its place. */
  nameOf(key: Key): string {
    const { name, origin } = this.find(key) ?? {};
    return origin === undefined ? ([key].flat()[0] ?? '') : `${name ?? ''} from ${origin}`;
  }

  /** `fault` completes "<object> has ...". */
  reject(fault: string): never {
    throw new BadValue(`${this.subject} has ${fault}`);
  }

  warn(fault: string): void {
    const warning = `${this.subject} has ${fault}`;
    if (!this.warnings.includes(warning)) this.warnings.push(warning);
  }

  private parse<T>(written: Written | undefined, format: Format<T>): T | undefined {
    if (!written) return undefined;
    const { name, text, origin } = written;
    const value = `${name}=${quoted(text)}${origin === undefined ? '' : ` from ${origin}`}`;
    return format.read(text) ?? this.reject(`${value}, which is not ${format.expected}`);
  }

  private find(key: Key): Written | undefined {
    const spellings = [key].flat();
    const path = FIELD_OF_KEY.get(spellings[0] ?? '') ?? '';
    const own = (): Written | undefined => spellings.map((name) => this.own(name)).find(Boolean);
    return this.inSpec(path) ?? own() ?? this.inPreset(path);
  }

  private inSpec(path: string): Written | undefined {
    const { fields, metadata } = this.zoneGroup ?? {};
    const text = fields?.get(path);
    const origin = `ZoneGroup ${metadata?.name ?? ''}`;
    return text === undefined ? undefined : { name: `spec.${path}`, text, origin };
  }

  private inPreset(path: string): Written | undefined {
    const { fields, presetFields } = this.zoneGroup ?? {};
    const text = presetFields?.get(path);
    const origin = `the preset ${fields?.get('preset') ?? ''}`;
    return text === undefined ? undefined : { name: `spec.${path}`, text, origin };
  }

  private own(name: string): Written | undefined {
    const label = this.keys.labels[name]?.trim() || undefined;
    const annotation = this.keys.annotations[name]?.trim() || undefined;
    if (label !== undefined && annotation !== undefined && label !== annotation) {
      const both = `label ${quoted(label)} and annotation ${quoted(annotation)}`;
      this.warn(`${name} as both ${both}; the annotation is used`);
    }
    const text = annotation ?? label;
    return text === undefined ? undefined : { name, text };
  }
}
