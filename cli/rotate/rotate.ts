import pLimit from 'p-limit';
import { hasStatus } from '../../kube/client.ts';
import { GroupReader } from '../../kube/group-reader.ts';
import { parsePod } from '../../kube/pod.ts';
import { pathOf, PODS } from '../../kube/resources.ts';
import { forceMark, KEYS } from '../../rules/keys.ts';
import { valueOr } from '../../rules/parsed.ts';
import type { Pod } from '../../rules/snapshot.ts';
import { counted, listOf, messageOf, quoted } from '../../rules/text.ts';
import { formatDuration } from '../../rules/time.ts';
import { inRange, type Workload } from '../../rules/workload.ts';
import { downPods } from '../../rules/zone.ts';
import { UserError } from '../../runtime/errors.ts';
import { sleep } from '../../runtime/wait.ts';
import { reachTemporal } from '../../temporal/reach.ts';
import { describePaused, readStatuses, REFRESH_MS } from '../group-status.ts';
import { describeScope, type Group, groupLabel, listGroups, listInScope } from '../groups.ts';
import { liveView, print, printStderr, warn } from '../output.ts';
import type { Session } from '../session.ts';
import { statusLines } from '../status/view.ts';

interface RotateOptions {
  node?: string[];
  selector?: string;
  force?: boolean;
  dryRun?: boolean;
  wait?: boolean;
  timeout?: number;
}

interface Target {
  pod: Pod;
  workload: Workload;
  group: Group;
}

const PARALLEL_MARKS = 16;

async function findPods(session: Session, typed: string[], options: RotateOptions): Promise<Pod[]> {
  const { node: nodes, selector: labelSelector } = options;
  const isSelecting = nodes !== undefined || Boolean(labelSelector?.trim());
  if (typed.length > 0 === isSelecting) {
    throw new UserError('Name the pods, or choose them with --node or --selector.');
  }
  const objects = await listInScope(session, PODS, { labelSelector });
  const pods = objects.map((object) => parsePod(object));
  const onNodes = nodes
    ?.flatMap((list) => list.split(','))
    .map((name) => name.replace(/^(no|nodes?)\//i, ''));
  if (onNodes) return pods.filter(({ node }) => node !== undefined && onNodes.includes(node));
  if (isSelecting) return pods;

  return [...new Set(typed.map((name) => name.replace(/^(po|pods?)\//i, '')))].flatMap((name) => {
    const named = pods.filter((pod) => pod.name === name);
    if (named.length === 1) return named;
    if (named.length > 1) {
      throw new UserError(`Several namespaces have a pod ${name}. Choose with -n.`);
    }
    throw new UserError(`There is no pod ${quoted(name)} in ${describeScope(session)}.`);
  });
}

/** Returns the reason instead if marking the pod would do nothing. */
function targetOf(pod: Pod, groups: readonly Group[]): Target | string {
  const owns = ({ kind, uid }: Workload): boolean =>
    kind === 'StatefulSet' && uid === pod.owner?.uid;
  const group = groups.find(({ workloads }) => workloads.some(owns));
  const workload = group?.workloads.find(owns);
  if (!group || !workload) return `${pod.name} belongs to no StatefulSet of a group`;
  if (pod.terminating || !inRange(workload.range, pod.ordinal)) {
    return `${pod.name} is already leaving`;
  }
  if (workload.templateMarks.includes(KEYS.rotate)) {
    return `${pod.name} has ${KEYS.rotate} from its pod template, so the mark is ignored`;
  }
  return { pod, workload, group };
}

async function mark({ kube }: Session, pod: Pod, value: string): Promise<void> {
  const { namespace, name, uid } = pod;
  const path = pathOf(PODS, namespace, name);
  try {
    await kube.patch(path, { metadata: { uid, annotations: { [KEYS.rotate]: value } } });
  } catch (error) {
    if (!hasStatus(error, 404, 409, 422)) throw error;
    // A pod that was replaced meanwhile needs no mark, but a policy's denial is a 422 as well.
    const found = await kube.find(path);
    if (found !== undefined && parsePod(found).uid === uid) throw error;
  }
}

/** Tries every pod, so that the output tells which are marked even where some are refused. */
async function markAll(session: Session, targets: Target[], options: RotateOptions): Promise<void> {
  const { dryRun, force } = options;
  const failures = await pLimit(PARALLEL_MARKS).map(targets, async ({ pod }) => {
    try {
      // A plain mark must not overwrite an existing one, which may be forced.
      const value = force ? forceMark(pod.uid) : pod.replaceFor ? undefined : 'true';
      if (!dryRun && value !== undefined) await mark(session, pod, value);
      return undefined;
    } catch (error) {
      return `Cannot mark pod/${pod.name}: ${messageOf(error)}`;
    }
  });
  const marked = targets.filter((_, index) => failures[index] === undefined);
  const outcome = `marked for ${force ? 'forced ' : ''}rotation${dryRun ? ' (dry run)' : ''}`;
  print(...marked.map(({ pod }) => `pod/${pod.name} ${outcome}`));
  if (marked.length < targets.length) throw new UserError(failures.filter(Boolean).join('\n'));
}

/** Names the pods that are still there, or whose replacements are not available yet. */
async function unfinished(session: Session, targets: Target[], groups: Group[]): Promise<string[]> {
  const reader = new GroupReader(session);
  const snapshots = await Promise.all(groups.map((group) => reader.group(group)));
  const zones = snapshots.flatMap((snapshot) => snapshot.zones);
  return zones.flatMap((zone) => {
    const down = new Set(downPods(zone, Date.now()).map(({ name }) => name));
    const present = new Set(zone.pods.map(({ uid }) => uid));
    return targets
      .filter(({ workload }) => workload.uid === zone.workload.uid)
      .filter(({ pod }) => present.has(pod.uid) || down.has(pod.name))
      .map(({ pod }) => pod.name);
  });
}

async function untilReplaced(
  session: Session,
  targets: Target[],
  groups: Group[],
  timeoutMs = Infinity,
): Promise<void> {
  const show = await liveView(process.stderr);
  const deadlineMs = Date.now() + timeoutMs;
  for (;;) {
    const left = await unfinished(session, targets, groups);
    const view = statusLines((await readStatuses(session, groups)).statuses, { bars: true });
    show([...view, '', `Replaced ${targets.length - left.length} of ${targets.length}.`]);
    if (left.length === 0) return;
    if (Date.now() >= deadlineMs) {
      const late = `After ${formatDuration(timeoutMs)}, still waiting for ${listOf(left)}.`;
      throw new UserError(`${late} The rotation goes on; see zonegate status.`);
    }
    await sleep(REFRESH_MS);
  }
}

export async function run(
  session: Session,
  typed: string[],
  options: RotateOptions,
): Promise<void> {
  if (options.force && typed.length !== 1) {
    const reason = 'it goes whatever the state of the other zones';
    throw new UserError(`With --force, name one pod: ${reason}.`);
  }
  const [pods, known] = await Promise.all([findPods(session, typed, options), listGroups(session)]);
  const found = pods.map((pod) => targetOf(pod, known));
  const targets = found.filter((target) => typeof target !== 'string');
  const skipped = found.filter((target) => typeof target === 'string');
  if (typed.length > 0 && skipped.length > 0) {
    throw new UserError(`Nothing was marked: ${listOf(skipped)}.`);
  }
  if (skipped.length > 0) {
    printStderr(`Leaving out ${counted(skipped.length, 'pod')}: ${listOf(skipped)}.`);
  }
  if (targets.length === 0) {
    throw new UserError(`No pod that Zonegate can rotate matches in ${describeScope(session)}.`);
  }

  // Marks that nothing acts on now would surprise whoever starts a worker later.
  const groups = [...new Set(targets.map(({ group }) => group))];
  await reachTemporal(session);
  const { statuses, unwatched } = await readStatuses(session, groups);
  if (unwatched.length > 0) throw new UserError(unwatched.join('\n'));
  for (const { namespace, group: name, paused } of statuses) {
    const label = groupLabel(session, { namespace, name });
    if (paused) warn(`Group ${label} is ${describePaused(paused)}.`);
  }
  for (const { name, settings } of new Set(targets.map(({ workload }) => workload))) {
    if (!options.force && valueOr(settings.rolloutPaused, true)) {
      warn(`${name} waits while it has ${KEYS.rolloutPaused}.`);
    }
  }

  await markAll(session, targets, options);
  if (!options.wait) return;
  await untilReplaced(session, targets, groups, options.timeout);
  print(`Replaced ${counted(targets.length, 'pod')}.`);
}
