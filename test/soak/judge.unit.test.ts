import { expect, test } from '@jest/globals';
import { type Admission, noEvidence, type PodVersion, type ZoneVersion } from './evidence.ts';
import type { Terms } from './groups.ts';
import { judge } from './judge.ts';

const [A, B] = ['g-zone-a', 'g-zone-b'];
const COOLDOWN_MS = 1000;

/** Made-up evidence about two zones of two pods. Each change takes a revision, and each call 1 ms. */
class Scenario {
  readonly evidence = noEvidence();
  nowMs = 0;
  private revision = 0;

  constructor() {
    for (const zone of [A, B]) this.store(zone, 2).pod(`${zone}-0`).pod(`${zone}-1`);
  }

  store(name: string, replicas: number, state: Partial<ZoneVersion> = {}) {
    const revision = ++this.revision;
    this.evidence.changes.push({
      kind: 'zone',
      revision,
      name,
      replicas,
      observed: true,
      ...state,
    });
    return this;
  }

  pod(name: string, state: Partial<PodVersion> = {}) {
    const well = { pending: false, ready: true, terminating: false, gone: false, marked: false };
    const identity = { kind: 'pod', revision: ++this.revision, name, uid: name } as const;
    this.evidence.changes.push({
      ...identity,
      ...well,
      dead: false,
      undoPending: false,
      restarts: 0,
      ...state,
    });
    return this;
  }

  call(method: string, pod: string) {
    const atMs = ++this.nowMs;
    const answer = { status: 204, answeredAtMs: atMs, restarts: 0 };
    this.evidence.calls.push({ method, pod, uid: pod, atMs, ...answer });
    return this;
  }

  /** Answers a shrink to one pod, with a yes unless told otherwise. */
  admit(name: string, meanwhile = () => {}, answer: Partial<Admission> = {}) {
    const { revision } = this.evidence.changes.findLast((change) => change.name === name)!;
    const asked = { askedAtRevision: this.revision, askedAtMs: ++this.nowMs };
    meanwhile();
    const answered = { answeredAtRevision: this.revision, answeredAtMs: ++this.nowMs };
    const shrink = { revision, from: 2, to: 1 };
    this.evidence.admissions.push({
      name,
      shrink,
      ...asked,
      ...answered,
      allowed: true,
      ...answer,
    });
    return this;
  }

  prepareAndAdmit(zone: string, meanwhile?: () => void) {
    return this.call('POST', `${zone}-1`).admit(zone, meanwhile);
  }

  remove(pod: string, prepared: boolean, { exitCode = 0, stopMs = 0 } = {}) {
    const times = { atMs: this.nowMs, exitedAtMs: (this.nowMs += stopMs) };
    this.evidence.removals.push({ uid: pod, prepared, restarts: 0, ...times });
    return this.pod(pod, { terminating: true, exitCode }).pod(pod, { gone: true });
  }

  shrink(zone: string, exit?: { exitCode?: number; stopMs?: number }) {
    return this.prepareAndAdmit(zone).store(zone, 1).remove(`${zone}-1`, true, exit);
  }

  /** An audit misses a write that both zones' last pods took. */
  lose() {
    const holders = [`${A}-1`, `${B}-1`].map((pod) => ({ pod, uid: pod }));
    this.evidence.losses.push({ group: 'g', id: 0, how: 'lost', atMs: this.nowMs, holders });
    return this;
  }

  /** A write misses both zones' first pods. */
  failWrite() {
    const missed = [`${A}-0`, `${B}-0`].map((pod) => ({
      pod,
      uid: pod,
      stopping: true,
      wanted: true,
    }));
    this.evidence.failedWrites.push({ group: 'g', atMs: this.nowMs, missed });
    return this;
  }

  wait(ms: number) {
    this.nowMs += ms;
    return this;
  }
}

const unready = (scenario: Scenario) => scenario.pod(`${B}-0`, { ready: false });
const marked = (scenario: Scenario) => scenario.pod(`${A}-0`, { marked: true });
const killed = (scenario: Scenario) => scenario.shrink(A, { exitCode: 137 }).wait(COOLDOWN_MS);
const replaceBoth = (scenario: Scenario, state: Partial<PodVersion>) => {
  const pods = [`${A}-0`, `${B}-0`];
  for (const pod of pods) scenario.pod(pod, { marked: true, ready: false, ...state });
  for (const pod of pods) scenario.remove(pod, false);
  return scenario.failWrite();
};
const ALL_ALONG = { fromMs: 0, toMs: Infinity };

const scenarios: [string, string[], (scenario: Scenario) => unknown, Partial<Terms>?][] = [
  [
    'two shrinks a cooldown apart',
    [],
    (scenario) => scenario.shrink(A).wait(COOLDOWN_MS).shrink(B),
  ],
  [
    'two shrinks less far apart',
    ['cooldown'],
    (scenario) => scenario.shrink(A).wait(990).shrink(B),
  ],
  [
    'two shrinks that were admitted side by side',
    ['one zone'],
    (scenario) => scenario.prepareAndAdmit(A).prepareAndAdmit(B).store(A, 1).store(B, 1),
  ],
  ['a yes while another zone is down', ['one zone'], (scenario) => unready(scenario).shrink(A)],
  [
    'a pod that fails during the question',
    [],
    (scenario) => scenario.prepareAndAdmit(A, () => unready(scenario)),
  ],
  ['a yes with no POST', ['prepared'], (scenario) => scenario.admit(A)],
  [
    'a yes after a restart',
    ['prepared'],
    (scenario) => scenario.call('POST', `${A}-1`).pod(`${A}-1`, { restarts: 1 }).admit(A),
  ],
  [
    'a write that lands after the undo',
    ['prepared'],
    (scenario) =>
      scenario.prepareAndAdmit(A).call('DELETE', `${A}-1`).store(A, 1).remove(`${A}-1`, false),
  ],
  ['a shrink that nobody admitted', ['prepared'], (scenario) => scenario.store(A, 1)],
  ['a rotation', [], (scenario) => marked(scenario).remove(`${A}-0`, false)],
  [
    'a rotation of a prepared pod',
    ['undone'],
    (scenario) => marked(scenario).call('POST', `${A}-0`).remove(`${A}-0`, true),
  ],
  [
    'a rotation of a pod whose volume was marked',
    [],
    (scenario) => marked(scenario).remove(`${A}-0`, true),
  ],
  [
    'a cooldown spent on stopping',
    ['cooldown'],
    (scenario) => scenario.shrink(A, { stopMs: COOLDOWN_MS }).shrink(B),
  ],
  [
    'a shrink after a pod was killed',
    ['good order', 'lost data'],
    (scenario) => killed(scenario).shrink(B).lose(),
  ],
  [
    'a shrink after its zone has grown back',
    [],
    (scenario) => killed(scenario).store(A, 2).pod(`${A}-1`, { uid: 'new' }).shrink(B),
  ],
  [
    'a loss after an exit that no worker saw',
    [],
    (scenario) => killed(scenario).shrink(B).lose().evidence.blindSpans.push(ALL_ALONG),
  ],
  [
    'a shrink after an exit that Zonegate had recorded',
    ['good order'],
    (scenario) =>
      killed(scenario)
        .store(A, 1, { uncleanExits: `${A}-1` })
        .shrink(B)
        .evidence.blindSpans.push(ALL_ALONG),
  ],
  [
    'a shrink after an acknowledgement',
    [],
    (scenario) =>
      killed(scenario)
        .shrink(B)
        .evidence.acknowledgements.push({ group: 'g', ...ALL_ALONG }),
  ],
  [
    'two flushes that failed silently',
    ['lost data'],
    (scenario) => scenario.shrink(A).wait(COOLDOWN_MS).shrink(B).lose(),
  ],
  [
    'a loss before the second shrink',
    [],
    (scenario) => scenario.shrink(A).lose().wait(COOLDOWN_MS).shrink(B),
  ],
  [
    'unready pods replaced in two zones',
    ['one zone', 'one zone', 'lost data'],
    (scenario) => replaceBoth(scenario, {}),
  ],
  ['dead pods replaced in two zones', [], (scenario) => replaceBoth(scenario, { dead: true })],
  [
    'a rotation while another partition is down',
    [],
    (scenario) => marked(scenario).pod(`${B}-1`, { ready: false }).remove(`${A}-0`, false),
    { byPartition: true },
  ],
  [
    'a rotation while its own partition is down',
    ['one zone'],
    (scenario) => marked(unready(scenario)).remove(`${A}-0`, false),
    { byPartition: true },
  ],
  ['a shrink that skips its delay', ['delay'], (scenario) => scenario.shrink(A), { delayMs: 3000 }],
  [
    'a shrink by the break-glass',
    [],
    (scenario) =>
      unready(scenario)
        .store(A, 2, { bypassUntilMs: Infinity })
        .admit(A)
        .store(A, 1)
        .remove(`${A}-1`, false),
  ],
  [
    'a rotation while another zone is down',
    ['one zone'],
    (scenario) => marked(unready(scenario)).remove(`${A}-0`, false),
  ],
  [
    'the deletion of a new pod while its StatefulSet is deleted',
    [],
    (scenario) =>
      scenario
        .store(A, 3, { deleting: true })
        .pod(`${A}-2`, { ready: false })
        .remove(`${A}-2`, false),
  ],
  [
    'the deletion of a ready pod while its StatefulSet is deleted',
    ['one zone'],
    (scenario) => scenario.store(A, 2, { deleting: true }).remove(`${A}-1`, false),
  ],
  [
    'a refusal that makes kubectl retry for minutes',
    ['reason'],
    (scenario) => scenario.admit(A, undefined, { allowed: false, code: 409, message: A }),
  ],
];

// A row that is shorter than the parameters would make Jest pass its callback in.
test.each(scenarios.map(([name, promises, play, terms]) => [name, promises, play, terms] as const))(
  'judges %s as breaking %j',
  (_, promises, play, terms) => {
    const scenario = new Scenario();
    play(scenario);
    const { violations } = judge(
      { name: 'g', cooldownMs: COOLDOWN_MS, ...terms },
      scenario.evidence,
    );
    expect(violations.map(({ promise }) => promise)).toEqual(promises);
  },
);
