import { KEYS } from '../rules/keys.ts';
import type { Keys } from './metadata.ts';
import { FLAG } from './values.ts';

/** A label or annotation that asks for a rotation. Without `value`, all but "false" match. */
export interface Marker {
  key: string;
  value?: string;
}

export function marksOn({ labels, annotations }: Keys, markers: readonly Marker[]): string[] {
  const isSet = ({ key, value }: Marker): boolean => {
    const holder = [annotations, labels].find((place) => Object.hasOwn(place, key));
    const text = holder?.[key]?.trim();
    if (text === undefined) return false;
    return value === undefined ? FLAG.read(text) !== false : text === value;
  };
  return [{ key: KEYS.rotate }, ...markers].filter(isSet).map(({ key }) => key);
}
