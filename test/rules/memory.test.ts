import { describe, expect, test } from '@jest/globals';
import { ringMismatches } from '../../rules/application.ts';
import { podExitOf } from '../../rules/exits.ts';
import type { Situation } from '../../rules/ledger.ts';
import { invalid, valid } from '../../rules/parsed.ts';
import { reconcile } from '../../rules/reconcile.ts';
import type { Health } from '../../rules/snapshot.ts';
import { HOUR_MS, MINUTE_MS } from '../../rules/time.ts';
import { changedVolumes } from '../../rules/volumes.ts';
import {
  budget,
  CRASHING,
  eviction,
  MISSING,
  NOW_MS,
  OUTDATED,
  PENDING,
  pod,
  rotation,
  settings,
  shrink,
  situation,
  type SituationSketch,
  TERMINATING,
  UNREADY,
  workload,
  zone,
} from './builders.ts';

const ledgerAfter = (sketch: SituationSketch) => reconcile(situation(sketch), []).ledger;

function outcome(seen: Situation, request: Parameters<typeof reconcile>[1][0] = shrink('b')) {
  const [verdict] = reconcile(seen, [request]).verdicts;
  return verdict.kind === 'refused' ? verdict.cause : verdict.kind;
}

describe('a cooldown', () => {
  const minTimeMs = valid(HOUR_MS);
  const all = { settings: { minTimeMs } };
  const lastDownscaleMs = NOW_MS - MINUTE_MS;
  const ledger = ledgerAfter({ all, a: { settings: { lastDownscaleMs: valid(lastDownscaleMs) } } });

  test('runs on while its workload is deleted, and is written on the one that replaces it', () => {
    expect(outcome(situation({ zones: [zone('b')], ledger }))).toBe('cooldown');
    const again = situation({ all, a: { workload: { uid: 'new' } }, ledger });
    expect(outcome(again)).toBe('cooldown');
    expect(reconcile(again, []).repairs).toEqual({ a: { lastDownscaleMs } });
  });

  test('ends when a person edits it, or its zone joins another group', () => {
    const a = { settings: { lastDownscaleMs: valid(NOW_MS - 2 * HOUR_MS) } };
    expect(outcome(situation({ all, a, ledger }))).toBe('downscaling');
    const moved = situation({ zones: [zone('b')], snapshot: { moved: ['a'] }, ledger });
    expect(outcome(moved)).toBe('downscaling');
  });

  test('starts again once the pods of a shrink that no downscale saw are gone', () => {
    const stopping = ledgerAfter({ all, a: { replicas: 2, pods: { 2: TERMINATING } }, ledger });
    const a = { replicas: 2, settings: { lastDownscaleMs: valid(NOW_MS) } };
    const nowMs = NOW_MS + 2 * HOUR_MS;
    const gone = reconcile(situation({ all, a, ledger: stopping, nowMs }), [shrink('b')]);
    expect(gone).toMatchObject({
      repairs: { a: { lastDownscaleMs: nowMs } },
      verdicts: [{ cause: 'cooldown' }],
    });
  });

  test('counts from the end of a leaving pod whose StatefulSet was deleted meanwhile', () => {
    const zones = [zone('b')];
    const snapshot = { orphaned: [zone('a', { replicas: 2, pods: { 2: TERMINATING } })] };
    const stopping = ledgerAfter({ zones, snapshot, ledger });
    const gone = { orphaned: [zone('a', { replicas: 2 })] };
    const nowMs = NOW_MS + 2 * HOUR_MS;
    expect(outcome(situation({ zones, snapshot: gone, ledger: stopping, nowMs }))).toBe('cooldown');
  });

  test('is all that is kept of a group that was deleted, and only while it runs', () => {
    const kept = (nowMs: number) => ledgerAfter({ zones: [], ledger, nowMs }).memory?.zones;
    expect(kept(NOW_MS)).toMatchObject([{ workload: { name: 'a' }, lastDownscaleMs }]);
    expect(kept(NOW_MS + HOUR_MS)).toEqual([]);
  });

  test("starts for a shrink since the last reconcile of version 1's", () => {
    const sizes = { 'uid-a': { ran: { first: 0, count: 3 } } };
    expect(outcome(situation({ all, a: { replicas: 2 }, ledger: { sizes } }))).toBe('cooldown');
  });
});

describe('an unclean exit', () => {
  const exit = {
    pod: 'a-2',
    uid: 'x',
    ordinal: 2,
    code: 137,
    claims: ['data-a-2'],
    replicas: 2,
    atMs: NOW_MS - 10,
  };
  const unclean = { uncleanExits: valid([exit]) };
  const a = { replicas: 2, settings: unclean };

  test("holds other zones' shrinks and nothing else, and names pod, code and volume", () => {
    const seen = situation({ a, c: { everyPod: OUTDATED }, budgets: [budget()] });
    const reason = expect.stringMatching(/a-2 exited with 137 \(volume data-a-2\).*acknowledge/);
    expect(reconcile(seen, [shrink('b')]).verdicts).toMatchObject([{ cause: 'unclean', reason }]);
    expect([outcome(seen, eviction('b-0')), outcome(seen, rotation('c'))]).toEqual([
      'granted',
      'granted',
    ]);
    expect(outcome(situation({ a }), shrink('a', 1, 2))).toBe('downscaling');
  });

  test('outlives its annotation and its workload', () => {
    const ledger = ledgerAfter({ a });
    expect(outcome(situation({ a: { replicas: 2 }, ledger }))).toBe('unclean');
    expect(outcome(situation({ zones: [zone('b')], ledger }))).toBe('unclean');
  });

  test('ends once the zone has grown back and is available', () => {
    expect(outcome(situation({ a: { settings: unclean, pods: { 2: UNREADY } } }))).toBe('unclean');
    expect(reconcile(situation({ a: { settings: unclean } }), [shrink('b')])).toMatchObject({
      repairs: { a: { uncleanExits: [] } },
      verdicts: [{ kind: 'downscaling' }],
    });
  });

  test('ends with an acknowledgement that came after it', () => {
    expect(outcome({ ...situation({ a }), acknowledgedAtMs: exit.atMs - 1 })).toBe('unclean');
    expect(outcome({ ...situation({ a }), acknowledgedAtMs: NOW_MS })).toBe('downscaling');
  });

  test('is assumed where its record cannot be read', () => {
    const seen = situation({ a: { settings: { uncleanExits: invalid('bad') } } });
    expect([outcome(seen), outcome({ ...seen, acknowledgedAtMs: 1 })]).toEqual([
      'bad-value',
      'downscaling',
    ]);
  });
});

describe('a volume', () => {
  const claimedAtMs = valid(new Map([[2, NOW_MS - 3 * HOUR_MS]]));
  const emptyAt = (emptyAtMs: number) => ({ volumes: valid([{ first: 2, count: 1, emptyAtMs }]) });

  test('holds no data while it is recorded as empty, and no pod has run on it', () => {
    const on = (b: object) =>
      outcome(situation({ b: { claimedAtMs, pods: { 2: PENDING }, ...b } }));
    expect(on({})).toBe('downscaling');
    expect(on({ settings: emptyAt(NOW_MS) })).toBe('free');
    expect(on({ settings: emptyAt(NOW_MS), pods: {} })).toBe('downscaling');
    // The claim is newer than the record, so it may be a restore.
    expect(on({ settings: emptyAt(NOW_MS - 4 * HOUR_MS) })).toBe('downscaling');
  });

  test('is known to be marked although its workload was deleted right after the grant', () => {
    const endpoint = { scheme: 'http', port: 80, path: '/' } as const;
    const b = (uid: string) => ({
      workload: { uid, claimTemplates: ['data'] },
      settings: { preparation: valid({ endpoint }) },
    });
    const { ledger } = reconcile(situation({ b: b('uid-b') }), [shrink('b')]);
    const again = situation({ b: b('new'), ledger: { ...ledger, downscales: [] } });
    expect(reconcile(again, []).repairs).toEqual({
      b: { volumes: [{ first: 2, count: 1, prepared: true }] },
    });
  });

  test('shares a record with its neighbours', () => {
    const ordinals = Array.from({ length: 1000 }, (_, index) => index + 1);
    const volumes = changedVolumes(workload('a'), [ordinals, { prepared: true }])!;
    expect(volumes).toEqual([{ first: 1, count: 1000, prepared: true }]);
    const marked = workload('a', { settings: settings({ volumes: valid(volumes) }) });
    expect(changedVolumes(marked, [[5], { prepared: true }])).toBeUndefined();
    expect(changedVolumes(marked, [[5], { prepared: undefined }])).toEqual([
      { first: 1, count: 4, prepared: true },
      { first: 6, count: 995, prepared: true },
    ]);
  });
});

test('counts the pods of a zone whose StatefulSet is gone', () => {
  const beside = (a: object) =>
    situation({ zones: [zone('b')], snapshot: { orphaned: [zone('a', a)] } });
  expect(outcome(beside({}))).toBe('downscaling');
  expect(outcome(beside({ pods: { 1: MISSING } }))).toBe('zone-disrupted');
});

describe('the application', () => {
  function withRing(states: Record<string, string | null>, sketch: SituationSketch = {}) {
    const seen = situation({ budgets: [budget()], ...sketch });
    const pods = seen.snapshot.zones.flatMap((one) => one.pods.map(({ name }) => [name, 'ACTIVE']));
    const members = Object.entries<string | null>({
      ...Object.fromEntries(pods),
      ...states,
    }).flatMap(([id, state]) => (state ? [{ id, state, zone: id[0] }] : []));
    const ring = valid(ringMismatches(seen.snapshot, members, NOW_MS));
    seen.snapshot.application = { askedAtMs: NOW_MS, ring, queries: {} };
    return seen;
  }

  test.each<[Record<string, string | null>, string]>([
    [{}, 'downscaling'],
    [{ 'a-0': 'LEAVING' }, 'zone-disrupted'],
    [{ 'a-0': null }, 'zone-disrupted'],
    [{ 'a-7': 'ACTIVE' }, 'zone-disrupted'],
    [{ 'b-7': 'UNHEALTHY' }, 'downscaling'],
    [{ 'other-0': 'ACTIVE' }, 'downscaling'],
    [{ 'other-0': 'UNHEALTHY' }, 'zone-disrupted'],
  ])('with %j in its ring answers a shrink of b with %s', (states, expected) => {
    expect(outcome(withRing(states))).toBe(expected);
  });

  test('expects a retiring pod out of the ring only while the target is known', () => {
    const endpoint = { scheme: 'http', port: 80, path: '/' } as const;
    const reference = { group: '', kind: 'ReplicaTemplate', name: 'a' };
    const mirror = {
      delay: valid({ lengthMs: HOUR_MS, endpoint }),
      source: valid({ kind: 'mirror', reference, writeBack: false } as const),
    };
    const outcomes = [valid(2), invalid('it does not exist')].map((mirrored) =>
      outcome(withRing({ 'a-2': 'READONLY' }, { a: { settings: mirror, mirrored } })),
    );
    expect(outcomes).toEqual(['downscaling', 'zone-disrupted']);
  });

  test('has a member acknowledged only until it has left the ring', () => {
    const stale = { 'a-7': 'LEAVING' };
    const { ledger } = reconcile({ ...withRing(stale), acknowledgedAtMs: NOW_MS }, []);
    expect(outcome(withRing(stale, { ledger }))).toBe('downscaling');
    const forgotten = reconcile(withRing({}, { ledger }), []).ledger;
    expect(outcome(withRing(stale, { ledger: forgotten }))).toBe('zone-disrupted');
  });

  function withQuery(health: Health, sketch: SituationSketch = {}) {
    const application = { askedAtMs: NOW_MS, queries: { a: health, b: health, c: health } };
    return situation({ budgets: [budget()], ...sketch, snapshot: { application } });
  }
  const FAILED = { kind: 'failed', reason: 'it is 0' } as const;

  test('holds all three kinds of disruption by its query, and is asked again', () => {
    const seen = withQuery(FAILED, { b: { workload: { updateRevision: 'next' } } });
    const outcomes = [shrink('b'), eviction('b-0'), rotation('b')].map((one) => outcome(seen, one));
    expect(outcomes).toEqual(Array(3).fill('health-failed'));
    expect(reconcile(seen, []).recheckAtMs).toBe(NOW_MS + 1000);
    expect(outcome(seen, { ...rotation('b'), isHurried: true })).toBe('granted');
  });

  test("is asked for a serving pod although a dead one's eviction is under way", () => {
    const seen = withQuery(FAILED, { a: { pods: { 0: CRASHING, 1: UNREADY } } });
    const { verdicts } = reconcile(seen, [eviction('a-0'), eviction('a-1')]);
    expect(verdicts).toMatchObject([{ kind: 'granted' }, { cause: 'health-failed' }]);
  });

  test('does not hold the return to what the group last ran whole', () => {
    const b = { everyPod: OUTDATED, settings: { pacing: valid({ healthQuery: 'up' }) } };
    const { rotation: nextStep } = reconcile(withQuery(FAILED, { b, ledger: ledgerAfter({}) }), []);
    expect(nextStep).toMatchObject({ kind: 'batch', pacing: { healthQuery: undefined } });
  });
});

test('tells a pod that restarted between its POST and its exit', () => {
  const leaving = (start: string) =>
    podExitOf(
      workload('a'),
      pod(workload('a'), 2, { ...CRASHING, ...TERMINATING, firstPost: { start, counters: {} } }),
      NOW_MS,
    );
  expect(leaving('3@then')).toMatchObject({ code: 1, hasRestarted: false });
  expect(leaving('2@then')).toMatchObject({ code: 1, hasRestarted: true });
});
