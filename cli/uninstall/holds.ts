import { retryWhilePreparing } from '../../activities/hold/retry.ts';
import { findHolds, releaseHold } from '../../activities/hold/pins.ts';
import type { Context } from '../../context/context.ts';
import { holdWorkflowId } from '../../rules/ids.ts';
import { labelOf } from '../../rules/autoscale/references.ts';
import { messageOf } from '../../rules/text.ts';
import { scopesOf } from '../../runtime/settings.ts';
import { terminateWorkflow } from '../../temporal/calls.ts';
import { printStderr } from '../output.ts';
import { UNINSTALL_REASON } from './reason.ts';

/**
 * Releases every hold and closes its workflow. This needs no worker, but a return to a lower count
 * must pass the webhook. After the deadline each hold gets one attempt. Returns lines to print.
 */
export async function releaseHolds(
  context: Context,
  deadlineMs: number,
  onWait: (line: string) => void = printStderr,
): Promise<{ done: string[]; left: string[] }> {
  const { temporal, settings } = context;
  const done: string[] = [];
  const left: string[] = [];
  const customKinds = await context.discovery.customScalableKinds();
  for (const scope of scopesOf(settings)) {
    for (const held of await findHolds(context, scope, customKinds)) {
      const label = `${labelOf(held.target)} in ${held.namespace}`;
      let shown: string | undefined;
      const shouldRetry = (answer: string): boolean => {
        if (answer !== shown) onWait(`Waiting to release ${label}: ${answer}`);
        shown = answer;
        return Date.now() < deadlineMs;
      };
      try {
        const changes = await retryWhilePreparing(() => releaseHold(context, held), shouldRetry);
        await terminateWorkflow({ temporal }, holdWorkflowId(held), UNINSTALL_REASON);
        done.push(`Released ${label}: ${changes.join('; ')}`);
      } catch (error) {
        left.push(`The hold on ${label} stays: ${messageOf(error)}`);
      }
    }
  }
  return { done, left };
}
