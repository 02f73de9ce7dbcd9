import { resumeSignal } from '../../workflows/contract/messages.ts';
import type { Session } from '../session.ts';
import { signalGroups } from '../signal-groups.ts';

export function run(session: Session, typed?: string, options?: { all?: boolean }): Promise<void> {
  return signalGroups(session, { typed, all: options?.all }, resumeSignal);
}
