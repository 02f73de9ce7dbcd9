import { z } from 'zod';

const stringMap = z
  .record(z.string(), z.string())
  .nullish()
  .transform((map) => map ?? {});

/** A Kubernetes timestamp, as milliseconds. */
export const timestampSchema = z
  .string()
  .nullish()
  .transform((time) => (time ? Date.parse(time) : undefined));

/** The part of an object's metadata that is there on a pod template too. */
export const keysSchema = z.object({ labels: stringMap, annotations: stringMap });

const ownerSchema = z.object({
  kind: z.string(),
  name: z.string(),
  uid: z.string(),
  controller: z.boolean().optional(),
});

export const metadataSchema = keysSchema.extend({
  name: z.string(),
  namespace: z.string().default(''),
  uid: z.string().default(''),
  resourceVersion: z.string().default(''),
  generation: z.number().default(0),
  creationTimestamp: timestampSchema,
  deletionTimestamp: timestampSchema,
  ownerReferences: z.array(ownerSchema).default([]),
});

export type Keys = z.infer<typeof keysSchema>;
export type Metadata = z.infer<typeof metadataSchema>;

const objectSchema = z.object({ metadata: metadataSchema });

export function metadataOf(object: unknown): Metadata {
  return objectSchema.parse(object).metadata;
}

export function controllerOf(metadata: Metadata): z.infer<typeof ownerSchema> | undefined {
  return metadata.ownerReferences.find((owner) => owner.controller);
}
