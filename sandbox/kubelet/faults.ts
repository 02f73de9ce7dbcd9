import type { PodObject } from './objects.ts';

/** A pod's name, a pattern for names, an image of one of its containers, or any test. */
export type PodMatcher = string | RegExp | { image: string } | ((pod: PodObject) => boolean);

/** Ends a fault. */
export type Release = () => void;

/** A fault that lasts until it is released. */
type FaultKind =
  | 'pending'
  | 'pulling'
  | 'unready'
  | 'serving-unready'
  | 'replaying'
  | 'crashing'
  | 'terminating'
  | 'exit'
  | 'broken-storage';

/** `unknown` is what a kubelet reports of a container that it has lost track of. */
export type ExitCode = number | 'unknown';

interface FaultDetails {
  container?: string;
  code?: ExitCode;
}

/** How a pod answers instead of as usual. */
export interface Answer {
  /** Every method, if left out. */
  method?: string;
  /** Every path, if left out. */
  path?: string;
  /** For so many calls, over all the pods that match. Without end, if left out. */
  times?: number;
  delayMs?: number;
  /** No answer until the fault is released. */
  hang?: boolean;
  /** Breaks the connection instead of answering. */
  drop?: boolean;
  status?: number;
  /** A Location header. The status is 302 unless given. */
  redirect?: string;
  body?: string;
  /** A body of this size. `Infinity` never ends. */
  bodyBytes?: number;
  /** Whether the call takes effect, on arrival. It does unless the status is 300 or more. */
  lands?: boolean;
}

export interface ActiveAnswer extends Answer {
  released: Promise<void>;
}

export function matches(matcher: PodMatcher, pod: PodObject): boolean {
  if (typeof matcher === 'string') return pod.name === matcher;
  if (typeof matcher === 'function') return matcher(pod);
  if ('image' in matcher) return pod.containers.some(({ image }) => image === matcher.image);
  return pod.name.search(matcher) >= 0;
}

/** The delays and faults that are in force, for pods that exist and pods to come. */
export class Faults {
  /** From a container's start until it is ready. */
  startDelayMs = 0;
  /** From a pod's deletion until it is gone. */
  terminationDelayMs = 0;
  private readonly active = new Set<FaultDetails & { kind: FaultKind; matcher: PodMatcher }>();
  private readonly answers = new Set<{ answer: ActiveAnswer; matcher: PodMatcher }>();

  constructor(private readonly onChange: () => void) {}

  /** Leaves pods unscheduled. One that has a node already is not affected. */
  keepPending(matcher: PodMatcher): Release {
    return this.inject('pending', matcher);
  }

  /** Pods run but are not ready. One that never was answers 503. */
  keepUnready(matcher: PodMatcher): Release {
    return this.inject('unready', matcher);
  }

  /** Pods start, join the ring and take writes, but are not ready. */
  keepServingUnready(matcher: PodMatcher): Release {
    return this.inject('serving-unready', matcher);
  }

  /** Pods are unready and answer as usual, but a flush leaves out what their volumes hold. */
  keepReplaying(matcher: PodMatcher): Release {
    return this.inject('replaying', matcher);
  }

  /** Pods that have not started yet are in ImagePullBackOff. */
  keepPulling(matcher: PodMatcher): Release {
    return this.inject('pulling', matcher);
  }

  /** The named container is in CrashLoopBackOff, or else every regular one. */
  keepCrashing(matcher: PodMatcher, { container }: { container?: string } = {}): Release {
    return this.inject('crashing', matcher, { container });
  }

  /** How the application of a deleted pod exits. */
  exitWith(matcher: PodMatcher, code: ExitCode): Release {
    return this.inject('exit', matcher, { code });
  }

  /** Every flush of these pods fails. */
  breakStorage(matcher: PodMatcher = () => true): Release {
    return this.inject('broken-storage', matcher);
  }

  /** Deleted pods do not go away. */
  keepTerminating(matcher: PodMatcher): Release {
    return this.inject('terminating', matcher);
  }

  has(kind: FaultKind, pod: PodObject): boolean {
    return this.activeOn(kind, pod).length > 0;
  }

  /** Oldest first. */
  activeOn(kind: FaultKind, pod: PodObject): FaultDetails[] {
    return [...this.active].filter((entry) => entry.kind === kind && matches(entry.matcher, pod));
  }

  answer(matcher: PodMatcher, answer: Answer): Release {
    let release: Release | undefined;
    const released = new Promise<void>((resolve) => (release = resolve));
    const entry = { matcher, answer: { ...answer, released } };
    this.answers.add(entry);
    return () => {
      this.answers.delete(entry);
      release?.();
    };
  }

  /** The newest answer that applies to a call. It counts against that answer's `times`. */
  takeAnswer(pod: PodObject, method: string, path: string): ActiveAnswer | undefined {
    const found = [...this.answers].findLast(
      ({ matcher, answer }) =>
        answer.times !== 0 &&
        (answer.method ?? method) === method &&
        (answer.path ?? path) === path &&
        matches(matcher, pod),
    )?.answer;
    if (found?.times !== undefined) found.times--;
    return found;
  }

  private inject(kind: FaultKind, matcher: PodMatcher, details: FaultDetails = {}): Release {
    const entry = { ...details, kind, matcher };
    this.active.add(entry);
    this.onChange();
    return () => {
      this.active.delete(entry);
      this.onChange();
    };
  }
}
