import { pauseSignal } from '../../workflows/contract/messages.ts';
import type { Session } from '../session.ts';
import { signalGroups } from '../signal-groups.ts';

export function run(
  session: Session,
  typed: string | undefined,
  { all, reason, for: forMs }: { all?: boolean; reason?: string; for?: number },
): Promise<void> {
  const length = forMs === undefined ? undefined : `${forMs}ms`;
  return signalGroups(session, { typed, all }, pauseSignal, { reason, for: length });
}
