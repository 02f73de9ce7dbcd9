import { z } from 'zod';

export const selectorSchema = z.object({
  matchLabels: z.record(z.string(), z.string()).nullish(),
  matchExpressions: z
    .array(
      z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).nullish() }),
    )
    .nullish(),
});

export type Selector = z.infer<typeof selectorSchema>;

export function matches(
  { matchLabels, matchExpressions }: Selector,
  labels: Record<string, string>,
): boolean {
  const values = new Map(Object.entries(labels));
  const holds = ({
    key,
    operator,
    values: among,
  }: NonNullable<typeof matchExpressions>[number]): boolean => {
    const isAmong = among?.some((value) => value === values.get(key)) ?? false;
    if (operator === 'In' || operator === 'NotIn') return isAmong === (operator === 'In');
    return values.has(key) === (operator === 'Exists');
  };
  return (
    Object.entries(matchLabels ?? {}).every(([key, value]) => values.get(key) === value) &&
    (matchExpressions ?? []).every(holds)
  );
}
