import type { HoldTarget } from './autoscale/hold.ts';
import type { GroupId } from './snapshot.ts';
import { type Range, type WorkloadRef, zoneName } from './workload.ts';

// Workflow IDs are public: people signal and search by them.

export function groupWorkflowId({ namespace, name }: GroupId): string {
  return `group:${namespace}:${name}`;
}

export function downscaleWorkflowId(workload: WorkloadRef, to: Range, nowMs: number): string {
  return `downscale:${workload.namespace}:${workload.name}:to-${to.count}-${nowMs.toString(36)}`;
}

export function recoveryWorkflowId(workload: WorkloadRef, nowMs: number): string {
  return `downscale:${workload.namespace}:${workload.name}:recovery-${nowMs.toString(36)}`;
}

/** Fixed, so that Temporal itself keeps a second one from running. */
export function followWorkflowId(workload: WorkloadRef): string {
  return `follow:${workload.namespace}:${zoneName(workload)}:down`;
}

export function growthWorkflowId(workload: WorkloadRef, nowMs: number): string {
  return `follow:${workload.namespace}:${zoneName(workload)}:up-${nowMs.toString(36)}`;
}

/** Fixed, so that Temporal itself keeps a second one from running. */
export function rotationWorkflowId({ namespace, name }: GroupId): string {
  return `rotation:${namespace}:${name}`;
}

export function holdWorkflowId({ namespace, target }: HoldTarget): string {
  return `hold:${namespace}:${target.kind.toLowerCase()}/${target.name}`;
}

/** Both a probe and a restarter have an ID of this form. */
export function watchdogWorkflowId(namespace: string, name: string): string {
  return `watchdog:${namespace}:${name}`;
}
