import { KEYS } from '../../rules/keys.ts';
import { valueOr } from '../../rules/parsed.ts';
import { counted, listOf, quoted } from '../../rules/text.ts';
import { UserError } from '../../runtime/errors.ts';
import { reachTemporal } from '../../temporal/reach.ts';
import { describePaused, readStatuses } from '../group-status.ts';
import { describeScope, groupLabel } from '../groups.ts';
import { print, printStderr, warn } from '../output.ts';
import type { Session } from '../session.ts';
import { markAll } from './marks.ts';
import {
  chooseNodes,
  type ChosenNodes,
  cordonAll,
  type NodeOptions,
  warnIfSchedulable,
} from './nodes.ts';
import { untilReplaced } from './progress.ts';
import { findTargets, groupsOf, type Target } from './targets.ts';

interface RotateOptions extends NodeOptions {
  selector?: string;
  force?: boolean;
  wait?: boolean;
  timeout?: number;
}

function checkUsage(typed: string[], options: RotateOptions): void {
  const { node, nodeSelector, selector, cordon, force } = options;
  if (force && typed.length !== 1) {
    const reason = 'it goes whatever the state of the other zones';
    throw new UserError(`With --force, name one pod: ${reason}.`);
  }
  // An unset shell variable gives an empty selector.
  if (nodeSelector?.trim() === '') {
    throw new UserError('--node-selector is empty, and would match every node.');
  }
  const isByNode = node !== undefined || nodeSelector !== undefined;
  const isByName = typed.length > 0;
  const isByFilter = isByNode || Boolean(selector?.trim());
  if (isByName === isByFilter) {
    throw new UserError(
      'Name the pods, or choose them with --node, --node-selector or --selector.',
    );
  }
  if (cordon && !isByNode) throw new UserError('--cordon needs --node or --node-selector.');
}

async function chooseTargets(
  session: Session,
  names: string[],
  chosen: ChosenNodes | undefined,
  { node, nodeSelector, selector: labelSelector, cordon }: RotateOptions,
): Promise<Target[]> {
  if (nodeSelector !== undefined && chosen?.names.length === 0) {
    throw new UserError(`No node${node ? ' of --node' : ''} matches ${quoted(nodeSelector)}.`);
  }
  const choice = { names, nodes: chosen?.names, labelSelector };
  const { targets, skipped } = await findTargets(session, choice);
  if (names.length > 0 && skipped.length > 0) {
    throw new UserError(`Nothing was marked: ${listOf(skipped)}.`);
  }
  if (skipped.length > 0) {
    printStderr(`Leaving out ${counted(skipped.length, 'pod')}: ${listOf(skipped)}.`);
  }
  if (targets.length > 0) return targets;
  const none = `No pod that Zonegate can rotate matches in ${describeScope(session)}.`;
  throw new UserError(cordon ? `${none} Nothing was cordoned.` : none);
}

/** Fails if no worker would act on the marks, which would surprise whoever starts one later. */
async function checkGroups(session: Session, targets: Target[], force = false): Promise<void> {
  await reachTemporal(session);
  const { statuses, unwatched } = await readStatuses(session, groupsOf(targets));
  if (unwatched.length > 0) throw new UserError(unwatched.join('\n'));
  for (const { namespace, group: name, paused } of statuses) {
    const label = groupLabel(session, { namespace, name });
    if (paused) warn(`Group ${label} is ${describePaused(paused)}.`);
  }
  for (const { name, settings } of new Set(targets.map(({ workload }) => workload))) {
    if (!force && valueOr(settings.rolloutPaused, true)) {
      warn(`${name} waits while it has ${KEYS.rolloutPaused}.`);
    }
  }
}

/** The pods that have come onto the nodes since `known` was listed. */
async function arrivals(
  session: Session,
  known: readonly Target[],
  chosen: ChosenNodes,
  labelSelector?: string,
): Promise<Target[]> {
  const { targets } = await findTargets(session, { nodes: chosen.names, labelSelector });
  const uids = new Set(known.map(({ pod }) => pod.uid));
  return targets.filter(({ pod }) => !uids.has(pod.uid));
}

/**
 * Cordons the nodes that have joined the pool, and returns the pods that are on it but have not moved
 * yet. The scheduler may bind a pod just after a cordon.
 */
async function leftBehind(
  session: Session,
  moved: readonly Target[],
  options: RotateOptions,
): Promise<Target[]> {
  const chosen = await chooseNodes(session, options);
  if (!chosen) return [];
  await cordonAll(session, chosen);
  const left = await arrivals(session, moved, chosen, options.selector);
  const back = left
    .filter(({ pod }) =>
      moved.some((each) => each.pod.namespace === pod.namespace && each.pod.name === pod.name),
    )
    .map(({ pod }) => `${pod.name} (${pod.node})`);
  if (back.length === 0) return left;
  const causes = 'Either a pod tolerates the cordon, or its node was new or uncordoned.';
  throw new UserError(`Back on the chosen nodes, and not moved twice: ${listOf(back)}. ${causes}`);
}

export async function run(
  session: Session,
  typed: string[],
  options: RotateOptions,
): Promise<void> {
  checkUsage(typed, options);
  const chosen = await chooseNodes(session, options);
  const targets = await chooseTargets(session, typed, chosen, options);
  await checkGroups(session, targets, options.force);
  if (chosen && options.cordon) {
    // Cordon every node first, or a replacement could land on one and have to move again.
    await cordonAll(session, chosen, options.dryRun);
    targets.push(...(await arrivals(session, targets, chosen, options.selector)));
  } else if (chosen) {
    warnIfSchedulable(chosen);
  }
  await markAll(session, targets, options);
  if (!options.wait) return;

  const sinceMs = Date.now();
  for (;;) {
    await untilReplaced(session, targets, sinceMs, options.timeout);
    const late = options.cordon ? await leftBehind(session, targets, options) : [];
    if (late.length === 0) break;
    await markAll(session, late, options);
    targets.push(...late);
  }
  print(`Replaced ${counted(targets.length, 'pod')}.`);
}
