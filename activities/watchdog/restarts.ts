import type { Context } from '../../context/context.ts';
import { ignoring } from '../../kube/client.ts';
import { pathTo } from '../../kube/objects.ts';
import { PODS } from '../../kube/resources.ts';
import { crashLoopingPods } from '../../kube/watchdog/dependants.ts';
import { counter } from '../../runtime/metrics.ts';
import type { RestartRequest } from '../../workflows/contract/watchdog.ts';
import { subjectAt } from './events.ts';

const HELP = 'Crash-looping dependants deleted.';
const restarts = counter('zonegate_watchdog_restarts_total', HELP, ['namespace', 'service']);

export async function restartPods(
  { kube, events }: Context,
  { namespace, restarter: { service, podSelectors }, most }: RestartRequest,
): Promise<string[]> {
  const deleted: string[] = [];
  for (const metadata of (await crashLoopingPods(kube, namespace, podSelectors)).slice(0, most)) {
    const { name, uid, resourceVersion } = metadata;
    const pod = { resource: PODS, metadata };
    // A pod that has changed since it was read may just have recovered.
    const preconditions = { uid, resourceVersion };
    if (!(await kube.remove(pathTo(pod), { preconditions }).catch(ignoring(404, 409)))) continue;
    deleted.push(name);
    restarts.inc({ namespace, service });
    const message = `Deleted crash-looping pod ${name}, as Service ${service} is ready`;
    await events.normal(subjectAt(pod), 'WatchdogRestarted', message);
  }
  return deleted;
}
