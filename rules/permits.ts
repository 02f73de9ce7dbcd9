import { filtered, type Ledger, type PodPermit, type Situation, withFailure } from './ledger.ts';
import { allZones } from './snapshot.ts';
import { SECOND_MS } from './time.ts';

// The API server gives up on a write after 34 s.
export const WRITE_LIFETIME_MS = 40 * SECOND_MS;

// An eviction that something else keeps blocking would renew its permit for ever. So a permit is
// renewed only for a while. Then it must lapse, and the other zones get a turn.
const RENEWAL_MS = 15 * SECOND_MS;
const TURN_MS = 10 * SECOND_MS;

/** All zones share this time. Otherwise two blocked zones would alternate and never let a third in. */
function turnEndMs(permits: readonly PodPermit[]): number {
  const starts = permits.filter(({ kind }) => kind === 'eviction').map(({ sinceMs }) => sinceMs);
  return Math.max(...starts) + RENEWAL_MS + WRITE_LIFETIME_MS + TURN_MS;
}

export function livePodPermits({ ledger, nowMs }: Situation): PodPermit[] {
  return ledger.pods.filter((permit) => permit.lapsesAtMs > nowMs);
}

/** Drops the permits of pods that are terminating or gone, and those that have lapsed unused. */
export function unspentPodPermits({ snapshot, ledger, nowMs }: Situation): PodPermit[] {
  const staying = allZones(snapshot).flatMap(({ pods }) => pods.filter((pod) => !pod.terminating));
  const uids = new Set(staying.map(({ uid }) => uid));
  const unused = ledger.pods.filter(({ uid }) => uids.has(uid));
  const isTurnOver = turnEndMs(unused) <= nowMs;
  return unused.filter(
    ({ kind, lapsesAtMs }) => lapsesAtMs > nowMs || (kind === 'eviction' && !isTurnOver),
  );
}

/** An eviction that was allowed but never happened. Its zone must let the others go first. */
export function unusedEviction(
  { ledger, nowMs }: Situation,
  zone: string,
): { pod: string; untilMs: number } | undefined {
  const permit = ledger.pods.find(
    (one) => one.kind === 'eviction' && one.zone === zone && nowMs > one.sinceMs + RENEWAL_MS,
  );
  return permit && { pod: permit.pod, untilMs: turnEndMs(ledger.pods) };
}

/** Grants a permit, or renews the one that the pod has. */
export function withPodPermit(
  ledger: Ledger,
  grant: Omit<PodPermit, 'sinceMs' | 'lapsesAtMs'>,
  nowMs: number,
): Ledger {
  const earlier = ledger.pods.find(({ uid, kind }) => uid === grant.uid && kind === grant.kind);
  const sinceMs = earlier?.sinceMs ?? nowMs;
  const permit = { ...grant, sinceMs, lapsesAtMs: nowMs + WRITE_LIFETIME_MS };
  return { ...ledger, pods: [...ledger.pods.filter((one) => one !== earlier), permit] };
}

export type DownscaleEnding =
  /** The new count was stored. */
  | 'done'
  /** It was stored, but a pod was killed or failed while it stopped. */
  | 'unclean'
  /** A pod could not be prepared. */
  | 'failed'
  /** The new count was never stored. */
  | 'not-stored'
  /** A pause, a cancellation or another change overtook it. */
  | 'withdrawn'
  /** It cleaned up after a downscale that had lost its workflow. */
  | 'recovered';

export interface Release {
  holder: string;
  /** Left out for a holder that was terminated, and so has left work undone. */
  outcome?: {
    kind: DownscaleEnding;
    reason: string;
    /** It ran out of time through no fault of the workload, which is therefore not backed off. */
    wasSlow?: boolean;
  };
}

export function released(ledger: Ledger, { holder, outcome }: Release, nowMs: number): Ledger {
  const permit = ledger.downscales.find((one) => one.holder === holder);
  if (!permit) return ledger;
  const others = ledger.downscales.filter((one) => one !== permit);
  if (!outcome) return { ...ledger, downscales: [...others, { ...permit, abandoned: true }] };

  const after = { ...ledger, downscales: others };
  if ((outcome.kind === 'failed' || outcome.kind === 'not-stored') && !outcome.wasSlow) {
    return withFailure(after, permit.zone, outcome.reason, nowMs);
  }
  if (outcome.kind !== 'done' || permit.order.contested) return after;
  return { ...after, setbacks: filtered(after.setbacks, (zone) => zone !== permit.zone) };
}
