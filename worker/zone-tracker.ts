import type { Context } from '../context/context.ts';
import { readTracker } from '../kube/zone-tracker.ts';
import { groupWorkflowId } from '../rules/ids.ts';
import { changedSignal } from '../workflows/contract/messages.ts';
import type { Watcher } from './watcher.ts';

/** The zone tracker is not watched, so it is polled for entries that someone has corrected. */
export async function pollZoneTracker(
  { kube, groups, settings: { zoneTracker } }: Context,
  watcher: Watcher,
  periodMs: number,
): Promise<void> {
  if (zoneTracker === undefined) return;
  const seen = new Map<string, string>();
  await watcher.repeat(periodMs, async (group) => {
    const tracked = await readTracker(kube, group.namespace, zoneTracker);
    const zones = watcher.snapshot(group)?.zones ?? [];
    const times = JSON.stringify(
      tracked.ok ? zones.map(({ name }) => tracked.value.get(name)) : tracked,
    );
    if (times === seen.get(groupWorkflowId(group))) return;
    await groups.signal(group, changedSignal);
    seen.set(groupWorkflowId(group), times);
  });
}
