import { isDeepStrictEqual } from 'node:util';
import { sleep } from '@temporalio/activity';
import type { Context } from '../../context/context.ts';
import { Informer } from '../../kube/informer.ts';
import { pathOf } from '../../kube/resources.ts';
import {
  crashLoopingPods,
  ENDPOINT_SLICES,
  readyEndpoints,
  slicesOf,
} from '../../kube/watchdog/dependants.ts';
import { sample } from './probe.ts';
import { readTargets } from './targets.ts';
import { SECOND_MS } from '../../rules/time.ts';
import type { Probe } from '../../rules/watchdog/model.ts';
import { watchdogWorkflowId } from '../../rules/ids.ts';
import { planTargets } from '../../rules/watchdog/plan.ts';
import {
  unknownCauseOf,
  extend,
  isDecided,
  hasChanged,
  type Streak,
  type Verdict,
} from '../../rules/watchdog/verdict.ts';
import type { Readiness, WatchdogWaits } from '../../workflows/contract/watchdog.ts';
import { showVerdict } from './metrics.ts';
import { reportRemarks } from './events.ts';

const BUSY_POLL_MS = SECOND_MS;
const CACHE_POLL_MS = 250;
const CRASH_LOOP_POLL_MS = 2 * SECOND_MS;
const THROTTLED_REST_MS = 10 * SECOND_MS;

function restAfter(probe: Probe, streak: Streak): number {
  const periodMs = probe.periodMs * (1 + Math.random() * probe.jitter);
  const doubt = unknownCauseOf(streak.last);
  if (doubt === 'throttled') return periodMs + THROTTLED_REST_MS;
  const recovering = doubt === 'api-server-down' && isDecided(streak, probe);
  return recovering ? Math.max(periodMs, probe.recoveryDelayMs) : periodMs;
}

/** As it comes back from a workflow: without the keys that are undefined. */
function asPayload(value: object): unknown {
  return JSON.parse(JSON.stringify(value));
}

async function nextReadiness(slices: Informer<string[]>, known?: Readiness): Promise<Readiness> {
  let before: Set<string> | undefined;
  for (;;) {
    await sleep(CACHE_POLL_MS);
    if (slices.state !== 'watching') continue;
    const ready = slices.values().flat();
    const otherwise = slices.values().length > 0 ? 'unready' : 'absent';
    const readiness = ready.length > 0 ? 'ready' : otherwise;
    if (readiness !== known || ready.some((key) => before?.has(key) === false)) return readiness;
    before = new Set(ready);
  }
}

export function watchdogWaits(context: Context): WatchdogWaits {
  const { kube, log } = context;

  async function probeUntilNews(namespace: string, probe: Probe, known: Verdict): Promise<Verdict> {
    // The verdict has just come from a pass, so the next pass is not due yet.
    if (unknownCauseOf(known) !== 'starting') {
      await sleep(restAfter(probe, { last: known, length: Infinity }));
    }
    let streak: Streak | undefined;
    for (;;) {
      streak = extend(streak, await sample(kube, namespace, probe));
      if (isDecided(streak, probe) && hasChanged(known, streak.last)) return streak.last;
      await sleep(restAfter(probe, streak));
    }
  }

  return {
    awaitVerdict: async ({ namespace, probe, known }) => {
      const hide = showVerdict(namespace, probe.name, known.kind);
      const verdict = await probeUntilNews(namespace, probe, known).finally(hide);
      const about = { namespace, workflowId: watchdogWorkflowId(namespace, probe.name) };
      const level = verdict.kind === 'healthy' ? 'info' : 'warn';
      log[level](about, `Probe ${probe.name} is ${verdict.kind}: ${verdict.reason}`);
      return verdict;
    },

    awaitPlan: async ({ namespace, known, ...input }) => {
      const { probe, lowered } = input;
      const busy = lowered.length > 0 || known.actions.length > 0;
      for (;;) {
        const observed = await readTargets(context, namespace, probe, lowered);
        const plan = planTargets(input, observed);
        if (!isDeepStrictEqual(asPayload(plan), known)) {
          await reportRemarks(context, { namespace, probe, observed }, plan.remarks, known.remarks);
          return plan;
        }
        await sleep(busy ? BUSY_POLL_MS : probe.periodMs);
      }
    },

    awaitService: async ({ namespace, service, known }) => {
      const slices = new Informer(kube, log, {
        path: pathOf(ENDPOINT_SLICES, namespace),
        labelSelector: slicesOf(service),
        parse: readyEndpoints,
        onChange: () => undefined,
      }).start();
      return nextReadiness(slices, known).finally(() => slices.stop());
    },

    awaitCrashLoop: async ({ namespace, restarter: { podSelectors } }) => {
      while ((await crashLoopingPods(kube, namespace, podSelectors)).length === 0) {
        await sleep(CRASH_LOOP_POLL_MS);
      }
    },
  };
}
