import { retryWhilePreparing } from '../../activities/hold/retry.ts';
import { findHolds, releaseHold } from '../../activities/hold/pins.ts';
import type { Context } from '../../context/context.ts';
import { holdWorkflowId } from '../../rules/ids.ts';
import { labelOf } from '../../rules/autoscale/references.ts';
import { messageOf } from '../../rules/text.ts';
import { scopesOf } from '../../runtime/settings.ts';
import { unlessEnded } from '../../temporal/stranded.ts';
import { CALL_TIMEOUT_MS } from '../../temporal/connection.ts';
import { note } from '../output.ts';
import { RETIRING } from './reason.ts';

/**
 * Releases every hold and closes its workflow. It needs no worker, except that going back to a
 * lower count passes the gate. Past the deadline each hold gets one try. Both lists are text for people.
 */
export async function retireHolds(
  context: Context,
  deadlineMs: number,
  tell: (line: string) => void = note,
): Promise<{ done: string[]; left: string[] }> {
  const { temporal, settings } = context;
  const report = { done: [] as string[], left: [] as string[] };
  const customKinds = await context.discovery.customScalableKinds();
  for (const scope of scopesOf(settings)) {
    for (const held of await findHolds(context, scope, customKinds)) {
      const label = `${labelOf(held.target)} in ${held.namespace}`;
      let shown: string | undefined;
      const goOn = (answer: string): boolean => {
        if (answer !== shown) tell(`Waiting to release ${label}: ${answer}`);
        shown = answer;
        return Date.now() < deadlineMs;
      };
      try {
        const changes = await retryWhilePreparing(() => releaseHold(context, held), goOn);
        const handle = temporal.client.workflow.getHandle(holdWorkflowId(held));
        await temporal
          .before(Date.now() + CALL_TIMEOUT_MS, () => handle.terminate(RETIRING))
          .catch(unlessEnded);
        report.done.push(`Released ${label}: ${changes.join('; ')}`);
      } catch (error) {
        report.left.push(`The hold on ${label} stays: ${messageOf(error)}`);
      }
    }
  }
  return report;
}
