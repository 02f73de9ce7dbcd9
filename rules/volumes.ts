import { valueOr } from './parsed.ts';
import { inRange, type VolumeRecord, type VolumeState, type Workload } from './workload.ts';

// A record that cannot be parsed is ignored, so every volume counts as one that may hold data.

export function volumeOf({ settings }: Workload, ordinal: number | undefined): VolumeState {
  return valueOr(settings.volumes, []).find((record) => inRange(record, ordinal)) ?? {};
}

function textOf({ emptyAtMs, prepared, retired }: VolumeState): string {
  return JSON.stringify({ emptyAtMs, prepared, retired });
}

export type VolumeChange = [ordinals: readonly number[], change: VolumeState];

/**
 * The workload's records after some changes, or undefined if they stay as they are. Neighbours
 * that are alike share a record, so a shrink by 1,000 pods adds one.
 */
export function changedVolumes(
  { settings }: Workload,
  ...changes: VolumeChange[]
): VolumeRecord[] | undefined {
  const before = valueOr(settings.volumes, []);
  const states = new Map<number, VolumeState>();
  for (const { first, count, ...state } of before) {
    for (let ordinal = first; ordinal < first + count; ordinal++) states.set(ordinal, state);
  }
  let isChanged = false;
  for (const [ordinals, change] of changes) {
    for (const ordinal of ordinals) {
      const state = states.get(ordinal) ?? {};
      states.set(ordinal, { ...state, ...change });
      isChanged ||= textOf(state) !== textOf({ ...state, ...change });
    }
  }
  if (!isChanged) return undefined;

  const records: VolumeRecord[] = [];
  for (const [ordinal, state] of [...states].sort(([one], [other]) => one - other)) {
    if (textOf(state) === textOf({})) continue;
    const last = records.at(-1);
    if (last && last.first + last.count === ordinal && textOf(last) === textOf(state)) last.count++;
    else records.push({ first: ordinal, count: 1, ...state });
  }
  return records;
}
