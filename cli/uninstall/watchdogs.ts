import type { Context } from '../../context/context.ts';
import { restoreAbandoned } from '../../activities/watchdog/scaling.ts';
import { SECOND_MS } from '../../rules/time.ts';
import { refLabel } from '../../rules/watchdog/model.ts';
import { stopWatchdog, runningWatchdogs } from '../../temporal/watchdogs.ts';
import { covers, scopesOf } from '../../runtime/settings.ts';
import { unlessEnded } from '../../temporal/stranded.ts';
import type { Temporal } from '../../temporal/connection.ts';
import { RETIRING } from './reason.ts';

/**
 * Closes the watchdog workflows and restores what they lowered, with or without a worker. A worker
 * that still has a configuration starts them again. Returns what was done, as text for people.
 */
export async function retireWatchdogs(
  context: Context,
  patienceMs = 15 * SECOND_MS,
): Promise<string[]> {
  const { temporal, settings } = context;
  const running = await runningWatchdogs(temporal, await context.clusterId());
  const ours = [...running.values()].filter(({ namespace }) => covers(settings, namespace));
  const done = await Promise.all(ours.map((duty) => close(temporal, duty.workflowId, patienceMs)));
  const customKinds = await context.discovery.customScalableKinds();
  for (const scope of scopesOf(settings)) {
    const { restored, failures } = await restoreAbandoned(context, scope, customKinds, () => false);
    for (const { ref, object } of restored) {
      done.push(`Restored ${refLabel(ref)} in ${object.metadata.namespace}`);
    }
    done.push(...failures);
  }
  return done;
}

async function close(temporal: Temporal, workflowId: string, patienceMs: number): Promise<string> {
  const handle = temporal.client.workflow.getHandle(workflowId);
  await stopWatchdog(temporal, workflowId);
  try {
    const result: unknown = await temporal.before(Date.now() + patienceMs, () => handle.result());
    return `${workflowId}: ${String(result)}`;
  } catch {
    await handle.terminate(RETIRING).catch(unlessEnded);
    return `${workflowId}: terminated, as no worker ended it in time`;
  }
}
