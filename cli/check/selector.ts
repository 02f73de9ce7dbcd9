import { z } from 'zod';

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
  const actual = new Map(Object.entries(labels));
  const required = Object.entries(selector.matchLabels ?? {});
  if (required.some(([key, value]) => actual.get(key) !== value)) return false;
  return (selector.matchExpressions ?? []).every(({ key, operator, values }) => {
    const isAmong = values?.some((value) => value === actual.get(key)) ?? false;
    if (operator === 'In' || operator === 'NotIn') return isAmong === (operator === 'In');
    return actual.has(key) === (operator === 'Exists');
  });
}
