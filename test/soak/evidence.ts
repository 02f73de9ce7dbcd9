import type { PodCall } from '../../sandbox/kubelet/answering.ts';
import type { Removal } from '../../sandbox/kubelet/kubelet.ts';

// What the observer collects. None of it comes from inside Zonegate.
//
// A revision is a resourceVersion. The sandbox has one etcd, so revisions put the changes of all
// kinds into one order. Every time is read from the soak's own clock.

export interface ZoneVersion {
  kind: 'zone';
  revision: number;
  name: string;
  replicas: number;
  /** Whether the controller has acted on this spec. */
  observed: boolean;
  deleting?: boolean;
  template?: string;
  /** The end of its break-glass. */
  bypassUntilMs?: number;
  /** The text of `zonegate.io/unclean-exits`. It can only take an excuse away from Zonegate. */
  uncleanExits?: string;
}

export interface PodVersion {
  kind: 'pod';
  revision: number;
  name: string;
  uid: string;
  pending: boolean;
  /** Its application's container does not run. */
  dead: boolean;
  ready: boolean;
  terminating: boolean;
  gone: boolean;
  restarts: number;
  template?: string;
  marked: boolean;
  undoPending: boolean;
  /** The application's, where the status has one that the kubelet is sure of. */
  exitCode?: number;
}

/** One question of the API server to Zonegate. It was decided between the two revisions. */
export interface Admission {
  /** The zone to shrink, or the pod to evict. */
  name: string;
  shrink?: { revision: number; from: number; to: number };
  evictedUid?: string;
  askedAtRevision: number;
  answeredAtRevision: number;
  askedAtMs: number;
  answeredAtMs: number;
  allowed: boolean;
  code?: number;
  message?: string;
}

/** A shrink as it left the last webhook. It cannot have been stored any earlier. */
export interface Passage {
  name: string;
  revision: number;
  atMs: number;
}

/** A write that too few zones took. */
export interface FailedWrite {
  group: string;
  atMs: number;
  /** The ring's members that did not take it. */
  missed: { pod: string; uid: string; stopping: boolean; wanted: boolean }[];
}

/** An acknowledged write, when an audit first found it so. */
export interface Loss {
  group: string;
  id: number;
  how: 'lost' | 'unreadable';
  atMs: number;
  /** For each volume that took it, the last pod to have had that volume. */
  holders: { pod: string; uid: string }[];
}

export interface Span {
  fromMs: number;
  toMs: number;
}

export interface Evidence {
  changes: (ZoneVersion | PodVersion)[];
  admissions: Admission[];
  passages: Passage[];
  /** The pods' own logs, with how often the container had restarted by then. */
  calls: (Pick<PodCall, 'pod' | 'uid' | 'method' | 'atMs' | 'status' | 'answeredAtMs'> & {
    restarts: number;
  })[];
  /** The calls that retire a pod ahead of a delay, or take that back. */
  retirements: Pick<PodCall, 'pod' | 'method' | 'atMs' | 'status'>[];
  /** `exitedAtMs` is left out for a pod that was deleted by force. */
  removals: (Pick<Removal, 'uid' | 'prepared' | 'atMs'> & {
    restarts: number;
    exitedAtMs?: number;
  })[];
  /** The UIDs of the pods that a fault deleted. */
  killed: string[];
  /** When faults may have kept every worker from watching. */
  blindSpans: Span[];
  /** From when a user sent `acknowledge` until it must have been acted on. */
  acknowledgements: (Span & { group: string })[];
  failedWrites: FailedWrite[];
  losses: Loss[];
}

export function noEvidence(): Evidence {
  return {
    changes: [],
    admissions: [],
    passages: [],
    calls: [],
    retirements: [],
    removals: [],
    killed: [],
    blindSpans: [],
    acknowledgements: [],
    failedWrites: [],
    losses: [],
  };
}
