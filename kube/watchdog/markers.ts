import type { FoundTarget } from '../../rules/watchdog/plan.ts';
import type { Keys } from '../metadata.ts';

const PREFIX = 'dependency-watchdog.gardener.cloud';
export const IGNORE = `${PREFIX}/ignore-scaling`;
const REPLICAS = `${PREFIX}/replicas`;
const ACTIVE = `${PREFIX}/meltdown-protection-active`;
const HOLDERS = 'zonegate.io/lowered-by';

/** A label, by which lowered targets are found when no workflow remembers them. */
export const LOWERED = 'zonegate.io/lowered';

type Markers = Pick<FoundTarget, 'ignored' | 'heldBy' | 'recordedReplicas'>;

export function readMarkers({ annotations }: Keys): Markers {
  const recorded = annotations[REPLICAS]?.trim() ?? '';
  const holders = annotations[HOLDERS]?.split(',').filter(Boolean) ?? [];
  return {
    ignored: /^(1|t|true)$/i.test(annotations[IGNORE]?.trim() ?? ''),
    heldBy: ACTIVE in annotations ? holders : undefined,
    recordedReplicas: /^[1-9]\d{0,8}$/.test(recorded) ? Number(recorded) : undefined,
  };
}

/** A merge patch's metadata. With no holder left, the count is removed too, or it would go stale. */
export function markerKeys(holders: string[], replicas: number): object {
  const whileHeld = (value: string): string | null => (holders.length > 0 ? value : null);
  return {
    labels: { [LOWERED]: whileHeld('true') },
    annotations: {
      [ACTIVE]: whileHeld(''),
      [REPLICAS]: whileHeld(String(replicas)),
      [HOLDERS]: whileHeld(holders.join(',')),
    },
  };
}
