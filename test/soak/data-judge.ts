import type { Admission, Evidence, FailedWrite, PodVersion, Span } from './evidence.ts';
import type { Judgement, Violation } from './judge.ts';
import { isWanted, type State, type Timeline, zoneOf } from './timeline.ts';

/** The last version of a pod that a shrink removed by Zonegate's leave, with no restart since. */
export interface Departure extends PodVersion {
  state: State;
  removal: Evidence['removals'][number];
}

/** What Zonegate allowed in one group. */
export interface Grants {
  timeline: Timeline;
  departures: Departure[];
  /** The UIDs of pods that may have been serving when they were evicted or rotated. */
  replaced: Set<string>;
  /** Every yes to a shrink that takes a pod with data. */
  shrinks: Admission[];
}

// A worker needs a moment to put an exit on record.
const RECORDING_MS = 5000;

const timeOf = (atMs: number): string => new Date(atMs).toISOString().slice(11, 23);

const overlaps = (spans: Span[], fromMs: number, toMs: number): boolean =>
  spans.some((span) => span.fromMs <= toMs && fromMs <= span.toMs);

/** Judges what became of a group's writes, and whether an unclean exit held the other zones. */
export function judgeData(group: string, evidence: Evidence, grants: Grants): Judgement {
  const acknowledgements = evidence.acknowledgements.filter((one) => one.group === group);
  const isAcknowledged = ({ exitCode, removal }: Departure, byMs: number): boolean =>
    exitCode !== 0 && overlaps(acknowledgements, removal.atMs, byMs);
  const seen = grants.departures.filter((one) => couldBeSeen(one, evidence, grants.timeline));
  const unclean = seen.filter(({ exitCode }) => exitCode !== 0);

  const violations: Violation[] = [];
  for (const exit of unclean) {
    const early = grants.shrinks.find(
      (yes) => isBlockedBy(exit, yes, grants.timeline) && !isAcknowledged(exit, yes.answeredAtMs),
    );
    if (!early) continue;
    const what = `a shrink of ${early.name} was admitted at revision ${early.answeredAtRevision}`;
    violations.push({
      promise: 'good order',
      what: `${what}, though ${exit.name} had exited with ${exit.exitCode}`,
    });
  }

  // Nobody can foresee the first copy of a write being left behind. The second is Zonegate's doing.
  const losses = evidence.losses.flatMap(({ holders, how, atMs, ...loss }) => {
    // A write is recorded again when another holder leaves, so a later shrink is judged then.
    const earlier = seen.filter(({ removal }) => removal.atMs <= atMs);
    const blamed = earlier.filter(
      (one) => holders.some(({ uid }) => uid === one.uid) && !isAcknowledged(one, atMs),
    );
    if (loss.group !== group || blamed.length < 2) return [];
    return [
      {
        atMs,
        what: `acknowledged writes were ${how} after the shrinks that took ${namesOf(blamed)}`,
      },
    ];
  });
  const failures = evidence.failedWrites.flatMap((write) => {
    const blamed = write.group === group ? grantedMisses(write, grants) : [];
    if (blamed.length < 2) return [];
    return [
      {
        atMs: write.atMs,
        what: `writes failed while ${namesOf(blamed)} were down by Zonegate's leave`,
      },
    ];
  });

  const excused = grants.departures.filter((one) => !seen.includes(one));
  return {
    violations: [...violations, ...summaries([...losses, ...failures])],
    landed: [
      ...unclean.map(() => 'unclean exit' as const),
      ...excused.map(() => 'excused exit' as const),
    ],
  };
}

/** The design lets an exit that no worker saw pass as done. */
function couldBeSeen(
  departure: Departure,
  { blindSpans }: Evidence,
  { states }: Timeline,
): boolean {
  const { name, uid, exitCode, removal } = departure;
  if (exitCode === undefined) return false;
  const isOnRecord = states.some(({ zones }) =>
    zones.get(zoneOf(name))?.uncleanExits?.includes(uid),
  );
  if (exitCode === 0 || isOnRecord) return true;
  return !overlaps(blindSpans, removal.atMs, (removal.exitedAtMs ?? removal.atMs) + RECORDING_MS);
}

function isBlockedBy({ name, uid, state }: Departure, yes: Admission, timeline: Timeline): boolean {
  if (yes.name === zoneOf(name) || yes.askedAtRevision < state.revision) return false;
  return !timeline.between(state.revision, yes.answeredAtRevision).some((later) => {
    const pod = later.pods.get(name);
    return pod?.ready && pod.uid !== uid && isWanted(later, name);
  });
}

/** A member that a fault took down, or that stays behind after an unclean exit, was not granted. */
function grantedMisses({ missed }: FailedWrite, { replaced, departures }: Grants) {
  return missed
    .filter(({ uid, stopping, wanted }) =>
      replaced.has(uid)
        ? stopping || wanted
        : stopping && departures.some((one) => one.uid === uid),
    )
    .map(({ pod }) => ({ name: pod }));
}

function namesOf(pods: { name: string }[]): string {
  return pods
    .map(({ name }) => name)
    .sort()
    .join(' and ');
}

/** One violation for all the writes that met the same end. */
function summaries(writes: { atMs: number; what: string }[]): Violation[] {
  return [...new Set(writes.map(({ what }) => what))].map((what) => {
    const alike = writes.filter((write) => write.what === what);
    return { promise: 'lost data', what: `${alike.length} ${what}, from ${timeOf(alike[0].atMs)}` };
  });
}
