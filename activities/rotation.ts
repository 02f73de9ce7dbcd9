import { Cron } from 'croner';
import pLimit from 'p-limit';
import { hasStatus } from '../kube/client.ts';
import { parseNode } from '../kube/node.ts';
import { NODES, pathOf, PODS } from '../kube/resources.ts';
import { subjectOf } from '../kube/workload.ts';
import { listOf } from '../rules/text.ts';
import { DAY_MS, SECOND_MS } from '../rules/time.ts';
import type { TakenPod } from '../rules/verdict.ts';
import type { MaintenanceWindow, WorkloadRef } from '../rules/workload.ts';
import { metrics } from '../runtime/metrics.ts';
import type { RotationActivities } from '../workflows/contract/activities.ts';
import { askGroup } from './asking.ts';
import { measureHealth } from './health.ts';
import { byAnswer } from './pod-http.ts';
import type { Tools } from './tools.ts';

// A permit lasts 40 s, and the API server may take 34 s over a delete.
const DELETE_WITHIN_MS = 5 * SECOND_MS;
const PARALLEL_DELETES = 64;

/** When the window next opens, or null while it is open. */
export function nextOpeningMs(
  { cron, lengthMs, timeZone }: MaintenanceWindow,
  nowMs: number,
): number | null {
  const opening = new Cron(cron, { timezone: timeZone }).nextRun(new Date(nowMs - lengthMs));
  const opensAtMs = opening?.getTime() ?? nowMs + 365 * DAY_MS;
  return opensAtMs <= nowMs ? null : opensAtMs;
}

async function deletePod(
  tools: Tools,
  namespace: string,
  { name, uid }: TakenPod,
  grantedAtMs: number,
): Promise<void> {
  // The retry asks the group again, which renews the permit if it still may.
  if (tools.now() > grantedAtMs + DELETE_WITHIN_MS)
    throw new Error(`the permit for ${name} is too old to use`);
  try {
    await tools.kube.remove(pathOf(PODS, namespace, name), { preconditions: { uid } });
    metrics.rotatedPods.inc({ namespace });
  } catch (error) {
    if (!hasStatus(error, 404, 409)) throw error;
  }
}

async function warnIfSchedulable(
  tools: Tools,
  workload: WorkloadRef,
  pod: TakenPod,
): Promise<void> {
  if (!pod.marked || pod.node === undefined) return;
  // Reading nodes is a right that an installation may not have, and this is only a warning.
  const node = await tools.kube.find(pathOf(NODES, undefined, pod.node)).catch(() => undefined);
  if (node === undefined || !parseNode(node).isSchedulable) return;
  const message = `${pod.name} is ${pod.why}, but node ${pod.node} is still schedulable, so its replacement may land there again.`;
  await tools.events.record(subjectOf(workload), {
    type: 'Warning',
    reason: 'NodeStillSchedulable',
    message,
  });
}

export function rotationActivities(tools: Tools): RotationActivities {
  return {
    async replacePods({ group, workload, mending, afterBatches }) {
      const verdict = await askGroup(tools, group, {
        kind: 'rotation',
        zone: workload.name,
        mending,
        afterBatches,
      });
      if (verdict.kind === 'refused') return verdict;
      if (verdict.kind !== 'granted') return { kind: 'replaced', pods: {} };

      const subject = subjectOf(workload);
      try {
        await pLimit(PARALLEL_DELETES).map(verdict.pods, (pod) =>
          deletePod(tools, group.namespace, pod, verdict.atMs),
        );
      } catch (error) {
        if (hasStatus(error, 400, 403, 422)) {
          void tools.events.record(subject, {
            type: 'Warning',
            reason: 'RotationFailed',
            message: error.message,
          });
        }
        throw error;
      }
      const pods = byAnswer(verdict.pods.map(({ name, why }) => ({ name, answer: why })));
      for (const [why, names] of Object.entries(pods)) {
        const message = `Replacing ${listOf(names)}: ${why}.`;
        void tools.events.record(subject, { type: 'Normal', reason: 'Rotating', message });
      }
      for (const pod of verdict.pods) void warnIfSchedulable(tools, workload, pod);
      return { kind: 'replaced', pods };
    },

    checkHealth: ({ query }) => measureHealth(tools.worker.prometheusUrl, query),

    findWindow: ({ window }) => Promise.resolve(nextOpeningMs(window, tools.now())),
  };
}
