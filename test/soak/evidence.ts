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
  template?: string;
}

export interface PodVersion {
  kind: 'pod';
  revision: number;
  name: string;
  uid: string;
  pending: boolean;
  ready: boolean;
  terminating: boolean;
  gone: boolean;
  restarts: number;
  template?: string;
  marked: boolean;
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

export interface Evidence {
  changes: (ZoneVersion | PodVersion)[];
  admissions: Admission[];
  passages: Passage[];
  /** The pods' own logs, with how often the container had restarted by then. */
  calls: (Pick<PodCall, 'pod' | 'uid' | 'method' | 'atMs' | 'status' | 'answeredAtMs'> & {
    restarts: number;
  })[];
  removals: (Pick<Removal, 'uid' | 'prepared'> & { restarts: number })[];
  /** The UIDs of the pods that a fault deleted. */
  killed: string[];
}

export function noEvidence(): Evidence {
  return { changes: [], admissions: [], passages: [], calls: [], removals: [], killed: [] };
}
