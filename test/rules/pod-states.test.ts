import { describe, expect, test } from '@jest/globals';
import { parsePod } from '../../kube/pod.ts';
import type { Ledger } from '../../rules/ledger.ts';
import { valid } from '../../rules/parsed.ts';
import { isDead } from '../../rules/pod.ts';
import { reconcile } from '../../rules/reconcile.ts';
import { MINUTE_MS } from '../../rules/time.ts';
import {
  budget,
  byOrdinal,
  CRASHING,
  eviction,
  NOW_MS,
  OUTDATED,
  PENDING,
  settings,
  situation,
  type SituationSketch,
  UNREADY,
  workload,
  type ZoneSketch,
} from './builders.ts';

const RUNNING = { running: {} };
const waiting = (reason: string) => ({ waiting: { reason } });

describe('a pod that is not Ready', () => {
  const endpoint = { scheme: 'http', port: 8080, path: '/' } as const;
  const prepares = workload('a', { settings: settings({ preparation: valid({ endpoint }) }) });
  const podWith = (phase: string, proxy?: object, app?: object, annotations = {}) =>
    parsePod({
      metadata: { name: 'a-0', annotations },
      spec: { containers: [{ name: 'proxy' }, { name: 'app', ports: [{ containerPort: 8080 }] }] },
      status: {
        phase,
        podIP: '127.0.0.2',
        containerStatuses: proxy && [
          { name: 'app', state: app },
          { name: 'proxy', state: proxy },
        ],
      },
    });

  test.each<[string, boolean, ...Parameters<typeof podWith>]>([
    ['unscheduled', true, 'Pending'],
    [
      'behind an init container',
      true,
      'Pending',
      waiting('PodInitializing'),
      waiting('PodInitializing'),
    ],
    ['without its image', true, 'Pending', RUNNING, waiting('ImagePullBackOff')],
    ['in a crash back-off', true, 'Running', RUNNING, waiting('CrashLoopBackOff')],
    ['that has exited', true, 'Failed', { terminated: {} }, { terminated: { exitCode: 1 } }],
    ['that runs', false, 'Running', RUNNING, RUNNING],
    ['beside a crashing sidecar', false, 'Running', waiting('CrashLoopBackOff'), RUNNING],
    ['that is Pending for a sidecar', false, 'Pending', waiting('ImagePullBackOff'), RUNNING],
    ['in an unknown phase', false, 'Unknown', RUNNING, waiting('CrashLoopBackOff')],
  ])('%s: dead is %s', (_, expected, ...shape) => {
    expect(isDead(prepares, podWith(...shape))).toBe(expected);
  });

  test('goes by its default container, else its first, where no port tells', () => {
    const states = ['Running', waiting('CrashLoopBackOff'), RUNNING] as const;
    const annotations = { 'kubectl.kubernetes.io/default-container': 'app' };
    expect(isDead(workload('a'), podWith(...states))).toBe(true);
    expect(isDead(workload('a'), podWith(...states, annotations))).toBe(false);
  });

  test('has no address once it has exited', () => {
    expect(podWith('Running').ip).toBe('127.0.0.2');
    expect(podWith('Failed').ip).toBeUndefined();
  });
});

function next(sketch: SituationSketch) {
  const { rotation } = reconcile(situation(sketch), []);
  return rotation.kind === 'held' ? rotation.by.cause : rotation.kind === 'batch' && rotation.pods;
}

function evict(sketch: SituationSketch, pod: string) {
  const [verdict] = reconcile(situation({ budgets: [budget()], ...sketch }), [
    eviction(pod),
  ]).verdicts;
  return verdict.kind === 'refused' ? verdict.cause : verdict.kind;
}

describe('unready pods', () => {
  const grown = { everyPod: OUTDATED, pods: { 2: UNREADY } };
  const longDown = { ...UNREADY, unreadySinceMs: NOW_MS - 31 * MINUTE_MS };
  const patient = { replaceUnreadyAfterMs: valid(30 * MINUTE_MS) };

  test('in several zones hold each other, and the wait names the ways out', () => {
    const { rotation } = reconcile(situation({ all: grown }), []);
    const reason = expect.stringMatching(/rotate a-2 --force.*replace-unready-after/);
    expect(rotation).toMatchObject({ kind: 'held', by: { reason } });
    expect(evict({ all: grown }, 'b-2')).toBe('zone-disrupted');
  });

  test("need no room in their own zone's window", () => {
    const a = { everyPod: OUTDATED, pods: { 1: UNREADY, 2: UNREADY } };
    expect(next({ a })).toBe('a-1 and a-2');
    expect([evict({ a }, 'a-2'), evict({ a }, 'a-0')]).toEqual(['granted', 'budget']);
  });

  test('go when forced, unless the group is paused or the mark has another UID', () => {
    const forced = { ...UNREADY, marks: ['zonegate.io/rotate'], replaceFor: 'force' as const };
    const sketch = { all: grown, b: { pods: { 2: forced } } };
    expect(next(sketch)).toBe('b-2');
    expect(next({ ...sketch, ledger: { pause: { sinceMs: 0 } } })).toBe('pause');
    const marked = (uid: string) =>
      parsePod({
        metadata: { name: 'b-2', uid, annotations: { 'zonegate.io/rotate': 'force 1' } },
        spec: {},
      });
    expect([marked('1').replaceFor, marked('2').replaceFor]).toEqual(['force', undefined]);
  });

  test('go after replace-unready-after, a zone at a time', () => {
    const all = { everyPod: OUTDATED, pods: { 2: longDown } };
    const c = { settings: patient };
    expect(next({ all })).toBe('zone-disrupted');
    expect(next({ all, c })).toBe('a-2');
    expect([evict({ all, c }, 'b-2'), evict({ all, c }, 'b-0')]).toEqual([
      'granted',
      'zone-disrupted',
    ]);
    const replaced = { pods: { 2: { ...PENDING, revision: 'current' } } };
    expect(next({ all, c, a: replaced })).toBe('zone-disrupted');
  });
});

test('evicts a dead pod whatever the other zones, but not in a pause', () => {
  const all = { pods: { 0: CRASHING } };
  expect([evict({ all }, 'a-0'), evict({ all }, 'a-1')]).toEqual(['granted', 'zone-disrupted']);
  expect(evict({ all, ledger: { pause: { sinceMs: 0 } } }, 'a-0')).toBe('pause');
});

test('rotates a pod whose partition another zone has given up, but does not evict it', () => {
  const budgets = [budget({ partitionOf: byOrdinal })];
  const sketch = { budgets, a: { replicas: 2 }, b: { pods: { 2: OUTDATED } } };
  expect([next(sketch), evict(sketch, 'b-2')]).toEqual(['b-2', 'budget']);
});

describe('a release that crashes', () => {
  const at = (updateRevision: string, pods: ZoneSketch['pods'] = {}): ZoneSketch => ({
    workload: { updateRevision, currentRevision: 'v1' },
    everyPod: { revision: 'v1' },
    pods,
  });
  const crashesOn = (revision: string) => ({ 0: { ...CRASHING, revision } });
  const after = (...steps: SituationSketch[]) =>
    steps.reduce<Partial<Ledger>>(
      (ledger, step) => reconcile(situation({ ...step, ledger }), []).ledger,
      {},
    );
  const whole = { all: at('v1') };
  const bad = { all: at('v2'), a: at('v2', crashesOn('v2')) };

  test('reaches no dead pod of another zone, though the zones were updated one by one', () => {
    const ledger = after(whole, { ...whole, a: at('v2') }, { ...bad, c: at('v1') });
    expect(next({ ...bad, c: at('v2', crashesOn('v1')), ledger })).toBe('release');
  });

  test('is known to a group that first sees it under way', () => {
    expect(next({ ...bad, c: at('v2', crashesOn('v1')) })).toBe('release');
  });

  test('holds neither the next release nor the way back', () => {
    const ledger = after(whole, bad);
    expect(next({ ...bad, c: at('v3', crashesOn('v1')), ledger })).toBe('c-0');
    expect(next({ ...bad, c: at('v1', crashesOn('v2')), ledger })).toBe('c-0');
  });

  test('is not taken for the end of an old change to one zone', () => {
    const changed = { ...at('a2'), everyPod: { revision: 'a2' } };
    const a = { ...changed, workload: { updateRevision: 'v2' } };
    const b = at('v2', crashesOn('v2'));
    const ledger = after(whole, { ...whole, a: changed }, { ...whole, a: changed, b });
    expect(next({ all: at('v2'), a: { ...a, pods: crashesOn('a2') }, b, ledger })).toBe('release');
  });
});

test('restarts a pod as its undo at once only while its preparation keeps it unready', () => {
  const marked = (start: string, state: object) => ({
    b: { pods: { 0: UNREADY } },
    a: {
      pods: { 2: { replaceFor: 'undo' as const, firstPost: { start, counters: {} }, ...state } },
    },
  });
  expect(next(marked('0@', UNREADY))).toBe('a-2');
  expect(next(marked('0@', {}))).toBe('zone-disrupted');
  expect(next(marked('an earlier start', UNREADY))).toBe('zone-disrupted');
});
