import { isDeepStrictEqual } from 'node:util';
import { sleep } from '@temporalio/activity';
import type { Context } from '../../context/context.ts';
import { Informer } from '../../kube/informer.ts';
import {
  crashLoopingPods,
  endpointSlicesOf,
  readyEndpoints,
} from '../../kube/watchdog/dependants.ts';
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
import { beforeScrape, gauge } from '../../runtime/metrics.ts';
import type { Readiness, WatchdogWaits } from '../../workflows/contract/watchdog.ts';
import { reportProblems } from './events.ts';
import { probeOnce } from './probe.ts';
import { readTargets } from './targets.ts';

const BUSY_POLL_MS = SECOND_MS;
const CACHE_POLL_MS = 250;
const CRASH_LOOP_POLL_MS = 2 * SECOND_MS;
const THROTTLED_DELAY_MS = 10 * SECOND_MS;

const probing = new Set<{ namespace: string; probe: string; verdict: string }>();

const HELP = 'The verdict of each probe that runs in this worker.';
const verdicts = gauge('zonegate_watchdog_verdict', HELP, ['namespace', 'probe', 'verdict']);
beforeScrape(() => {
  verdicts.reset();
  for (const labels of probing) verdicts.set(labels, 1);
});

function delayAfter(probe: Probe, streak: Streak): number {
  const periodMs = probe.periodMs * (1 + Math.random() * probe.jitter);
  const cause = unknownCauseOf(streak.last);
  if (cause === 'throttled') return periodMs + THROTTLED_DELAY_MS;
  const recovering = cause === 'api-server-down' && isDecided(streak, probe);
  return recovering ? Math.max(periodMs, probe.recoveryDelayMs) : periodMs;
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

  async function probeUntilChange(
    namespace: string,
    probe: Probe,
    known: Verdict,
  ): Promise<Verdict> {
    // The verdict has just come from a pass, so the next pass is not due yet.
    if (unknownCauseOf(known) !== 'starting') {
      await sleep(delayAfter(probe, { last: known, length: Infinity }));
    }
    let streak: Streak | undefined;
    for (;;) {
      streak = extend(streak, await probeOnce(kube, namespace, probe));
      if (isDecided(streak, probe) && hasChanged(known, streak.last)) return streak.last;
      await sleep(delayAfter(probe, streak));
    }
  }

  return {
    awaitVerdict: async ({ namespace, probe, known }) => {
      const labels = { namespace, probe: probe.name, verdict: known.kind };
      probing.add(labels);
      const verdict = await probeUntilChange(namespace, probe, known).finally(() =>
        probing.delete(labels),
      );
      const about = { namespace, workflowId: watchdogWorkflowId(namespace, probe.name) };
      const level = verdict.kind === 'healthy' ? 'info' : 'warn';
      log[level](about, `Probe ${probe.name} is ${verdict.kind}: ${verdict.reason}`);
      return verdict;
    },

    awaitPlan: async (request) => {
      const { probe, lowered, known } = request;
      const busy = lowered.length > 0 || known.actions.length > 0;
      for (;;) {
        const targets = await readTargets(context, request);
        const plan = planTargets(request, targets);
        // The known plan has been through JSON, which drops the keys that are undefined.
        if (!isDeepStrictEqual(JSON.parse(JSON.stringify(plan)), known)) {
          await reportProblems(context, request, targets, plan.remarks);
          return plan;
        }
        await sleep(busy ? BUSY_POLL_MS : probe.periodMs);
      }
    },

    awaitService: async ({ namespace, service, known }) => {
      const slices = new Informer(kube, log, {
        ...endpointSlicesOf(namespace, service),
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
