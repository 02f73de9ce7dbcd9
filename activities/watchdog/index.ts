import { hasStatus } from '../../kube/client.ts';
import { untilNoConflict } from '../../kube/conflicts.ts';
import type { Context } from '../../context/context.ts';
import { readPause, writePause } from '../../kube/group-backup.ts';
import { PODS } from '../../kube/resources.ts';
import { crashLoopingPods, deleteIfUnchanged } from '../../kube/watchdog/dependants.ts';
import { carryOut } from './scaling.ts';
import { sample } from './probe.ts';
import { readTargets } from './targets.ts';
import { messageOf } from '../../rules/text.ts';
import { SECOND_MS } from '../../rules/time.ts';
import { pauseEntry, refKey, refLabel } from '../../rules/watchdog/model.ts';
import {
  type Action,
  afterAction,
  planRestore,
  planTargets,
  type PlanInput,
  stillDue,
} from '../../rules/watchdog/plan.ts';
import { actionKey } from '../../rules/watchdog/schedule.ts';
import type {
  ScaleRequest,
  ScaleResult,
  WatchdogActivities,
} from '../../workflows/contract/watchdog.ts';
import { moves, restarts } from './metrics.ts';
import { eventOf, type Scene, subjectAt, targetIn } from './events.ts';

// Asking again over a dead path takes a whole timeout, which a new verdict need not wait for.
const FRESH_VERDICT_MS = 2 * SECOND_MS;

export function watchdogActivities(context: Context): WatchdogActivities {
  const { kube, log, events } = context;

  async function look(namespace: string, { probe, lowered }: PlanInput): Promise<Scene> {
    return { namespace, probe, observed: await readTargets(context, namespace, probe, lowered) };
  }

  /** Carries out an action if a live read still calls for it, and returns what was done. */
  async function attempt(
    input: PlanInput,
    first: Scene,
    choose: (scene: Scene) => Action | undefined,
    why: string,
  ): Promise<string | undefined> {
    let tries = 0;
    return untilNoConflict(async () => {
      const scene = tries++ === 0 ? first : await look(first.namespace, input);
      const action = choose(scene);
      const target = action && targetIn(scene.observed, action.ref);
      if (!action || !target) return undefined;
      await carryOut(kube, scene.probe.name, action, target);
      moves.inc({ namespace: scene.namespace, probe: scene.probe.name, action: action.kind });
      const event = eventOf(scene.probe, action, target, why);
      await events.record(subjectAt(target.object), event);
      return event.message;
    });
  }

  /** After a delay, or with no worker for a while, the verdict may be out of date. */
  async function secondThoughts(order: ScaleRequest): Promise<string | undefined> {
    const { namespace, probe, course, verdict, verdictSinceMs } = order;
    if (course === 'stay' || Date.now() - verdictSinceMs < FRESH_VERDICT_MS) return undefined;
    const { kind, reason } = await sample(kube, namespace, probe);
    return kind === verdict.kind ? undefined : `a fresh pass was ${kind}: ${reason}`;
  }

  async function moveTargets(order: ScaleRequest): Promise<ScaleResult> {
    const report: ScaleResult = { lowered: order.lowered, done: [], failures: {} };
    const doubt = await secondThoughts(order);
    if (doubt !== undefined) {
      for (const action of order.actions) report.failures[actionKey(action)] = doubt;
      return report;
    }
    const scene = await look(order.namespace, order);
    const moveOne = async (wanted: Action): Promise<void> => {
      const choose = ({ observed }: Scene): Action | undefined =>
        stillDue(planTargets(order, observed), wanted);
      try {
        const done = await attempt(order, scene, choose, order.verdict.reason);
        if (done === undefined) return;
        report.done.push(done);
        report.lowered = afterAction(report.lowered, wanted);
      } catch (error) {
        report.failures[actionKey(wanted)] = messageOf(error);
        const about = { namespace: order.namespace, probe: order.probe.name };
        log.warn(about, `Cannot scale ${refLabel(wanted.ref)}: ${messageOf(error)}`);
      }
    };
    await Promise.all(order.actions.map(moveOne));
    return report;
  }

  /** Without its copy a pause is less durable. That must not stop the watchdog. */
  function withoutCopy(error: unknown): undefined {
    if (!hasStatus(error, 403, 404)) throw error;
    log.warn(`The watchdog keeps no copy of its pause in the cluster: ${error.message}`);
    return undefined;
  }

  return {
    moveTargets,

    restoreTargets: async ({ namespace, probe, lowered }) => {
      const input: PlanInput = { probe, lowered, course: 'up' };
      const scene = await look(namespace, input);
      const done = await Promise.all(
        planRestore(input, scene.observed).map(({ ref }) => {
          const choose = ({ observed }: Scene): Action | undefined =>
            planRestore(input, observed).find((it) => refKey(it.ref) === refKey(ref));
          return attempt(input, scene, choose, 'the probe is ending');
        }),
      );
      const unread = scene.observed.earlier.find(({ kind }) => kind === 'unreadable');
      if (unread) throw new Error(`${refLabel(unread.ref)} is held at 0 and cannot be read`);
      return done.filter((message) => message !== undefined);
    },

    restartPods: async ({ namespace, restarter: { service, podSelectors }, most }) => {
      const deleted: string[] = [];
      for (const pod of (await crashLoopingPods(kube, namespace, podSelectors)).slice(0, most)) {
        if (!(await deleteIfUnchanged(kube, pod))) continue;
        deleted.push(pod.name);
        restarts.inc({ namespace, service });
        await events.record(subjectAt({ resource: PODS, metadata: pod }), {
          type: 'Normal',
          reason: 'WatchdogRestarted',
          message: `Deleted crash-looping pod ${pod.name}, as Service ${service} is ready`,
        });
      }
      return deleted;
    },

    readDutyPause: ({ namespace, duty }) =>
      readPause(kube, pauseEntry(namespace, duty)).catch(withoutCopy),
    saveDutyPause: ({ namespace, duty, pause }) =>
      writePause(kube, pauseEntry(namespace, duty), pause).catch(withoutCopy),
  };
}
