import { cancellationSignal } from '@temporalio/activity';
import { throughGate } from '../kube/autoscale/gate.ts';
import { pinHold, readHold, releaseHold } from '../kube/autoscale/holds.ts';
import { hasStatus } from '../kube/client.ts';
import type { Context } from '../kube/context.ts';
import { UnknownKindError } from '../kube/discovery.ts';
import { type HoldTarget, holdWorkflowId } from '../rules/autoscale/hold.ts';
import { labelOf } from '../rules/autoscale/references.ts';
import type { HoldActivities, HoldStep } from '../workflows/contract/autoscale.ts';

export function holdActivities(context: Context): HoldActivities {
  const { log } = context;

  /** A refusal is a reason to wait, which the workflow shows. Other errors are retried. */
  async function step(held: HoldTarget, change: () => Promise<string[]>): Promise<HoldStep> {
    const about = { namespace: held.namespace, workflowId: holdWorkflowId(held) };
    try {
      const changes = await throughGate(change, () => !cancellationSignal().aborted);
      for (const text of changes) log.info(about, `Hold on ${labelOf(held.target)}: ${text}`);
      return { kind: 'done', changes };
    } catch (error) {
      if (error instanceof UnknownKindError) return { kind: 'done', changes: [error.message] };
      if (!hasStatus(error, 400, 403, 422)) throw error;
      log.warn(about, `The hold on ${labelOf(held.target)} is waiting: ${error.message}`);
      return { kind: 'waiting', reason: error.message };
    }
  }

  return {
    readHold: async (held) => {
      const note = await readHold(context, held);
      return note && { replicas: note.replicas, untilMs: note.untilMs, by: note.by };
    },
    pinHold: ({ order, ...held }) => step(held, () => pinHold(context, held, order)),
    releaseHold: (held) => step(held, () => releaseHold(context, held)),
  };
}
