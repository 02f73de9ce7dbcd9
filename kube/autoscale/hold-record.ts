import { z } from 'zod';
import type { HoldRecord } from '../../rules/autoscale/hold.ts';
import { parseJson } from '../decode.ts';
import type { Keys } from '../metadata.ts';

/** A label, by which holds are found, and an annotation with the details. */
export const HOLD_KEY = 'zonegate.io/hold';

const count = z.int().nonnegative();
const recordSchema = z
  .object({ replicas: count, until: z.iso.datetime({ offset: true }), by: z.string() })
  .and(
    z.discriminatedUnion('kind', [
      z.object({ kind: z.literal('bounds'), before: z.object({ min: count, max: count }) }),
      z.object({ kind: z.literal('keda'), before: z.string().nullable() }),
      z.object({ kind: z.literal('count'), before: count }),
    ]),
  )
  .transform(({ until, ...record }): HoldRecord => ({ ...record, untilMs: Date.parse(until) }));

/** Needs the label too: a rollback copies old annotations back onto a Deployment. */
export function holdRecordOn({ labels, annotations }: Keys): HoldRecord | undefined {
  return HOLD_KEY in labels ? parseJson(recordSchema, annotations[HOLD_KEY]) : undefined;
}

type KeysPatch = Record<keyof Keys, Record<string, string | null>>;

/** The metadata of a merge patch that writes the record, or takes it off. */
export function holdRecordPatch(record: HoldRecord | undefined): KeysPatch {
  if (!record) return { labels: { [HOLD_KEY]: null }, annotations: { [HOLD_KEY]: null } };
  const { untilMs, ...rest } = record;
  const text = JSON.stringify({ until: new Date(untilMs).toISOString(), ...rest });
  return { labels: { [HOLD_KEY]: 'true' }, annotations: { [HOLD_KEY]: text } };
}
