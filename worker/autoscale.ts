import { findHolds } from '../kube/autoscale/holds.ts';
import type { Context } from '../kube/context.ts';
import { MINUTE_MS, SECOND_MS } from '../rules/time.ts';
import { messageOf } from '../runtime/errors.ts';
import { takeUpHold } from '../runtime/holds.ts';
import { scopesOf } from '../runtime/settings.ts';
import { backoffMs, rest } from '../runtime/wait.ts';

/** Gives every hold in the cluster a workflow, so that a terminated or lost one still expires. */
export function lookAfterHolds(context: Context): { stop: () => void } {
  const stopping = new AbortController();
  void resync(context, stopping.signal);
  return { stop: () => stopping.abort() };
}

async function resync(context: Context, signal: AbortSignal): Promise<void> {
  const { temporal, settings, log } = context;
  for (let failures = 0; !signal.aborted;) {
    try {
      for (const scope of scopesOf(settings)) {
        for (const held of await findHolds(context, scope)) {
          await takeUpHold(temporal, { ...held, cluster: await context.clusterId() });
        }
      }
      failures = 0;
    } catch (error) {
      if (++failures === 1) log.warn(`Cannot look after the holds: ${messageOf(error)}`);
    }
    await rest(failures > 0 ? backoffMs(failures, SECOND_MS, MINUTE_MS) : MINUTE_MS, signal);
  }
}
