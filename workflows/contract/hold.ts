import { defineQuery, defineSignal } from '@temporalio/workflow';
import type { HoldOrder, HoldTarget, HoldTerms } from '../../rules/autoscale/hold.ts';

export const HOLD_WORKFLOW = 'hold';

/** Starts a hold, or replaces the one that is running. */
export const holdSignal = defineSignal<[HoldOrder]>('hold');
export const releaseSignal = defineSignal('release');
export const holdStatusQuery = defineQuery<HoldStatus>('status');

export interface HoldStatus extends HoldTarget {
  kind: 'hold';
  phase: 'pinning' | 'holding' | 'releasing' | 'ended';
  terms?: HoldTerms;
  /** What the hold changed last, as text for people. */
  changes: string[];
  /** Why the phase cannot be completed yet. */
  obstacle?: string;
}

export interface HoldOutcome {
  kind: 'expired' | 'released' | 'not-held';
  changes: string[];
}

export interface HoldRefusal {
  kind: 'waiting';
  reason: string;
}

export type HoldStep = { kind: 'done'; changes: string[] } | HoldRefusal;

export interface HoldActivities {
  readHold: (held: HoldTarget) => Promise<{ kind: 'read'; terms?: HoldTerms } | HoldRefusal>;
  pinHold: (input: HoldTarget & { order: HoldOrder }) => Promise<HoldStep>;
  releaseHold: (held: HoldTarget) => Promise<HoldStep>;
}
