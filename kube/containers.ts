import { z } from 'zod';
import type { Container } from '../rules/snapshot.ts';

const portSchema = z.object({ name: z.string().optional(), containerPort: z.number() });
const specSchema = z.object({ name: z.string().optional(), ports: z.array(portSchema).nullish() });
export const containersSchema = z.array(specSchema).default([]);

const stateSchema = z
  .object({
    waiting: z.object({ reason: z.string().optional() }).optional(),
    running: z.object({ startedAt: z.string().nullish() }).optional(),
    terminated: z
      .object({ exitCode: z.number().default(0), reason: z.string().optional() })
      .optional(),
  })
  .prefault({});

const statusSchema = z.object({
  name: z.string().optional(),
  restartCount: z.number().default(0),
  state: stateSchema,
  lastState: stateSchema,
});
export const containerStatusesSchema = z.array(statusSchema).default([]);

type Spec = z.infer<typeof specSchema>;
type Status = z.infer<typeof statusSchema>;

const ORDINARY_WAITS = [undefined, 'ContainerCreating', 'PodInitializing'];

export function namedPortsOf(containers: readonly Spec[]): Record<string, number> {
  const ports = containers.flatMap((container) => container.ports ?? []);
  return Object.fromEntries(
    ports.flatMap((port) => (port.name ? [[port.name, port.containerPort]] : [])),
  );
}

export function hasStarted({ restartCount, state, lastState }: Status): boolean {
  if (restartCount > 0) return true;
  return (state.running ?? state.terminated ?? lastState.terminated) !== undefined;
}

/** A restart counts as failing, since a crash-looping container runs between its back-offs. */
export function isFailing({ restartCount, state }: Status): boolean {
  if (state.terminated) return state.terminated.exitCode !== 0;
  return restartCount > 0 || !ORDINARY_WAITS.includes(state.waiting?.reason);
}

export function startOf({ restartCount, state }: Status): string {
  return `${restartCount}@${state.running?.startedAt ?? ''}`;
}

function exitCodeOf({ state, lastState }: Status): number | undefined {
  const exit = state.running ? undefined : (state.terminated ?? lastState.terminated);
  // The kubelet makes up a 137 for a container that it has lost track of.
  return exit?.reason === 'ContainerStatusUnknown' ? undefined : exit?.exitCode;
}

export function parseContainer(spec: Spec, status: Status | undefined, phase: string): Container {
  return {
    ports: (spec.ports ?? []).map(({ containerPort }) => containerPort),
    isStopped: status ? !status.state.running : phase === 'Pending',
    start: status ? startOf(status) : '',
    restarts: status?.restartCount ?? 0,
    exitCode: status && exitCodeOf(status),
  };
}
