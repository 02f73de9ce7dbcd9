import { groupStatus } from '../support/gate.ts';
import { eventually, type World } from '../support/index.ts';

export * from './golden.ts';

/** So that no answer depends on how loaded the machine is. */
export const PATIENT = '--request-timeout=1m';

/** Waits until the group's own status passes `check`, which is far cheaper than the command. */
export function untilStatus(world: World, check: (status: any) => void): Promise<void> {
  return eventually(async () => check(await groupStatus(world)));
}
