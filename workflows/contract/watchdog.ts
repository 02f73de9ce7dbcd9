import { defineQuery, defineSignal } from '@temporalio/workflow';
import type { Pause } from '../../rules/ledger.ts';
import type { Duty, Probe, Restarter } from '../../rules/watchdog/model.ts';
import type { Action, Lowered, Plan, Situation } from '../../rules/watchdog/plan.ts';
import type { Verdict } from '../../rules/watchdog/verdict.ts';

export const DUTY_WORKFLOWS = { probe: 'watchdog', restarter: 'restarter' } as const;

export interface Site {
  namespace: string;
  /** Lets a worker refuse the workflows of another cluster. */
  cluster?: string;
}

/** One duty in one namespace. The digest also stands in the memo, where a list shows it. */
export interface Assignment<D extends Duty = Duty> extends Site {
  duty: D;
  digest: string;
}

/** The duty's configuration has changed. */
export const configureSignal = defineSignal<[Assignment]>('configure');
/** The duty is no longer wanted: restore whatever it lowered, and end. */
export const retireSignal = defineSignal('retire');
export const watchdogStatusQuery = defineQuery<WatchdogStatus>('status');
export const restarterStatusQuery = defineQuery<RestarterStatus>('status');

/** Waits last for weeks, so they have a queue of their own and take no other activity's slot. */
export function waitsQueueOf(taskQueue: string): string {
  return `${taskQueue}:watchdog`;
}

export interface WatchdogStatus {
  kind: 'watchdog';
  namespace: string;
  name: string;
  verdict: Verdict;
  verdictSinceMs: number;
  pause?: Pause;
  lowered: { target: string; replicas: number }[];
  waits: { action: string; reason: string; untilMs?: number }[];
  remarks: { target: string; kind: 'skipped' | 'refused'; reason: string }[];
}

export type Readiness = 'ready' | 'unready' | 'absent';

export interface RestarterStatus {
  kind: 'restarter';
  namespace: string;
  name: string;
  service?: Readiness;
  pause?: Pause;
  /** Set while crash-looping dependants are being restarted. */
  windowEndsAtMs?: number;
  restarted: number;
}

export interface MoveOrder extends Site, Situation {
  actions: Action[];
  /** The verdict that calls for them. Unless it has only just come in, it is checked again. */
  verdict: Verdict;
  verdictSinceMs: number;
}

export interface MoveReport {
  lowered: Lowered[];
  done: string[];
  /** By action key. */
  failures: Record<string, string>;
}

/** They only read, and return only with news, so that a steady state adds nothing to history. */
export interface WatchdogWaits {
  awaitVerdict: (input: Site & { probe: Probe; known: Verdict }) => Promise<Verdict>;
  awaitPlan: (input: Site & Situation & { known: Plan }) => Promise<Plan>;
  /** Also returns `ready` again when another endpoint has become ready. */
  awaitService: (input: Site & { service: string; known?: Readiness }) => Promise<Readiness>;
  awaitCrashLoop: (input: Site & { restarter: Restarter }) => Promise<void>;
}

export interface WatchdogActivities {
  moveTargets: (order: MoveOrder) => Promise<MoveReport>;
  /** Raises at once, whatever the verdict. Fails unless everything is restored. */
  restoreTargets: (input: Site & { probe: Probe; lowered: Lowered[] }) => Promise<string[]>;
  /** Returns the names of the pods that it deleted. */
  restartPods: (input: Site & { restarter: Restarter; most: number }) => Promise<string[]>;
  readDutyPause: (input: Site & { duty: string }) => Promise<Pause | undefined>;
  saveDutyPause: (input: Site & { duty: string; pause?: Pause }) => Promise<void>;
}
