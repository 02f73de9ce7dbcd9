import { readFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { parseConfig } from '../../kube/watchdog/config.ts';
import { planRestore, planTargets } from '../../rules/watchdog/plan.ts';
import { describeAction, dueAtMs, reschedule, tried } from '../../rules/watchdog/schedule.ts';
import { extend, isDecided, hasChanged, judgeLeases } from '../../rules/watchdog/verdict.ts';

function probeOf(name): any {
  const text = readFileSync(`test/watchdog/samples/${name}.yaml`, 'utf8');
  return parseConfig([{ path: name, text }]).specs[0];
}
const chain = probeOf('probes');
const levels = probeOf('leases');
const [KCM, MCM, CA] = chain.targets.map(({ ref }) => ref.name);

const ref = (name) => ({ group: 'apps', kind: 'Deployment', name });
const missing = (name) => ({ kind: 'missing', ref: ref(name) });
const running = (name, replicas, more = {}) => ({
  kind: 'found',
  ref: ref(name),
  uid: name,
  replicas,
  availableReplicas: replicas,
  ignored: false,
  ...more,
});
const held = (name, recordedReplicas, more = {}) =>
  running(name, 0, { heldBy: [chain.name, levels.name], recordedReplicas, ...more });

function plan(probe, course, listed, { lowered = [], earlier = [] }: any = {}) {
  const observed = { listed: listed.map((entry) => [entry].flat()), earlier };
  return planTargets({ probe, course, lowered }, observed);
}
const ready = ({ actions }) => actions.filter(({ waitsFor }) => !waitsFor).map(describeAction);

describe('going down', () => {
  test("lowers a chain all at once, and leaves someone else's zero alone", () => {
    expect(ready(plan(chain, 'down', [running(KCM, 3), running(MCM, 1), running(CA, 0)]))).toEqual([
      `scale Deployment/${KCM} from 3 to 0`,
      `scale Deployment/${MCM} from 1 to 0`,
    ]);
  });

  test('a level waits for the earlier ones, but not for ever', () => {
    const stopping = held(MCM, 1, { availableReplicas: 1 });
    const { actions } = plan(levels, 'down', [running(KCM, 3), stopping, []]);
    expect(actions).toMatchObject([{ waitsFor: `Deployment/${MCM}` }]);
    expect(dueAtMs(reschedule({}, actions, 1000), actions[0])).toBe(46_000);
  });

  test('a raise is undone and does not replace the count from before', () => {
    const raised = held(KCM, 3, { replicas: 9 });
    expect(plan(chain, 'down', [raised, missing(MCM), missing(CA)]).actions).toMatchObject([
      { kind: 'undo', replicas: 3 },
    ]);
  });

  test('ignored, guarded and missing targets are reported and not scaled', () => {
    const listed = [
      running(KCM, 1, { ignored: true }),
      running(MCM, 1, { guard: 'x' }),
      missing(CA),
    ];
    expect(plan(chain, 'down', listed)).toMatchObject({
      actions: [],
      remarks: [{ kind: 'skipped' }, { kind: 'refused' }, { kind: 'skipped' }],
    });
  });

  test("another probe's zero is joined, with its count", () => {
    const listed = [held(KCM, 3, { heldBy: ['other'] }), missing(MCM), missing(CA)];
    expect(plan(chain, 'down', listed).actions).toMatchObject([{ kind: 'lower', replicas: 3 }]);
    expect(plan(chain, 'up', listed).actions).toEqual([]);
  });

  test('an object that a selector matches too keeps the level of the entry that names it', () => {
    const listed = [running(KCM, 1), held(MCM, 1), [running(KCM, 1), running('extension', 2)]];
    expect(ready(plan(levels, 'down', listed))).toEqual(['scale Deployment/extension from 2 to 0']);
  });
});

describe('coming up', () => {
  test('each target waits until its dependency is wholly available', () => {
    const rest = [held(MCM, 5), held(CA, 1)];
    expect(ready(plan(chain, 'up', [held(KCM, 3), ...rest]))).toEqual([
      `scale Deployment/${KCM} up to 3`,
    ]);
    expect(ready(plan(chain, 'up', [running(KCM, 3, { availableReplicas: 2 }), ...rest]))).toEqual(
      [],
    );
    expect(ready(plan(chain, 'up', [running(KCM, 3), ...rest]))).toEqual([
      `scale Deployment/${MCM} up to 2`,
    ]);
  });

  test('a missing link blocks nothing and keeps the order of the rest', () => {
    expect(ready(plan(chain, 'up', [running(KCM, 1), missing(MCM), held(CA, 1)]))).toHaveLength(1);
    expect(plan(chain, 'up', [held(KCM, 1), missing(MCM), held(CA, 1)]).actions[1]).toMatchObject({
      waitsFor: `Deployment/${KCM}`,
    });
  });

  test('what cannot be read, or is required and missing, holds the later levels', () => {
    const unreadable = { kind: 'unreadable', ref: ref(KCM), reason: 'forbidden' };
    expect(ready(plan(levels, 'up', [unreadable, held(MCM, 1), []]))).toEqual([]);
    expect(ready(plan(levels, 'up', [missing(KCM), held(MCM, 1), []]))).toEqual([]);
    expect(ready(plan(levels, 'up', [running(KCM, 0), held(MCM, 1), []]))).toHaveLength(1);
  });

  test("the workflow's memory stands in for lost annotations, for the same object only", () => {
    const listed = [running(KCM, 0), missing(MCM), missing(CA)];
    const remembering = (uid) => ({ lowered: [{ ref: ref(KCM), uid, replicas: 4 }] });
    expect(plan(chain, 'up', listed, remembering(KCM)).actions).toMatchObject([{ replicas: 4 }]);
    expect(plan(chain, 'up', listed, remembering('an-earlier-uid')).actions).toEqual([]);
  });

  test("dependency-watchdog's marker is taken over; a stale count without it is not", () => {
    const listed = [
      held(KCM, 3, { heldBy: [] }),
      running(MCM, 0, { recordedReplicas: 2 }),
      missing(CA),
    ];
    expect(plan(chain, 'up', listed).actions).toMatchObject([{ kind: 'raise', replicas: 3 }]);
  });

  test('a target that is no longer listed comes back even during an outage', () => {
    const listed = [held(KCM, 1), missing(MCM), missing(CA)];
    expect(ready(plan(chain, 'down', listed, { earlier: [held('old', 2)] }))).toEqual([
      'scale Deployment/old up to 2',
    ]);
  });

  test('a retreat waits for nothing', () => {
    const observed: any = { listed: [[held(KCM, 3)], [held(MCM, 1)], []], earlier: [] };
    expect(planRestore({ probe: chain, course: 'down', lowered: [] }, observed)).toMatchObject([
      { kind: 'raise', delayMs: 0 },
      { kind: 'raise', delayMs: 0, waitsFor: undefined },
    ]);
  });
});

describe('the schedule', () => {
  const raise: any = { kind: 'raise', ref: ref(KCM), uid: 'u', replicas: 1, delayMs: 60_000 };

  test('a delay counts from when the dependency is available, and anew if it fails again', () => {
    const blocked = { ...raise, waitsFor: 'x' };
    let schedule = reschedule({}, [blocked], 0);
    expect(dueAtMs(schedule, blocked)).toBeUndefined();
    schedule = reschedule(reschedule(schedule, [raise], 5000), [raise], 9000);
    expect(dueAtMs(schedule, raise)).toBe(65_000);
    schedule = reschedule(reschedule(schedule, [blocked], 10_000), [raise], 20_000);
    expect(dueAtMs(schedule, raise)).toBe(80_000);
  });

  test('a fight slows down to one write a minute', () => {
    const undo = { ...raise, kind: 'undo', delayMs: 0 };
    const times = [];
    let schedule = {};
    for (let nowMs = 0; times.length < 9; times.push(nowMs / 1000)) {
      schedule = reschedule(reschedule(schedule, [], nowMs), [undo], nowMs);
      nowMs = dueAtMs(schedule, undo);
      schedule = tried(schedule, [undo], nowMs);
    }
    expect(times).toEqual([0, 1, 3, 7, 15, 31, 63, 123, 183]);
  });
});

describe('the verdict', () => {
  const good: any = { kind: 'healthy', reason: 'a' };
  const bad: any = { kind: 'unhealthy', reason: 'b' };

  test('needs an unbroken run', () => {
    const decided = (samples) => isDecided(samples.reduce(extend, undefined), chain);
    expect(decided([bad, bad, good, bad, bad])).toBe(false);
    expect(decided([good, bad, bad, bad])).toBe(true);
  });

  test('counts as unchanged when only its wording changes', () => {
    expect(hasChanged(bad, { ...bad, reason: 'c' })).toBe(false);
    expect(hasChanged(bad, good)).toBe(true);
  });

  test.each([
    [[], 'healthy'],
    [[30], 'unknown'],
    [[30, 30, 29, 0, 0], 'healthy'],
    [[30, 30, 30, 0, 0], 'unhealthy'],
  ])('on leases aged %j s is %s', (ages, kind) => {
    const leases = ages.map((age) => ({ node: 'n', renewedAtMs: -age * 1000 }));
    expect(judgeLeases(leases, { expiryMs: 30_000, failureFraction: 0.6 }, 0).kind).toBe(kind);
  });
});
