import { findHolds } from '../activities/hold/pins.ts';
import type { Context } from '../context/context.ts';
import type { Resource } from '../kube/resources.ts';
import { MINUTE_MS, SECOND_MS } from '../rules/time.ts';
import { ensureHoldWorkflow } from '../temporal/holds.ts';
import { Loop } from '../runtime/loop.ts';
import { scopesOf } from '../runtime/settings.ts';
import { backoffMs } from '../runtime/wait.ts';

// Each custom kind costs a list. Between searches, only those that have a hold are listed.
const SEARCH_MS = 10 * MINUTE_MS;

/** Gives every hold in the cluster a workflow, so that a terminated or lost one still expires. */
export function lookAfterHolds(context: Context): Loop {
  let customKinds: Resource[] = [];
  let searchedAtMs = 0;
  return new Loop(context.log, {
    async work() {
      const searches = Date.now() - searchedAtMs >= SEARCH_MS;
      if (searches) customKinds = await context.discovery.customScalableKinds();
      const heldKinds = new Set<string>();
      for (const scope of scopesOf(context.settings)) {
        for (const held of await findHolds(context, scope, customKinds)) {
          await ensureHoldWorkflow(context, { ...held, cluster: await context.clusterId() });
          heldKinds.add(held.target.kind);
        }
      }
      if (searches) searchedAtMs = Date.now();
      customKinds = customKinds.filter(({ kind }) => heldKinds.has(kind));
    },
    pauseMs: (failures) => (failures > 0 ? backoffMs(failures, SECOND_MS, MINUTE_MS) : MINUTE_MS),
    failurePrefix: 'Cannot look after the holds: ',
  });
}
