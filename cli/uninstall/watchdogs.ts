import type { Context } from '../../context/context.ts';
import { describeRestored, restoreAbandoned } from '../../activities/watchdog/scaling.ts';
import { stopWatchdog, runningWatchdogs } from '../../temporal/watchdogs.ts';
import { covers } from '../../runtime/settings.ts';
import { terminateWorkflow, workflowResult } from '../../temporal/calls.ts';
import type { Temporal } from '../../temporal/connection.ts';
import { UNINSTALL_REASON } from './reason.ts';

/**
 * Closes the watchdog workflows and restores what they lowered, with or without a worker. A worker
 * that still has a configuration starts them again. Returns lines to print.
 */
export async function closeWatchdogs(context: Context, timeoutMs: number): Promise<string[]> {
  const { temporal, settings } = context;
  const running = await runningWatchdogs(temporal, await context.clusterId());
  const ours = [...running.values()].filter(({ namespace }) => covers(settings, namespace));
  const done = await Promise.all(
    ours.map(({ workflowId }) => close(temporal, workflowId, timeoutMs)),
  );
  const { restored, failures } = await restoreAbandoned(context, () => false);
  return [...done, ...restored.map(describeRestored), ...failures];
}

async function close(temporal: Temporal, workflowId: string, timeoutMs: number): Promise<string> {
  await stopWatchdog(temporal, workflowId);
  try {
    const result = await workflowResult({ temporal, timeoutMs }, workflowId);
    return `${workflowId}: ${String(result)}`;
  } catch {
    await terminateWorkflow({ temporal }, workflowId, UNINSTALL_REASON);
    return `${workflowId}: terminated, as no worker ended it in time`;
  }
}
