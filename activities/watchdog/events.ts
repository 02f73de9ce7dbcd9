import { LRUCache } from 'lru-cache';
import type { Context } from '../../context/context.ts';
import type { EventSubject, EventText } from '../../kube/events.ts';
import type { Located } from '../../kube/objects.ts';
import { MINUTE_MS } from '../../rules/time.ts';
import { type Probe, refLabel } from '../../rules/watchdog/model.ts';
import type { Action, TargetProblem } from '../../rules/watchdog/plan.ts';
import type { PlanRequest } from '../../workflows/contract/watchdog.ts';
import { type LiveTarget, type LiveTargets, targetIn } from './targets.ts';

// An activity that is cancelled just as it reports leaves the workflow unaware, and runs again.
const justReported = new LRUCache<string, true>({ ttl: MINUTE_MS, max: 1000 });

export function subjectAt({ resource, metadata }: Located): EventSubject {
  const { namespace, name, uid } = metadata;
  return { apiVersion: resource.apiVersion, kind: resource.kind, namespace, name, uid };
}

/** Reports each problem once, when it first appears. */
export async function reportProblems(
  { log, events }: Context,
  { namespace, probe, known }: PlanRequest,
  targets: LiveTargets,
  problems: TargetProblem[],
): Promise<void> {
  const describe = ({ kind, ref, reason }: TargetProblem): string =>
    `Probe ${probe.name} ${kind === 'skipped' ? 'skips' : 'cannot scale'} ${refLabel(ref)}: ${reason}`;
  const reported = new Set(known.remarks.map(describe));
  for (const problem of problems.filter((it) => !reported.has(describe(it)))) {
    const message = describe(problem);
    if (justReported.has(`${namespace} ${message}`)) continue;
    justReported.set(`${namespace} ${message}`, true);
    const target = targetIn(targets, problem.ref);
    if (problem.kind === 'skipped') log.info({ namespace }, message);
    else if (!target) log.warn({ namespace }, message);
    else await events.warning(subjectAt(target.object), 'WatchdogRefused', message);
  }
}

export function eventOf(probe: Probe, action: Action, target: LiveTarget, why: string): EventText {
  const label = refLabel(action.ref);
  const { replicas } = action;
  const who = `Probe ${probe.name}`;
  if (action.kind === 'lower') {
    const message = `${who} holds ${label} at 0, down from ${replicas}: ${why}`;
    return { type: 'Warning', reason: 'WatchdogLowered', message };
  }
  if (action.kind === 'undo') {
    const undone = `Another writer raised ${label} to ${target.replicas}, and that was undone`;
    const message = `${undone}. ${who} holds it at 0; pause it to take over.`;
    return { type: 'Warning', reason: 'WatchdogRaiseUndone', message };
  }
  const isHeldByOthers = target.heldBy?.some((name) => name !== probe.name) ?? false;
  if (action.kind === 'raise' && !isHeldByOthers) {
    const message = `${who} restored ${label} to ${replicas}: ${why}`;
    return { type: 'Normal', reason: 'WatchdogRestored', message };
  }
  const message = `${who} let go of ${label} without scaling it. It had ${replicas} before.`;
  return { type: 'Normal', reason: 'WatchdogLetGo', message };
}
