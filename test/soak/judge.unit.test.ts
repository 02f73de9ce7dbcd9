import { expect, test } from '@jest/globals';
import { type Admission, noEvidence, type PodVersion, type ZoneVersion } from './evidence.ts';
import type { Terms } from './groups.ts';
import { judge } from './judge.ts';

const [A, B] = ['g-zone-a', 'g-zone-b'];
const COOLDOWN_MS = 1000;

/** Made-up evidence about two zones of two pods. Each change takes a revision, and each call 1 ms. */
class Story {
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

const unready = (story: Story) => story.pod(`${B}-0`, { ready: false });
const marked = (story: Story) => story.pod(`${A}-0`, { marked: true });
const killed = (story: Story) => story.shrink(A, { exitCode: 137 }).wait(COOLDOWN_MS);
const replaceBoth = (story: Story, state: Partial<PodVersion>) => {
  const pods = [`${A}-0`, `${B}-0`];
  for (const pod of pods) story.pod(pod, { marked: true, ready: false, ...state });
  for (const pod of pods) story.remove(pod, false);
  return story.failWrite();
};
const ALL_ALONG = { fromMs: 0, toMs: Infinity };

const stories: [string, string[], (story: Story) => unknown, Partial<Terms>?][] = [
  ['two shrinks a cooldown apart', [], (story) => story.shrink(A).wait(COOLDOWN_MS).shrink(B)],
  ['two shrinks less far apart', ['cooldown'], (story) => story.shrink(A).wait(990).shrink(B)],
  [
    'two shrinks that were admitted side by side',
    ['one zone'],
    (story) => story.prepareAndAdmit(A).prepareAndAdmit(B).store(A, 1).store(B, 1),
  ],
  ['a yes while another zone is down', ['one zone'], (story) => unready(story).shrink(A)],
  [
    'a pod that fails during the question',
    [],
    (story) => story.prepareAndAdmit(A, () => unready(story)),
  ],
  ['a yes with no POST', ['prepared'], (story) => story.admit(A)],
  [
    'a yes after a restart',
    ['prepared'],
    (story) => story.call('POST', `${A}-1`).pod(`${A}-1`, { restarts: 1 }).admit(A),
  ],
  [
    'a write that lands after the undo',
    ['prepared'],
    (story) =>
      story.prepareAndAdmit(A).call('DELETE', `${A}-1`).store(A, 1).remove(`${A}-1`, false),
  ],
  ['a shrink that nobody admitted', ['prepared'], (story) => story.store(A, 1)],
  ['a rotation', [], (story) => marked(story).remove(`${A}-0`, false)],
  [
    'a rotation of a prepared pod',
    ['undone'],
    (story) => marked(story).call('POST', `${A}-0`).remove(`${A}-0`, true),
  ],
  [
    'a rotation of a pod whose volume was marked',
    [],
    (story) => marked(story).remove(`${A}-0`, true),
  ],
  [
    'a cooldown spent on stopping',
    ['cooldown'],
    (story) => story.shrink(A, { stopMs: COOLDOWN_MS }).shrink(B),
  ],
  [
    'a shrink after a pod was killed',
    ['good order', 'lost data'],
    (story) => killed(story).shrink(B).lose(),
  ],
  [
    'a shrink after its zone has grown back',
    [],
    (story) => killed(story).store(A, 2).pod(`${A}-1`, { uid: 'new' }).shrink(B),
  ],
  [
    'a loss after an exit that no worker saw',
    [],
    (story) => killed(story).shrink(B).lose().evidence.blindSpans.push(ALL_ALONG),
  ],
  [
    'a shrink after an exit that Zonegate had recorded',
    ['good order'],
    (story) =>
      killed(story)
        .store(A, 1, { uncleanExits: `${A}-1` })
        .shrink(B)
        .evidence.blindSpans.push(ALL_ALONG),
  ],
  [
    'a shrink after an acknowledgement',
    [],
    (story) =>
      killed(story)
        .shrink(B)
        .evidence.acknowledgements.push({ group: 'g', ...ALL_ALONG }),
  ],
  [
    'two flushes that failed silently',
    ['lost data'],
    (story) => story.shrink(A).wait(COOLDOWN_MS).shrink(B).lose(),
  ],
  [
    'unready pods replaced in two zones',
    ['one zone', 'one zone', 'lost data'],
    (story) => replaceBoth(story, {}),
  ],
  ['dead pods replaced in two zones', [], (story) => replaceBoth(story, { dead: true })],
  [
    'a rotation while another partition is down',
    [],
    (story) => marked(story).pod(`${B}-1`, { ready: false }).remove(`${A}-0`, false),
    { byPartition: true },
  ],
  [
    'a rotation while its own partition is down',
    ['one zone'],
    (story) => marked(unready(story)).remove(`${A}-0`, false),
    { byPartition: true },
  ],
  ['a shrink that skips its delay', ['delay'], (story) => story.shrink(A), { delayMs: 3000 }],
  [
    'a shrink by the break-glass',
    [],
    (story) =>
      unready(story)
        .store(A, 2, { bypassUntilMs: Infinity })
        .admit(A)
        .store(A, 1)
        .remove(`${A}-1`, false),
  ],
  [
    'a rotation while another zone is down',
    ['one zone'],
    (story) => marked(unready(story)).remove(`${A}-0`, false),
  ],
  [
    'a refusal that makes kubectl retry for minutes',
    ['reason'],
    (story) => story.admit(A, undefined, { allowed: false, code: 409, message: A }),
  ],
];

// A row that is shorter than the parameters would make Jest pass its callback in.
test.each(stories.map(([name, promises, tell, terms]) => [name, promises, tell, terms] as const))(
  'judges %s as breaking %j',
  (_, promises, tell, terms) => {
    const story = new Story();
    tell(story);
    const { violations } = judge({ name: 'g', cooldownMs: COOLDOWN_MS, ...terms }, story.evidence);
    expect(violations.map(({ promise }) => promise)).toEqual(promises);
  },
);
