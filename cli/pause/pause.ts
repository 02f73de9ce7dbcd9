import { pauseSignal } from '../../workflows/contract/messages.ts';
import { describePaused } from '../group-status.ts';
import type { Session } from '../session.ts';
import { type Signalled, signalGroups } from '../signal-groups.ts';

function describe({ label, after: { paused } }: Signalled): string {
  return `${label} is ${paused ? describePaused(paused) : 'no longer paused'}.`;
}

export function run(
  session: Session,
  typed: string | undefined,
  { all, reason, for: forMs }: { all?: boolean; reason?: string; for?: number },
): Promise<void> {
  const input = { reason, for: forMs === undefined ? undefined : `${forMs}ms` };
  return signalGroups(session, { typed, all }, { signal: pauseSignal, input, describe });
}
