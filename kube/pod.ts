import { z } from 'zod';
import { KEYS } from '../rules/keys.ts';
import type { Pod } from '../rules/snapshot.ts';
import { parseJson } from './decode.ts';
import { type Marker, marksOn } from './marks.ts';
import { controllerOf, metadataSchema, timestampSchema } from './metadata.ts';

export const containersSchema = z
  .array(
    z.object({
      ports: z
        .array(z.object({ name: z.string().optional(), containerPort: z.number() }))
        .nullish(),
    }),
  )
  .default([]);

const containerStateSchema = z
  .object({
    running: z.object({ startedAt: z.string().nullish() }).optional(),
    terminated: z.object({}).optional(),
  })
  .prefault({});

const podSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({ nodeName: z.string().optional(), containers: containersSchema }),
  status: z
    .object({
      phase: z.string().default('Pending'),
      podIP: z.string().optional(),
      conditions: z
        .array(
          z.object({ type: z.string(), status: z.string(), lastTransitionTime: timestampSchema }),
        )
        .default([]),
      containerStatuses: z
        .array(
          z.object({
            restartCount: z.number().default(0),
            state: containerStateSchema,
            lastState: containerStateSchema,
          }),
        )
        .default([]),
    })
    .prefault({}),
});

// Whoever may annotate a pod can write a note, so its endpoint is checked like a user's.
const noteSchema = z.object({
  owner: z.string().startsWith('downscale:').max(1000),
  sinceMs: z.number(),
  endpoint: z.object({
    scheme: z.enum(['http', 'https']),
    port: z.int().min(1).max(65535),
    portName: z.string().optional(),
    path: z.string().regex(/^\/[!-~]*$/),
  }),
  openCallsMs: z.array(z.number()),
  preparedAs: z.string().optional(),
  costBefore: z.string().optional(),
});

export function namedPortsOf(containers: z.infer<typeof containersSchema>): Record<string, number> {
  const ports = containers.flatMap((container) => container.ports ?? []);
  return Object.fromEntries(
    ports.flatMap((port) => (port.name ? [[port.name, port.containerPort]] : [])),
  );
}

export function parsePod(object: unknown, markers: readonly Marker[] = []): Pod {
  const { metadata, spec, status } = podSchema.parse(object);
  const { namespace, name, uid, resourceVersion, labels, annotations } = metadata;
  const owner = controllerOf(metadata);
  const ordinal = owner?.kind === 'StatefulSet' ? /-(\d+)$/.exec(name)?.[1] : undefined;
  const ready = status.conditions.find(({ type }) => type === 'Ready');
  const isReady = status.phase === 'Running' && ready?.status === 'True';
  const containers = status.containerStatuses;
  const hasStarted = containers.some(
    ({ restartCount, state, lastState }) =>
      restartCount > 0 || (state.running ?? state.terminated ?? lastState.terminated) !== undefined,
  );
  const starts = containers.map(
    (one) => `${one.restartCount}@${one.state.running?.startedAt ?? ''}`,
  );
  const createdAtMs = metadata.creationTimestamp ?? 0;
  return {
    namespace,
    name,
    uid,
    resourceVersion,
    owner: owner && { kind: owner.kind, name: owner.name, uid: owner.uid },
    ordinal: ordinal === undefined ? undefined : Number(ordinal),
    createdAtMs,
    node: spec.nodeName || undefined,
    ip: status.podIP || undefined,
    namedPorts: namedPortsOf(spec.containers),
    phase: status.phase,
    terminating: metadata.deletionTimestamp !== undefined,
    readySinceMs: isReady ? (ready.lastTransitionTime ?? createdAtMs) : undefined,
    hasRun: status.phase !== 'Pending' || hasStarted,
    restarts: Math.max(0, ...containers.map(({ restartCount }) => restartCount)),
    // The UID keeps a note that was copied to another pod from vouching for it.
    incarnation: [uid, ...starts].join(' '),
    revision: labels['controller-revision-hash'],
    deletionCost: annotations[KEYS.deletionCost],
    marks: marksOn(metadata, markers),
    note: parseJson(noteSchema, annotations[KEYS.preparation]),
    undoRefused: annotations[KEYS.undoRefused],
  };
}
