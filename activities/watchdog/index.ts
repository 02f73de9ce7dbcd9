import type { Context } from '../../context/context.ts';
import { hasStatus } from '../../kube/client.ts';
import { untilNoConflict } from '../../kube/conflicts.ts';
import { readPause, writePause } from '../../kube/group-backup.ts';
import { messageOf } from '../../rules/text.ts';
import { SECOND_MS } from '../../rules/time.ts';
import { pauseEntry, refKey, refLabel } from '../../rules/watchdog/model.ts';
import {
  type Action,
  afterAction,
  type PlanInput,
  planRestore,
  planTargets,
  stillDue,
} from '../../rules/watchdog/plan.ts';
import { actionKey } from '../../rules/watchdog/schedule.ts';
import { counter } from '../../runtime/metrics.ts';
import type {
  ScaleRequest,
  ScaleResult,
  WatchdogActivities,
} from '../../workflows/contract/watchdog.ts';
import { eventOf, subjectAt } from './events.ts';
import { probeOnce } from './probe.ts';
import { restartPods } from './restarts.ts';
import { carryOut } from './scaling.ts';
import { type LiveTargets, readTargets, targetIn } from './targets.ts';

// A verdict this fresh is acted on without a second probe, which could take a whole timeout.
const FRESH_VERDICT_MS = 2 * SECOND_MS;

const HELP = 'Actions on watchdog targets.';
const moves = counter('zonegate_watchdog_moves_total', HELP, ['namespace', 'probe', 'action']);

type Choose = (targets: LiveTargets) => Action | undefined;

export function watchdogActivities(context: Context): WatchdogActivities {
  const { kube, log, events } = context;

  /** Carries out an action if a live read still calls for it, and returns what was done. */
  function attempt(
    input: PlanInput & { namespace: string },
    firstRead: LiveTargets,
    choose: Choose,
    why: string,
  ): Promise<string | undefined> {
    const { namespace, probe } = input;
    let tries = 0;
    return untilNoConflict(async () => {
      const targets = tries++ === 0 ? firstRead : await readTargets(context, input);
      const action = choose(targets);
      const target = action && targetIn(targets, action.ref);
      if (!action || !target) return undefined;
      await carryOut(kube, probe.name, action, target);
      moves.inc({ namespace, probe: probe.name, action: action.kind });
      const event = eventOf(probe, action, target, why);
      await events.record(subjectAt(target.object), event);
      return event.message;
    });
  }

  async function moveTargets(request: ScaleRequest): Promise<ScaleResult> {
    const { namespace, probe, course, actions, verdict, verdictSinceMs } = request;
    const result: ScaleResult = { lowered: request.lowered, done: [], failures: {} };
    // After a delay, or with no worker for a while, the verdict may be out of date.
    if (course !== 'stay' && Date.now() - verdictSinceMs >= FRESH_VERDICT_MS) {
      const { kind, reason } = await probeOnce(kube, namespace, probe);
      if (kind !== verdict.kind) {
        const failure = `a fresh pass was ${kind}: ${reason}`;
        for (const action of actions) result.failures[actionKey(action)] = failure;
        return result;
      }
    }
    const targets = await readTargets(context, request);
    const scaleOne = async (wanted: Action): Promise<void> => {
      const choose: Choose = (now) => stillDue(planTargets(request, now), wanted);
      try {
        const done = await attempt(request, targets, choose, verdict.reason);
        if (done === undefined) return;
        result.done.push(done);
        result.lowered = afterAction(result.lowered, wanted);
      } catch (error) {
        result.failures[actionKey(wanted)] = messageOf(error);
        const message = `Cannot scale ${refLabel(wanted.ref)}: ${messageOf(error)}`;
        log.warn({ namespace, probe: probe.name }, message);
      }
    };
    await Promise.all(actions.map(scaleOne));
    return result;
  }

  /** A pause that cannot be copied to the ConfigMap is less durable, but the watchdog must go on. */
  function ignoreUnavailableCopy(error: unknown): undefined {
    if (!hasStatus(error, 403, 404)) throw error;
    log.warn(`The watchdog keeps no copy of its pause in the cluster: ${error.message}`);
  }

  return {
    moveTargets,
    restoreTargets: async (request) => {
      const input = { ...request, course: 'up' as const };
      const targets = await readTargets(context, input);
      const done = await Promise.all(
        planRestore(input, targets).map(({ ref }) => {
          const choose: Choose = (now) =>
            planRestore(input, now).find((it) => refKey(it.ref) === refKey(ref));
          return attempt(input, targets, choose, 'the probe is ending');
        }),
      );
      const unread = targets.earlier.find(({ kind }) => kind === 'unreadable');
      if (unread) throw new Error(`${refLabel(unread.ref)} is held at 0 and cannot be read`);
      return done.filter((message) => message !== undefined);
    },
    restartPods: (request) => restartPods(context, request),
    readDutyPause: ({ namespace, duty }) =>
      readPause(kube, pauseEntry(namespace, duty)).catch(ignoreUnavailableCopy),
    saveDutyPause: ({ namespace, duty, pause }) =>
      writePause(kube, pauseEntry(namespace, duty), pause).catch(ignoreUnavailableCopy),
  };
}
