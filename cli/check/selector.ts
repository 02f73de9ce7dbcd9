import { z } from 'zod';
import { selects } from '../../rules/snapshot.ts';

export const selectorSchema = z.object({
  matchLabels: z.record(z.string(), z.string()).nullish(),
  matchExpressions: z
    .array(
      z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).nullish() }),
    )
    .nullish(),
});

export function matches(
  selector: z.infer<typeof selectorSchema>,
  labels: Record<string, string>,
): boolean {
  if (!selects({ matchLabels: selector.matchLabels ?? {} }, labels)) return false;
  return (selector.matchExpressions ?? []).every(({ key, operator, values }) => {
    const isAmong = values?.some((value) => value === labels[key]) ?? false;
    if (operator === 'In' || operator === 'NotIn') return isAmong === (operator === 'In');
    return Object.hasOwn(labels, key) === (operator === 'Exists');
  });
}
