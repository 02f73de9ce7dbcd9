import { type Answer, type ExitCode, Faults, type PodMatcher, type Release } from './faults.ts';

/** The faults that a kubelet can be told to cause, in pods that exist and pods to come. */
export class FaultControls {
  protected readonly faults: Faults;

  protected constructor(onChange: () => void) {
    this.faults = new Faults(onChange);
  }

  /** Leaves pods unscheduled. One that has a node already is not affected. */
  keepPending(matcher: PodMatcher): Release {
    return this.faults.hold('pending', matcher);
  }

  /** Pods run but are not ready. One that never was answers 503. */
  keepUnready(matcher: PodMatcher): Release {
    return this.faults.hold('unready', matcher);
  }

  /** Pods start, join the ring and take writes, but are not ready. */
  keepServingUnready(matcher: PodMatcher): Release {
    return this.faults.hold('serving-unready', matcher);
  }

  /** Pods are unready and answer as usual, but a flush leaves out what their volumes hold. */
  keepReplaying(matcher: PodMatcher): Release {
    return this.faults.hold('replaying', matcher);
  }

  /** Pods that have not started yet are in ImagePullBackOff. */
  keepPulling(matcher: PodMatcher): Release {
    return this.faults.hold('pulling', matcher);
  }

  /** The named container is in CrashLoopBackOff, or else every regular one. */
  keepCrashing(matcher: PodMatcher, { container }: { container?: string } = {}): Release {
    return this.faults.hold('crashing', matcher, { container });
  }

  /** How the application of a deleted pod exits. */
  exitWith(matcher: PodMatcher, code: ExitCode): Release {
    return this.faults.hold('exit', matcher, { code });
  }

  /** Every flush of these pods fails. */
  breakStorage(matcher: PodMatcher = () => true): Release {
    return this.faults.hold('broken-storage', matcher);
  }

  /** Deleted pods do not go away. */
  keepTerminating(matcher: PodMatcher): Release {
    return this.faults.hold('terminating', matcher);
  }

  answer(matcher: PodMatcher, how: Answer): Release {
    return this.faults.answer(matcher, how);
  }
}
