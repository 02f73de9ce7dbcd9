import type { Context } from '../../context/context.ts';
import type { EventSubject, EventText } from '../../kube/events.ts';
import type { Located } from '../../kube/objects.ts';
import type { LiveTargets, LiveTarget } from './targets.ts';
import { type Probe, refKey, refLabel, type TargetRef } from '../../rules/watchdog/model.ts';
import type { Action, TargetProblem } from '../../rules/watchdog/plan.ts';

export interface Scene {
  namespace: string;
  probe: Probe;
  observed: LiveTargets;
}

export function targetIn({ listed, earlier }: LiveTargets, ref: TargetRef): LiveTarget | undefined {
  const found = [...listed.flat(), ...earlier].filter((state) => state.kind === 'found');
  return found.find((target) => refKey(target.ref) === refKey(ref));
}

export function subjectAt({ resource, metadata }: Located): EventSubject {
  const { namespace, name, uid } = metadata;
  return { apiVersion: resource.apiVersion, kind: resource.kind, namespace, name, uid };
}

/** Each remark is made once, when it first applies. */
export async function reportRemarks(
  { log, events }: Context,
  { namespace, probe, observed }: Scene,
  remarks: TargetProblem[],
  earlier: TargetProblem[],
): Promise<void> {
  const messageOf = ({ kind, ref, reason }: TargetProblem): string =>
    `Probe ${probe.name} ${kind === 'skipped' ? 'skips' : 'cannot scale'} ${refLabel(ref)}: ${reason}`;
  const made = new Set(earlier.map(messageOf));
  for (const remark of remarks.filter((it) => !made.has(messageOf(it)))) {
    const message = messageOf(remark);
    const target = targetIn(observed, remark.ref);
    if (remark.kind === 'skipped') log.info({ namespace }, message);
    else if (!target) log.warn({ namespace }, message);
    else await events.record(subjectAt(target.object), warning('WatchdogRefused', message));
  }
}

function warning(reason: string, message: string): EventText {
  return { type: 'Warning', reason, message };
}

export function eventOf(probe: Probe, action: Action, target: LiveTarget, why: string): EventText {
  const label = refLabel(action.ref);
  const { replicas } = action;
  const who = `Probe ${probe.name}`;
  if (action.kind === 'lower') {
    return warning('WatchdogLowered', `${who} holds ${label} at 0, down from ${replicas}: ${why}`);
  }
  if (action.kind === 'undo') {
    const fight = `Another writer raised ${label} to ${target.replicas}, and that was undone`;
    return warning('WatchdogRaiseUndone', `${fight}. ${who} holds it at 0; pause it to take over.`);
  }
  const others = target.heldBy?.some((name) => name !== probe.name) ?? false;
  if (action.kind === 'raise' && !others) {
    const message = `${who} restored ${label} to ${replicas}: ${why}`;
    return { type: 'Normal', reason: 'WatchdogRestored', message };
  }
  const message = `${who} let go of ${label} without scaling it. It had ${replicas} before.`;
  return { type: 'Normal', reason: 'WatchdogLetGo', message };
}
