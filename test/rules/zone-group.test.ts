import { describe, expect, test } from '@jest/globals';
import { parseWorkload, withZoneGroup } from '../../kube/workload.ts';
import { parseZoneGroup } from '../../kube/zone-group.ts';
import { limitToCanary } from '../../rules/canary.ts';
import { candidatesOf } from '../../rules/candidates.ts';
import { blockedByCancel, changedCancellation } from '../../rules/cancel.ts';
import { decideDownscale, startBlocker } from '../../rules/downscale.ts';
import { valid } from '../../rules/parsed.ts';
import { pendingIn } from '../../rules/pending.ts';
import { blockedByPin, pinOf } from '../../rules/pin.ts';
import { reconcile } from '../../rules/reconcile.ts';
import { planRotation } from '../../rules/rotation.ts';
import { HOUR_MS, MINUTE_MS } from '../../rules/time.ts';
import { faultsOf, isBypassed } from '../../rules/workload.ts';
import { admitByBypass } from '../../webhook/bypass.ts';
import { deployment } from '../support/manifests.ts';
import { chartZones } from '../zonegroup/steps.ts';
import { unsettledReasons } from '../../rules/settled.ts';
import { CRASHING, NOW_MS, OUTDATED, shrink, situation, UNREADY } from './builders.ts';

/** The situation after the group has seen it once. */
function seen(sketch) {
  const first = situation(sketch);
  return { ...first, ledger: reconcile(first, []).ledger };
}

const counted = (count: number) => ({
  source: valid({ kind: 'zoneGroup' as const, name: 'ingester', count }),
});

function zoneUnder(spec: object, keys: object) {
  const [zone] = JSON.parse(JSON.stringify(chartZones(keys)));
  zone.metadata.namespace = 'mimir';
  const zoneGroup = parseZoneGroup({ metadata: { namespace: 'mimir', name: 'ingester' }, spec });
  return withZoneGroup(parseWorkload('StatefulSet', zone)!, valid([zoneGroup]));
}

test.each([
  [{}, {}, 12 * HOUR_MS],
  [{ cooldown: '2h' }, {}, 2 * HOUR_MS],
  [{ cooldown: '2h' }, { downscale: { cooldown: '1h' } }, HOUR_MS],
  [{ cooldown: '2h' }, { downscale: { cooldown: '0s' } }, 0],
])('lets a field beat a key, and a key the preset: %j, %j', (keys, fields, cooldownMs) => {
  const { settings } = zoneUnder({ preset: 'mimir-ingester', ...fields }, keys);
  expect(settings.minTimeMs).toEqual(valid(cooldownMs));
});

describe('the break-glass', () => {
  const past = new Date(NOW_MS - HOUR_MS).toISOString();
  const future = new Date(NOW_MS + HOUR_MS).toISOString();
  const zoneWith = (bypassUntil?: string, annotation?: string) =>
    zoneUnder({ bypassUntil }, { annotations: { 'zonegate.io/bypass-until': annotation } });

  test("names the ZoneGroup's field too, where there is a ZoneGroup", () => {
    expect(admitByBypass({} as any, zoneWith(future), 'a shrink', true).warnings).toEqual([
      expect.stringContaining('spec.bypassUntil'),
    ]);
  });

  test.each([
    [past, future, true],
    [future, past, true],
    [future, 'soon', true],
    [future, undefined, true],
    [undefined, future, true],
    [past, past, false],
    [past, 'soon', false],
    [past, undefined, false],
  ])('lasts until the later of the field %s and the annotation %s', (field, annotation, isOn) => {
    expect(isBypassed(zoneWith(field, annotation), NOW_MS)).toBe(isOn);
  });

  test('reports a mistyped annotation beside an expired field', () => {
    expect(faultsOf(zoneWith(past, 'soon'))).toEqual([expect.stringContaining('until="soon"')]);
  });
});

test('refuses a shrink by more than maxStep', () => {
  const group = seen({ all: { settings: { maxStep: valid(1) } } });
  expect(decideDownscale(group, shrink('a', 1)).verdict).toMatchObject({ cause: 'max-step' });
  expect(decideDownscale(group, shrink('a', 2)).verdict.kind).not.toBe('refused');
});

describe('a canary', () => {
  function next(firstPod, { soakMs = 0, needsApproval = false }, release = {}) {
    const settings = { canary: valid({ pods: 1, soakMs, needsApproval }) };
    const group = seen({
      all: { everyPod: OUTDATED, settings, workload: { currentRevision: 'old' } },
      a: { pods: { 0: firstPod } },
    });
    Object.assign(group.ledger.memory!.release!, release);
    const [zone] = group.snapshot.zones;
    const answer: any = limitToCanary(group, zone, candidatesOf(group, zone));
    return answer.cause ?? answer.candidates.map(({ pod }) => pod.name).join();
  }
  const updated = { revision: 'current' };
  const soaking = { soakMs: 10 * MINUTE_MS };
  const soaked = { wellSinceMs: NOW_MS - 10 * MINUTE_MS };

  test.each([
    ['goes first and alone', OUTDATED, {}, {}, 'a-0'],
    ['must be available', { ...updated, ...UNREADY }, {}, {}, 'budget'],
    [
      'stops the release when it crashes',
      { ...updated, ...CRASHING },
      {},
      { isApproved: true },
      'canary',
    ],
    ['soaks', updated, soaking, {}, 'soak'],
    ['soaks although approved', updated, soaking, { isApproved: true }, 'soak'],
    [
      'soaks again after a moment unready',
      { ...updated, readySinceMs: NOW_MS - 1 },
      soaking,
      soaked,
      'soak',
    ],
    ['lets the rest go after its soak', updated, soaking, soaked, 'a-1,a-2'],
    ['asks for an approval', updated, { needsApproval: true }, {}, 'approval'],
    [
      'lets the rest go once approved',
      updated,
      { needsApproval: true },
      { isApproved: true },
      'a-1,a-2',
    ],
  ])('%s', (_, firstPod, canary, release, expected) => {
    expect(next(firstPod, canary, release)).toBe(expected);
  });
});

describe('a lowered update', () => {
  function pinned(settings, leaderCount = 3) {
    const { snapshot } = situation({ a: { replicas: leaderCount }, b: { settings } });
    const wanted = { ...snapshot.zones[1].workload, range: { first: 0, count: 2 } };
    return pinOf(snapshot, wanted, NOW_MS);
  }
  const following = (name: string) => ({
    source: valid({ kind: 'leader' as const, name, growOnlyWhenReady: false }),
  });

  test('is pinned only where a source remembers the wish', () => {
    expect(pinned(counted(2))).toMatchObject({ count: 2, isAheadOfLeader: false });
    expect(pinned(following('a'), 2)).toMatchObject({ count: 2, isAheadOfLeader: false });
    expect(pinned(following('a'))).toMatchObject({ count: 3, isAheadOfLeader: true });
    expect(pinned(following('nobody'))).toBeUndefined();
    expect(pinned({})).toBeUndefined();
  });

  test('holds a rollout until the leader has shrunk, and for 30 s at most', () => {
    const blocked = (agoMs: number, leader = {}) => {
      const b = { settings: { pinnedAtMs: valid(NOW_MS - agoMs) } };
      return blockedByPin(situation({ a: { settings: leader }, b }));
    };
    expect(blocked(1000)).toMatchObject({ cause: 'busy' });
    expect(blocked(1000, { lastDownscaleMs: valid(NOW_MS) })).toBeUndefined();
    expect(blocked(30_000)).toBeUndefined();
  });
});

describe('a cancelled shrink', () => {
  function change(settings, times = {}) {
    const group = { ...seen({ all: { settings } }), ...times };
    return changedCancellation(group, group.snapshot.zones[0]);
  }
  const cancelled = valid({ atMs: NOW_MS - HOUR_MS, count: 2 });

  test('is recorded only where a shrink is asked for', () => {
    expect(change(counted(2), { cancelledAtMs: NOW_MS })).toEqual({ atMs: NOW_MS, count: 2 });
    expect(change(counted(3), { cancelledAtMs: NOW_MS })).toBeUndefined();
  });

  test('stays cancelled until another count or a resume', () => {
    expect(change({ ...counted(2), cancelled })).toBeUndefined();
    expect(change({ ...counted(1), cancelled })).toBeNull();
    expect(change({ ...counted(2), cancelled }, { resumedAtMs: NOW_MS })).toBeNull();
  });

  test.each([
    [11_000, 'cancelled'],
    [15_000, undefined],
  ])("answers a client's retry after %d ms with %s", (agoMs, cause) => {
    const group = situation({ a: { settings: { cancelled: valid({ atMs: NOW_MS - agoMs }) } } });
    expect(blockedByCancel(group, group.snapshot.zones[0])?.cause).toBe(cause);
  });
});

test("keeps a preset's delay where a key changes its length", () => {
  const annotations = { 'grafana.com/rollout-delayed-downscale': '1h' };
  const { settings } = zoneUnder({ preset: 'mimir-ingester-ingest-storage' }, { annotations });
  expect(settings.delay).toMatchObject({ value: { lengthMs: HOUR_MS } });
});

test('gives the turn to a zone whose pod is down, since no other could shrink', () => {
  const group = seen({ all: { settings: counted(2) }, c: { pods: { 2: UNREADY } } });
  const step = { to: { first: 0, count: 2 }, byFollower: true };
  const causes = group.snapshot.zones.map((zone) => startBlocker(group, zone, step)?.cause);
  expect(causes).toEqual(['zone-disrupted', 'zone-disrupted', undefined]);
});

describe('a release that needs an approval', () => {
  const settings = { canary: valid({ soakMs: 0, needsApproval: true }) };
  const changed = { everyPod: OUTDATED, workload: { currentRevision: 'old' } };

  test("does not lend it to another zone's later change", () => {
    const { ledger } = seen({ all: { settings }, c: changed });
    Object.assign(ledger.memory!.release!, { isApproved: true, isPastCanary: true });
    const a = { workload: { updateRevision: 'next' } };
    const later = reconcile(situation({ all: { settings }, a, c: changed, ledger }), []);
    expect(later.ledger.memory!.release).toEqual({ number: 2, revision: 'next-1' });
  });

  test('names the pod of another zone that keeps its first zone from going on', () => {
    const a = { pods: { 0: { revision: 'current' } } };
    const group = seen({ all: { settings, ...changed }, a, b: { pods: { 1: UNREADY } } });
    group.ledger.memory!.release!.firstZone = 'a';
    const reason = expect.stringMatching(/b-1 is .*--force/);
    expect(planRotation(group)).toMatchObject({ by: { cause: 'zone-disrupted', reason } });
  });
});

test.each([
  ['UncleanExit', ['why']],
  ['UndoFailed', ['why']],
  ['NotRotated', []],
])('with the problem %s, is unsettled for %j', (reason, reasons) => {
  const problems = [{ zone: 'a', reason, message: 'why' }];
  const status: any = { zones: [{}], waits: [], permits: [], running: [], problems };
  expect(unsettledReasons(status)).toEqual(reasons);
});

test.each([
  [{ replicas: 3, updatedReplicas: 0 }, 'a is in a rolling update'],
  [{ replicas: 4, updatedReplicas: 3 }, 'a is in a rolling update'],
  [{ replicas: 3, updatedReplicas: 3 }, undefined],
])('with the status %j, a Deployment waits for: %s', (status, reason) => {
  const object = JSON.parse(JSON.stringify({ ...deployment('a', { replicas: 3 }), status }));
  const { isRollingOut } = parseWorkload('Deployment', object)!;
  const group = situation({ a: { workload: { isRollingOut } } });
  expect(pendingIn(group, group.snapshot.zones[0])).toBe(reason);
});
