import type { GroupStatus } from './status.ts';

/** Leaves out the cooldowns that block no pending shrink, since nobody is waiting for those. */
export function askedWaits({ waits }: Pick<GroupStatus, 'waits'>): GroupStatus['waits'] {
  return waits.filter(({ operation }) => operation !== 'downscale');
}

/** The group cannot be read, a shrink may have lost data, or a pod is still prepared. */
function isUnfinishedWork({ zone, reason }: GroupStatus['problems'][number]): boolean {
  return zone === undefined || reason === 'UncleanExit' || reason === 'UndoFailed';
}

/** Empty once every zone has its count and revision, is available, and nothing runs or waits. */
export function unsettledReasons(status: GroupStatus): string[] {
  const { group, zones, permits, problems, running } = status;
  return [
    ...problems.filter(isUnfinishedWork).map(({ message }) => message),
    ...(zones.length === 0 ? [`group ${group} has no workload`] : []),
    ...askedWaits(status).map(({ zone, reason }) => `${zone}: ${reason}`),
    ...zones.flatMap(({ pending }) => pending ?? []),
    ...permits.map(({ kind, pods }) => `the ${kind} of ${pods} is under way`),
    ...running.map((workflowId) => `${workflowId} is running`),
  ];
}
