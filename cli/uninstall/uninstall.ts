import { WorkflowNotFoundError } from '@temporalio/client';
import { hasStatus } from '../../kube/client.ts';
import { readPause, STATE_CONFIG_MAP } from '../../kube/group-backup.ts';
import { CONFIG_MAPS, pathOf } from '../../kube/resources.ts';
import { groupWorkflowId } from '../../rules/ids.ts';
import { counted, listOf } from '../../rules/text.ts';
import { formatDuration } from '../../rules/time.ts';
import { pauseEntry } from '../../rules/watchdog/model.ts';
import { UserError } from '../../runtime/errors.ts';
import { scopesOf } from '../../runtime/settings.ts';
import { unlessEnded } from '../../temporal/stranded.ts';
import { Temporal } from '../../temporal/connection.ts';
import { sleep } from '../../runtime/wait.ts';
import { pauseSignal } from '../../workflows/contract/messages.ts';
import { WORKFLOW_TYPES } from '../../workflows/contract/starts.ts';
import { WATCHDOG_WORKFLOWS } from '../../workflows/contract/watchdog.ts';
import { retireHolds } from './holds.ts';
import { describeOperator, findOperators, isEnforcing } from '../check/installation.ts';
import { liveView } from '../live.ts';
import { say, section } from '../output.ts';
import { RETIRING } from './reason.ts';
import { retireWatchdogs } from './watchdogs.ts';
import { type Group, listGroups } from '../groups.ts';
import { leftovers, preparedPods } from './leftovers.ts';
import { inTime, reachTemporal, type Session } from '../session.ts';
import { REFRESH_MS, survey } from '../status/status.ts';
import {
  hasLiveWorker,
  listWorkflows,
  onePerQueue,
  type Running,
  signalRunning,
} from '../workflows.ts';

export interface RetireOptions {
  timeout: number;
  force?: boolean;
}

const ID_PREFIXES = [...Object.values(WORKFLOW_TYPES), 'watchdog', 'hold'];
const DUTIES: readonly string[] = Object.values(WATCHDOG_WORKFLOWS);

/** A listing lags behind, so each workflow is asked for by its ID. */
async function runningWorkflows(session: Session, groups: readonly Group[]): Promise<Running[]> {
  const listed = await listWorkflows(session, ID_PREFIXES, 'ExecutionStatus = "Running"');
  const ids = new Set([
    ...groups.map(groupWorkflowId),
    ...listed.map(({ workflowId }) => workflowId),
  ]);
  const described = [...ids].map(async (id) => {
    try {
      const workflow = await inTime(session, () =>
        session.temporal.client.workflow.getHandle(id).describe(),
      );
      return workflow.status.name === 'RUNNING' ? [workflow] : [];
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return [];
      throw error;
    }
  });
  return (await Promise.all(described)).flat();
}

/** Watchdogs are found by their task queue, which need not be the one that our flags suggest. */
async function restoreLowered(
  session: Session,
  running: readonly Running[],
  patienceMs: number,
): Promise<void> {
  const duties = onePerQueue(running.filter(({ type }) => DUTIES.includes(type)));
  for (const { taskQueue } of duties.length > 0 ? duties : [session.settings]) {
    const temporal = new Temporal({ ...session.settings, taskQueue }, session.log);
    say(
      ...(await retireWatchdogs({ ...session, temporal }, patienceMs).finally(() =>
        temporal.close(),
      )),
    );
  }
}

/** A watchdog that a worker starts again stays paused only by the copy in the cluster. */
async function untilPauseIsCopied(session: Session, { workflowId }: Running): Promise<void> {
  const [, namespace = '', ...name] = workflowId.split(':');
  const entry = pauseEntry(namespace, name.join(':'));
  const deadlineMs = Date.now() + session.timeoutMs;
  while (!(await readPause(session.kube, entry)) && Date.now() < deadlineMs)
    await sleep(REFRESH_MS);
}

/** Returns what is still open at the deadline. */
async function untilUndone(
  session: Session,
  groups: readonly Group[],
  deadlineMs: number,
): Promise<string[]> {
  const show = await liveView(process.stderr);
  for (;;) {
    const { statuses } = await survey(session, groups);
    const downscales = statuses
      .flatMap(({ running }) => running)
      .filter(({ workflowId }) => workflowId.startsWith(`${WORKFLOW_TYPES.downscale}:`))
      .map(({ workflowId, doing = 'Starting' }) => `${workflowId}: ${doing}`);
    const open = [
      ...downscales,
      ...(await preparedPods(session)).map((pod) => `${pod} is still prepared`),
    ];
    if (open.length === 0 || Date.now() >= deadlineMs) return open;
    show(open);
    await sleep(REFRESH_MS);
  }
}

function flag(name: string, value: string | undefined): string[] {
  if (value === undefined) return [];
  const isPlain = /^[\w.,:/@=-]+$/.test(value);
  return [name, isPlain ? value : `'${value.replaceAll("'", `'\\''`)}'`];
}

/** `resume --all` covers no watchdog, so each gets a signal of its own. */
function commandsToStay({ settings }: Session, paused: readonly Running[]): string[] {
  const { namespaces, kubeconfig, context, temporalAddress } = settings;
  const resumeGroups = [
    'zonegate resume --all',
    ...(namespaces === 'all' ? ['-A'] : flag('-n', namespaces.join(','))),
    ...flag('--kubeconfig', kubeconfig),
    ...flag('--context', context),
    ...flag('--temporal-address', temporalAddress),
  ];
  const duties = paused.filter(({ type }) => DUTIES.includes(type));
  const resumeDuties = duties.map(({ workflowId }) => [
    'temporal workflow signal --name resume',
    ...flag('-w', workflowId),
    ...flag('--address', temporalAddress),
  ]);
  const hasGroups = duties.length < paused.length;
  return [...(hasGroups ? [resumeGroups] : []), ...resumeDuties].map((words) => words.join(' '));
}

/** Only workers can call pods, so this comes first. */
async function windDown(
  session: Session,
  groups: readonly Group[],
  running: readonly Running[],
  { timeout }: RetireOptions,
): Promise<void> {
  const deadlineMs = Date.now() + timeout;
  // Before the pause, which would refuse a hold's way back down.
  const holds = await retireHolds(session, deadlineMs);
  say(...holds.done);
  const pausable = running.filter(
    ({ type }) => type === WORKFLOW_TYPES.group || DUTIES.includes(type),
  );
  await Promise.all(
    pausable.map(({ workflowId }) => signalRunning(session, workflowId, pauseSignal, RETIRING)),
  );
  const duties = pausable.filter(({ type }) => DUTIES.includes(type));
  await Promise.all(duties.map((duty) => untilPauseIsCopied(session, duty)));
  const watchdogs = duties.length > 0 ? ` and ${counted(duties.length, 'watchdog')}` : '';
  const paused = counted(pausable.length - duties.length, 'group') + watchdogs;
  say(`Paused ${paused}, so that nothing new starts.`);
  await restoreLowered(session, running, session.timeoutMs);
  const open = await untilUndone(session, groups, deadlineMs);
  if (open.length > 0) {
    const late = `Not everything is undone after ${formatDuration(timeout)}. Keep the workers running, and try again:`;
    throw new UserError([late, ...open, ...holds.left].join('\n  '));
  }
  say(
    'No downscale is running, and no preparation is left to undo.',
    ...section('Left', holds.left),
    '',
    'The workers are running, and would start the workflows again. Uninstall Zonegate or stop its',
    'workers, then run this again to close them.',
    ...section('To stay instead, run', commandsToStay(session, pausable)),
  );
}

async function refuseIfPremature(session: Session): Promise<void> {
  const prepared = await preparedPods(session);
  if (prepared.length > 0) {
    const remedy = 'Start one and try again, or give --force and send the DELETEs yourself.';
    throw new UserError(
      `No worker is running to undo the preparation of ${listOf(prepared)}. ${remedy}`,
    );
  }
  const workers = (await findOperators(session)).filter(
    (one) => one.product === 'zonegate' && one.roles.includes('worker') && isEnforcing(one),
  );
  if (workers.length === 0) return;
  const returning = `${listOf(workers.map(describeOperator))} may bring one back`;
  throw new UserError(
    `No worker answers, but ${returning}. Delete it or scale it to 0, or give --force.`,
  );
}

async function close(
  session: Session,
  groups: readonly Group[],
  running: readonly Running[],
  { timeout }: RetireOptions,
): Promise<void> {
  const { kube, temporal } = session;
  const holds = await retireHolds(session, Date.now() + timeout);
  say(...holds.done);
  await restoreLowered(session, running, 0);
  await Promise.all(
    running.map(({ workflowId }) =>
      inTime(session, () =>
        temporal.client.workflow.getHandle(workflowId).terminate(RETIRING),
      ).catch(unlessEnded),
    ),
  );
  say(`Closed ${counted(running.length, 'workflow')}.`);

  // A later installation would otherwise start paused.
  const places = [
    ...groups.map((group) => group.namespace),
    ...running.flatMap(({ workflowId }) => workflowId.split(':')[1] ?? []),
    ...scopesOf(session.settings).flatMap((scope) => scope ?? []),
  ];
  for (const namespace of new Set(places)) {
    try {
      await kube.remove(pathOf(CONFIG_MAPS, namespace, STATE_CONFIG_MAP));
      say(`Deleted ConfigMap ${namespace}/${STATE_CONFIG_MAP}, and with it every pause.`);
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
    }
  }
  say(...section('Left', [...holds.left, ...(await leftovers(session, groups))]));
}

/** Run once while the workers are up, to undo, and once after they are gone, to close. */
export async function retire(session: Session, options: RetireOptions): Promise<void> {
  const [groups] = await Promise.all([listGroups(session), reachTemporal(session)]);
  const running = await runningWorkflows(session, groups);
  const alive = await Promise.all(
    onePerQueue(running).map((workflow) => hasLiveWorker(session, workflow)),
  );
  if (alive.includes(true)) return windDown(session, groups, running, options);
  if (!options.force) await refuseIfPremature(session);
  await close(session, groups, running, options);
}
