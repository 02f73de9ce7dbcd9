import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import type { z } from 'zod';
import { messageOf, printable, quoted, truncated } from '../../rules/text.ts';
import type { WatchdogSpec } from '../../rules/watchdog/model.ts';
import { parseYaml } from '../yaml.ts';
import { isMapping } from './fields.ts';
import { FORMATS } from './formats.ts';

/** What a ConfigMap can hold. */
export const LARGEST_FILE_BYTES = 1024 * 1024;
const MOST_KEYS = 1000;
const MOST_MESSAGES = 100;

/** A file's text, or why it cannot be had. */
export type ConfigFile = { path: string; text: string } | { path: string; failure: string };

/** The specs may be used only if there are no errors. Each message names file, path and cause. */
interface WatchdogConfig {
  specs: WatchdogSpec[];
  errors: string[];
  warnings: string[];
}

interface Findings extends Omit<WatchdogConfig, 'specs'> {
  specs: { spec: WatchdogSpec; place: string }[];
}

export async function readConfigFile(path: string): Promise<ConfigFile> {
  try {
    const bytes = await buffer(createReadStream(path, { end: LARGEST_FILE_BYTES }));
    if (bytes.length > LARGEST_FILE_BYTES) return { path, failure: 'is larger than 1 MiB' };
    return { path, text: legacyHookDecode(bytes) };
  } catch (error) {
    return { path, failure: `cannot be read (${messageOf(error)})` };
  }
}

export function parseConfig(files: readonly ConfigFile[]): WatchdogConfig {
  const findings: Findings = { specs: [], errors: [], warnings: [] };
  for (const file of files) {
    if ('failure' in file) findings.errors.push(`${file.path}: ${file.failure}`);
    else readText(file.text, file.path, findings);
  }
  return {
    specs: findings.specs.map(({ spec }) => spec),
    errors: capped([...findings.errors, ...duplicateNames(findings.specs)]),
    warnings: capped(findings.warnings),
  };
}

function capped(messages: string[]): string[] {
  const shown = messages.slice(0, MOST_MESSAGES).map(printable);
  const hidden = messages.length - shown.length;
  return hidden > 0 ? [...shown, `${hidden} more are not shown`] : shown;
}

function readText(text: string, place: string, findings: Findings): void {
  // Every scalar stays text, so that 3 and "3" read alike and a label value of 1.10 survives.
  const options = { schema: 'failsafe', customTags: ['null' as const], merge: true };
  try {
    const documents = parseYaml(text, { ...options, mostKeys: MOST_KEYS });
    const read = documents.map((document, index) => {
      const where = documents.length > 1 ? `${place}, document ${index + 1}` : place;
      return readDocument(document, where, findings);
    });
    // An editor may empty a file before it writes it, and that must not end every probe.
    if (read.includes(true)) return;
    findings.errors.push(`${place}: holds no configuration; to watch nothing, write "probes: []"`);
  } catch (error) {
    findings.errors.push(`${place}: ${messageOf(error)}`);
  }
}

/** False for a document that has nothing to do with the watchdog. */
function readDocument(value: unknown, place: string, findings: Findings): boolean {
  if (value === null || value === '') return false;
  if (isMapping(value) && 'apiVersion' in value) return readManifest(value, place, findings);
  readValue(value, place, findings);
  return true;
}

/** dependency-watchdog ships its examples inside ConfigMaps, next to other manifests. */
function readManifest(manifest: Record<string, unknown>, place: string, into: Findings): boolean {
  if (manifest.kind !== 'ConfigMap' || !isMapping(manifest.data)) return false;
  const entries = Object.entries(manifest.data);
  for (const [key, text] of entries) readText(String(text), `${place}, data.${key}`, into);
  return entries.length > 0;
}

function readValue(value: unknown, place: string, findings: Findings): void {
  const format = FORMATS.find(({ keys }) => keys.some((key) => keyIn(value, key) !== undefined));
  if (!format) {
    const expected = FORMATS.map(({ keys }) => keys[0]).join(', ');
    findings.errors.push(`${place}: has none of the top-level keys ${expected}`);
    return;
  }
  const parse = (): z.ZodSafeParseResult<WatchdogSpec[]> =>
    format.schema.safeParse(value, { error: describeIssue });
  const first = parse();
  const warned = findings.warnings.length;
  for (const issue of first.error?.issues ?? []) {
    // dependency-watchdog ignores unknown keys too. But in a selector one would widen the choice.
    const inSelector = issue.path.some((step) => step === 'selector' || step === 'podSelectors');
    if (issue.code !== 'unrecognized_keys' || inSelector) continue;
    for (const key of issue.keys) {
      const where = locate(place, [...issue.path, key]);
      findings.warnings.push(`${where}: is unknown and has no effect`);
      removeAt(value, issue.path, key);
    }
  }
  const { data = [], error } = findings.warnings.length > warned ? parse() : first;
  findings.specs.push(...data.map((spec) => ({ spec, place })));
  for (const { path, message } of error?.issues ?? []) {
    findings.errors.push(`${locate(place, path)}: ${message}`);
  }
}

function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'invalid_key') return `the key ${issue.issues[0]?.message ?? 'is not valid'}`;
  if (issue.code === 'unrecognized_keys') return `has no key ${issue.keys.map(quoted).join(', ')}`;
  if (issue.code !== 'invalid_type') return undefined;
  if (issue.input === undefined) return 'is missing';
  return issue.expected === 'array' ? 'must be a list' : 'must be a mapping';
}

function keyIn(value: unknown, key: PropertyKey): string | undefined {
  const keys = isMapping(value) ? Object.keys(value) : [];
  return keys.find((written) => written.toLowerCase() === String(key).toLowerCase());
}

function removeAt(value: unknown, [step, ...rest]: PropertyKey[], key: string): void {
  if (typeof value !== 'object' || value === null) return;
  if (step === undefined) Reflect.deleteProperty(value, key);
  else removeAt(Reflect.get(value, keyIn(value, step) ?? step), rest, key);
}

function locate(place: string, path: PropertyKey[]): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`));
  return path.length > 0 ? `${place}: ${truncated(steps.join('').slice(1), 300)}` : place;
}

/** A name is part of a workflow's ID, so it may be used only once in any namespace. */
function duplicateNames(found: Findings['specs']): string[] {
  const byName = new Map<string, Findings['specs']>();
  return found.flatMap(({ spec, place }) => {
    const namesakes = byName.get(spec.name) ?? [];
    const first = namesakes.find(({ spec: { namespace } }) =>
      [undefined, spec.namespace ?? namespace].includes(namespace),
    );
    if (first) return [`${place}: ${quoted(spec.name)} is already defined in ${first.place}`];
    byName.set(spec.name, [...namesakes, { spec, place }]);
    return [];
  });
}
