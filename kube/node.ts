import { z } from 'zod';

export interface Node {
  name: string;
  isCordoned: boolean;
  isSchedulable: boolean;
  taintKeys: string[];
}

const nodeSchema = z.object({
  metadata: z.object({ name: z.string() }),
  spec: z
    .object({
      unschedulable: z.boolean().default(false),
      taints: z.array(z.object({ key: z.string(), effect: z.string() })).default([]),
    })
    .prefault({}),
});

export function parseNode(object: unknown): Node {
  const { metadata, spec } = nodeSchema.parse(object);
  const hasBlockingTaint = spec.taints.some(({ effect }) => effect !== 'PreferNoSchedule');
  return {
    name: metadata.name,
    isCordoned: spec.unschedulable,
    isSchedulable: !spec.unschedulable && !hasBlockingTaint,
    taintKeys: spec.taints.map(({ key }) => key),
  };
}
