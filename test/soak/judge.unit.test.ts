import { expect, test } from '@jest/globals';
import { type Admission, noEvidence, type PodVersion } from './evidence.ts';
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

  store(name: string, replicas: number) {
    const revision = ++this.revision;
    this.evidence.changes.push({ kind: 'zone', revision, name, replicas, observed: true });
    return this;
  }

  pod(name: string, state: Partial<PodVersion> = {}) {
    const well = { pending: false, ready: true, terminating: false, gone: false, marked: false };
    const identity = { kind: 'pod', revision: ++this.revision, name, uid: name } as const;
    this.evidence.changes.push({ ...identity, ...well, restarts: 0, ...state });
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

  remove(pod: string, prepared: boolean) {
    this.evidence.removals.push({ uid: pod, prepared, restarts: 0 });
    return this.pod(pod, { terminating: true }).pod(pod, { gone: true });
  }

  shrink(zone: string) {
    return this.prepareAndAdmit(zone).store(zone, 1).remove(`${zone}-1`, true);
  }

  wait(ms: number) {
    this.nowMs += ms;
    return this;
  }
}

const unready = (story: Story) => story.pod(`${B}-0`, { ready: false });
const marked = (story: Story) => story.pod(`${A}-0`, { marked: true });

test.each<[string, string[], (story: Story) => unknown]>([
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
  ['a rotation of a prepared pod', ['undone'], (story) => marked(story).remove(`${A}-0`, true)],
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
])('judges %s as breaking %j', (_, promises, tell) => {
  const story = new Story();
  tell(story);
  const { violations } = judge('g', COOLDOWN_MS, story.evidence);
  expect(violations.map(({ promise }) => promise)).toEqual(promises);
});
