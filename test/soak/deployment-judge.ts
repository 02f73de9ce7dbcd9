import { type Departure, judgeData } from './data-judge.ts';
import type { Admission, Evidence, PodVersion } from './evidence.ts';
import type { Terms } from './groups.ts';
import { type Judgement, judgeRefusal, type Violation } from './judge.ts';
import { groupOf, type State, Timeline, zoneOf } from './timeline.ts';

/** Judges a group of Deployments. Its pods have no ordinals, and only shrinks remove them. */
export function judgeDeployments(
  { name: group, cooldownMs }: Terms,
  evidence: Evidence,
): Judgement {
  const timeline = new Timeline(group, evidence);
  const admissions = evidence.admissions.filter(({ name }) => groupOf(name) === group);
  const violations = admissions.filter(({ allowed }) => !allowed).flatMap(judgeRefusal);
  const report = (promise: Violation['promise'], what: string) =>
    violations.push({ promise, what });
  const yeses = admissions.filter(({ allowed, shrink }) => allowed && shrink);
  // The controller takes a pod that is not ready first, whichever one was prepared.
  const shrinks = yeses.filter((yes) =>
    isWhole(timeline.between(yes.askedAtRevision, Infinity)[0], yes),
  );

  const departures: Departure[] = [];
  for (const pod of deletions(timeline)) {
    const own = yeses.filter((yes) => yes.name === zoneOf(pod.name));
    const yes = own.findLast(({ askedAtRevision }) => askedAtRevision < pod.revision);
    if (!yes) report('prepared', `${pod.name} was removed by a shrink that was never admitted`);
    const life = timeline.lifeOf(pod);
    const removal = evidence.removals.find(({ uid }) => uid === pod.uid);
    if (!yes || !removal || !shrinks.includes(yes) || life[0].revision > yes.askedAtRevision) {
      continue;
    }
    if (removal.prepared) departures.push({ ...life.at(-1)!, removal });
    else report('prepared', `${pod.name} was unprepared when a shrink removed it`);
  }

  for (const yes of shrinks) {
    const what = `the shrink of ${yes.name} to ${yes.shrink?.to}`;
    for (const { name, removal } of departures) {
      if (zoneOf(name) === yes.name || removal.atMs > yes.askedAtMs) continue;
      const gapMs = yes.answeredAtMs - (removal.exitedAtMs ?? removal.atMs);
      if (gapMs < 0) report('one zone', `${what} was admitted while ${name} was leaving`);
      else if (gapMs < cooldownMs) {
        report('cooldown', `${what} was admitted ${gapMs} ms after ${name} left`);
      }
    }
  }

  const data = judgeData(group, evidence, { timeline, departures, replaced: new Set(), shrinks });
  const landed = [...departures.map(() => 'shrink' as const), ...data.landed];
  return { violations: [...violations, ...data.violations], landed };
}

/** Whether the zone had just the pods that it asked for, and all were ready. */
function isWhole({ pods }: State, { name, shrink }: Admission): boolean {
  const own = [...pods.values()].filter((pod) => zoneOf(pod.name) === name && !pod.terminating);
  return own.length === shrink?.from && own.every(({ ready }) => ready);
}

/** Each pod's first version with a deletion timestamp. */
function deletions({ states }: Timeline): PodVersion[] {
  const first = new Map<string, PodVersion>();
  for (const pod of states.flatMap(({ pods }) => [...pods.values()])) {
    if (pod.terminating && !first.has(pod.uid)) first.set(pod.uid, pod);
  }
  return [...first.values()];
}
