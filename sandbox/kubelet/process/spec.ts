import { z } from 'zod';

const probeSchema = z.object({
  httpGet: z
    .object({
      path: z.string().default('/'),
      port: z.union([z.number(), z.string()]),
      scheme: z.string().default('HTTP'),
      host: z.string().optional(),
    })
    .optional(),
  initialDelaySeconds: z.number().default(0),
  periodSeconds: z.number(),
  timeoutSeconds: z.number(),
  successThreshold: z.number(),
  failureThreshold: z.number(),
});

const variableSchema = z.object({
  name: z.string(),
  value: z.string().default(''),
  valueFrom: z.object({ fieldRef: z.object({ fieldPath: z.string() }).optional() }).optional(),
});

const containerSchema = z.object({
  name: z.string(),
  image: z.string(),
  command: z.array(z.string()).default([]),
  args: z.array(z.string()).default([]),
  env: z.array(variableSchema).default([]),
  envFrom: z.array(z.unknown()).default([]),
  ports: z.array(z.object({ name: z.string().optional(), containerPort: z.number() })).default([]),
  volumeMounts: z
    .array(z.object({ name: z.string(), mountPath: z.string(), subPath: z.string().default('') }))
    .default([]),
  readinessProbe: probeSchema.optional(),
});

const volumeSchema = z.object({
  name: z.string(),
  persistentVolumeClaim: z.object({ claimName: z.string() }).optional(),
  emptyDir: z.object({}).optional(),
});

const podSchema = z.object({
  metadata: z.object({ deletionGracePeriodSeconds: z.number().default(0) }),
  spec: z.object({
    containers: z.tuple([containerSchema], containerSchema),
    initContainers: z.array(z.unknown()).default([]),
    volumes: z.array(volumeSchema).default([]),
    restartPolicy: z.enum(['Always', 'OnFailure', 'Never']),
  }),
});

export type ContainerSpec = z.infer<typeof containerSchema>;
export type Volume = z.infer<typeof volumeSchema>;

/** What it takes to run a pod as a process. */
export type ProcessSpec = z.infer<typeof podSchema>['spec'] & {
  /** Of the deletion, which may differ from the one in the pod's spec. */
  gracePeriodMs: number;
};

export function parseProcessSpec(object: unknown): ProcessSpec {
  const { metadata, spec } = podSchema.parse(object);
  return { ...spec, gracePeriodMs: metadata.deletionGracePeriodSeconds * 1000 };
}

/** The pod asks for something that a process pod cannot do. */
export class UnsupportedError extends Error {}
