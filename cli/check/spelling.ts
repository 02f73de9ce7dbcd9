import { closest, distance } from 'fastest-levenshtein';
import { KEYS } from '../../rules/keys.ts';
import { quoted } from '../../rules/text.ts';

const KNOWN: readonly string[] = Object.values(KEYS).flat();
// These keys of rollout-operator resemble ours, but are not typos.
const OTHERS = ['grafana.com/ready-time'];
const FOR_PODS: string[] = [KEYS.group, KEYS.rotate, KEYS.deletionCost, KEYS.defaultContainer];
const MAX_EDITS = 2;

function withoutPrefix(key: string): string {
  return key.slice(key.indexOf('/') + 1);
}

/** Returns the key that a misspelt one was probably meant to be. */
export function intendedKey(typed: string): string | undefined {
  if (KNOWN.includes(typed) || OTHERS.includes(typed)) return undefined;
  const key = typed.trim().toLowerCase().replaceAll('_', '-');
  const nearest = closest(key, KNOWN);
  if (distance(key, nearest) <= MAX_EDITS) return nearest;
  // Under any other prefix the same name is somebody else's key.
  if (!/^(grafana\.com\/|zonegate\.io\/|[^/]+$)/.test(key)) return undefined;
  return KNOWN.find((known) => known.includes('-') && withoutPrefix(known) === withoutPrefix(key));
}

/** Each fault completes the sentence "<workload> has ...". */
export function spellingFaults(own: readonly string[], onTemplate: readonly string[]): string[] {
  const misspelt = [...new Set([...own, ...onTemplate])].flatMap((key) => {
    const intended = intendedKey(key);
    return intended ? `the unknown key ${quoted(key)}; did you mean ${intended}?` : [];
  });
  const misplaced = onTemplate
    .filter((key) => KNOWN.includes(key) && !FOR_PODS.includes(key) && !own.includes(key))
    .map((key) => `${key} only on its pod template, where it is ignored`);
  return [...misspelt, ...misplaced];
}
