import assert from 'node:assert/strict';
import { type Cluster, leaving, type ModelZone, podAt, zoneNamed } from './model-cluster.ts';

// The oracle's promises about what must not wait. Nothing here comes from rules/.

export function checkCooldownRefusal(
  seen: Cluster,
  name: string,
  untilMs: number | undefined,
): void {
  const { minTimeMs } = zoneNamed(seen, name);
  const others = seen.zones.filter((other) => other.name !== name);
  const ends = others.map(
    (other) => (other.lastWrittenDownscaleMs ?? -Infinity) + Math.max(minTimeMs, other.minTimeMs),
  );
  // With no workload to write it on, the time of a downscale may be in the group's memory alone.
  if (others.some(({ uid }) => !uid)) return;
  assert(Math.max(...ends) > seen.nowMs, `${name} is held by a cooldown that is over`);
  assert.equal(untilMs, Math.max(...ends), `${name} is told the wrong end of its cooldown`);
}

export function checkShrinkRefusal(
  seen: Cluster,
  zone: ModelZone,
  to: number,
  cause: string,
): void {
  const isNew = (ordinal: number) => {
    const [pod, volume] = [podAt(zone, ordinal), zone.volumes[ordinal]];
    return !pod?.ran && (!volume || volume.madeAtMs === pod?.createdAtMs);
  };
  if (['stale', 'busy', 'backoff'].includes(cause)) return;
  const neverRan = leaving(seen, zone, to).every(isNew);
  assert(!neverRan, `"${cause}" holds pods of ${zone.name} that never ran`);
}

export function checkEvictionAnswer(
  seen: Cluster,
  uid: string,
  answer: { kind: string; cause?: string },
): void {
  const pods = seen.zones.flatMap((zone) => (zone.uid ? zone.pods : []));
  const pod = pods.find((one) => one.uid === uid);
  const isIdle = pod !== undefined && (!pod.ran || pod.terminating);
  assert.equal(answer.kind === 'free', isIdle, 'just the pods that serve nobody are free to go');
  const isBlocked = answer.cause !== undefined && !['pause', 'busy'].includes(answer.cause);
  assert(!(pod?.crashed && isBlocked), `"${answer.cause}" holds the eviction of a dead pod`);
}
