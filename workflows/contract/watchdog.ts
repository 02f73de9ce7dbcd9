import { defineQuery, defineSignal } from '@temporalio/workflow';
import type { Pause } from '../../rules/ledger.ts';
import type { WatchdogSpec, Probe, Restarter } from '../../rules/watchdog/model.ts';
import type { Action, Lowered, Plan, PlanInput } from '../../rules/watchdog/plan.ts';
import type { Verdict } from '../../rules/watchdog/verdict.ts';

export const WATCHDOG_WORKFLOWS = { probe: 'watchdog', restarter: 'restarter' } as const;

export interface WatchdogScope {
  namespace: string;
  /** Lets a worker refuse the workflows of another cluster. */
  cluster?: string;
}

/** One probe or restarter in one namespace. The digest is also in the memo, for a list to show. */
export interface WatchdogInput<Spec extends WatchdogSpec = WatchdogSpec> extends WatchdogScope {
  duty: Spec;
  digest: string;
}

/** Replaces the configuration. */
export const configureSignal = defineSignal<[WatchdogInput]>('configure');
/** Restores whatever the workflow lowered, and ends it. */
export const stopSignal = defineSignal('retire');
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

export interface ScaleRequest extends WatchdogScope, PlanInput {
  actions: Action[];
  /** The verdict that calls for them. Unless it has only just come in, it is checked again. */
  verdict: Verdict;
  verdictSinceMs: number;
}

export interface ScaleResult {
  lowered: Lowered[];
  done: string[];
  /** By action key. */
  failures: Record<string, string>;
}

export type PlanRequest = WatchdogScope & PlanInput & { known: Plan };
export type RestartRequest = WatchdogScope & { restarter: Restarter; most: number };

/** These only read, and return only on a change, so that a steady state adds nothing to history. */
export interface WatchdogWaits {
  awaitVerdict: (input: WatchdogScope & { probe: Probe; known: Verdict }) => Promise<Verdict>;
  awaitPlan: (request: PlanRequest) => Promise<Plan>;
  /** Also returns `ready` again when another endpoint has become ready. */
  awaitService: (
    input: WatchdogScope & { service: string; known?: Readiness },
  ) => Promise<Readiness>;
  awaitCrashLoop: (input: WatchdogScope & { restarter: Restarter }) => Promise<void>;
}

export interface WatchdogActivities {
  moveTargets: (request: ScaleRequest) => Promise<ScaleResult>;
  /** Raises at once, whatever the verdict. Fails unless everything is restored. */
  restoreTargets: (
    input: WatchdogScope & { probe: Probe; lowered: Lowered[] },
  ) => Promise<string[]>;
  /** Returns the names of the pods that it deleted. */
  restartPods: (request: RestartRequest) => Promise<string[]>;
  readDutyPause: (input: WatchdogScope & { duty: string }) => Promise<Pause | undefined>;
  saveDutyPause: (input: WatchdogScope & { duty: string; pause?: Pause }) => Promise<void>;
}
