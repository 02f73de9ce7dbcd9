import { z } from 'zod';

const taintSchema = z.object({ key: z.string(), effect: z.string() });
const specSchema = z.object({
  unschedulable: z.boolean().default(false),
  taints: z.array(taintSchema).default([]),
});
const nodeSchema = z
  .object({ metadata: z.object({ name: z.string() }), spec: specSchema.prefault({}) })
  .transform(({ metadata, spec: { unschedulable, taints } }) => ({
    name: metadata.name,
    isCordoned: unschedulable,
    isSchedulable: !unschedulable && taints.every(({ effect }) => effect === 'PreferNoSchedule'),
    taintKeys: taints.map(({ key }) => key),
  }));

export type Node = z.output<typeof nodeSchema>;

export function parseNode(object: unknown): Node {
  return nodeSchema.parse(object);
}
