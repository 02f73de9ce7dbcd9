import { blockedByHealthQuery, blockedByUnknownRing, podlessMemberRemedy } from './application.ts';
import { lackOfZones, ruleOf } from './budget.ts';
import { markOrDrainReason } from './candidates.ts';
import { describeCompetingWriter, competingWriterOf } from './downscale.ts';
import { describeUnclean } from './exits.ts';
import { KEYS } from './keys.ts';
import type { Situation } from './ledger.ts';
import { valueOr } from './parsed.ts';
import { describeFailedPreparation, describePendingUndo, describeUnreadable } from './pod.ts';
import type { Pod, Zone } from './snapshot.ts';
import { shrinkTargetOf, targetOf } from './target.ts';
import { listOf } from './text.ts';
import { describeWorkload, faultsOf } from './workload.ts';
import { isStateful } from './zone.ts';

function settingProblems({ snapshot, nowMs }: Situation, zone: Zone): string[] {
  const target = targetOf(snapshot, zone, nowMs);
  const messages = [...faultsOf(zone.workload), ...(target && !target.ok ? [target.error] : [])];
  return [...new Set(messages)];
}

function budgetProblems({ snapshot: { budgets } }: Situation, zone: Zone): string[] {
  if (!budgets.ok) return [budgets.error];
  const over = budgets.value.filter(({ zones }) => zones.includes(zone.name));
  const errors = over.flatMap((budget) => {
    const rule = ruleOf(budget);
    return rule.ok ? (lackOfZones(budget) ?? []) : rule.error;
  });
  const names = listOf(over.map(({ name }) => name));
  return over.length > 1 ? [...errors, `budgets ${names} overlap on ${zone.name}`] : errors;
}

function competingWriterProblems(situation: Situation, zone: Zone): string[] {
  const target = shrinkTargetOf(situation.snapshot, zone, situation.nowMs);
  const writer = target && competingWriterOf(situation, zone, target.count);
  if (writer === undefined) return [];
  return [`${describeWorkload(zone.workload)}: ${describeCompetingWriter(writer)}`];
}

function rotationProblems({ snapshot, ledger }: Situation, zone: Zone): string[] {
  const { selfUpdatingFrom, rolloutGroup, templateMarks } = zone.workload;
  const workload = describeWorkload(zone.workload);
  const messages = zone.pods
    .filter((pod) => ledger.rotation.exempt.includes(pod.uid))
    .map((pod) => {
      const reason = markOrDrainReason(snapshot, zone, pod) ?? 'marked';
      return `the replacement ${pod.name} is again ${reason}, and is not rotated a second time`;
    });
  if (isStateful(zone) && rolloutGroup !== undefined && selfUpdatingFrom !== undefined) {
    const remedy = 'set updateStrategy.type to OnDelete to have it rolled zone by zone';
    messages.push(`${workload} is in a ${KEYS.group} but uses RollingUpdate; ${remedy}`);
  }
  if (templateMarks.length > 0) {
    const marks = listOf(templateMarks);
    messages.push(`${workload} has ${marks} in its pod template, where it is ignored`);
  }
  const isMarked = (pod: Pod): boolean => pod.marks.length > 0 && pod.replaceFor !== 'undo';
  if (!isStateful(zone) && zone.pods.some(isMarked)) {
    messages.push(`${workload} has marked pods, but only a StatefulSet's pods are rotated`);
  }
  return messages;
}

function exitProblems({ snapshot }: Situation, { name, workload }: Zone): string[] {
  const exits = valueOr(workload.settings.uncleanExits, []);
  return exits.length > 0 ? [describeUnclean(snapshot.group, name, exits)] : [];
}

function applicationProblems(situation: Situation, zone: Zone): string[] {
  const refusals = [blockedByUnknownRing(situation), blockedByHealthQuery(situation, zone)];
  const podless = listOf(zone.ring?.podless.map(({ name }) => name) ?? []);
  const next = podlessMemberRemedy(situation.snapshot.group);
  return [
    ...refusals.flatMap((refusal) => refusal?.reason ?? []),
    ...(podless === '' ? [] : [`the ring still has ${podless}; ${next}`]),
  ];
}

/** One line for a zone, however many of its pods have the problem. */
function podProblems({ pods }: Zone, describe: (pod: Pod) => string | undefined): string[] {
  const [first, ...others] = pods.flatMap((pod) => (pod.terminating ? [] : (describe(pod) ?? [])));
  if (first === undefined) return [];
  return [others.length > 0 ? `${first} (and ${others.length} more)` : first];
}

function failedPreparations(_: Situation, zone: Zone): string[] {
  return podProblems(zone, (pod) => describeFailedPreparation(zone.workload, pod));
}

/** Each check, with the reason of the Event that reports it. */
const CHECKS = [
  ['InvalidSetting', settingProblems],
  ['InvalidBudget', budgetProblems],
  ['CompetingWriter', competingWriterProblems],
  ['NotRotated', rotationProblems],
  ['UncleanExit', exitProblems],
  ['PreparationFailed', failedPreparations],
  ['UndoFailed', (_: Situation, zone: Zone) => podProblems(zone, describePendingUndo)],
  ['InvalidSetting', (_: Situation, zone: Zone) => podProblems(zone, describeUnreadable)],
  ['ApplicationUnhealthy', applicationProblems],
] as const;

/** Something about a zone that a person should fix. */
export interface Problem {
  reason: (typeof CHECKS)[number][0] | 'CopyFailed';
  message: string;
}

export function problemsOf(situation: Situation, zone: Zone): Problem[] {
  return CHECKS.flatMap(([reason, check]) =>
    check(situation, zone).map((message) => ({ reason, message })),
  );
}
