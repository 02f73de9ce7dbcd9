import { describeRestored, restoreAbandoned } from '../../activities/watchdog/scaling.ts';
import { pathTo } from '../../kube/objects.ts';
import { pathOf, WORKLOAD_RESOURCES } from '../../kube/resources.ts';
import { IGNORE, LOWERED } from '../../kube/watchdog/markers.ts';
import { UserError } from '../../runtime/errors.ts';
import { scopesOf } from '../../runtime/settings.ts';
import { print } from '../output.ts';
import type { Session } from '../session.ts';

export async function run(session: Session, options: { ignoreScaling?: boolean }): Promise<void> {
  const { kube, settings } = session;
  // The search skips what it may not list, which must not read as if nothing were lowered.
  for (const scope of scopesOf(settings)) {
    const query = { labelSelector: LOWERED };
    await kube.list(pathOf(WORKLOAD_RESOURCES.Deployment, scope), { query });
  }
  const { restored, failures } = await restoreAbandoned(session, () => false);
  for (const target of restored) {
    print(`${describeRestored(target)}.`);
    if (!options.ignoreScaling) continue;
    await kube.patch(pathTo(target.object), { metadata: { annotations: { [IGNORE]: 'true' } } });
  }
  if (restored.length > 0) {
    print(
      options.ignoreScaling
        ? `No probe lowers these until you remove their annotation ${IGNORE}.`
        : 'A probe that is still unhealthy lowers these again as soon as Temporal is up.',
    );
  }
  if (failures.length > 0) throw new UserError(failures.join('\n'));
  if (restored.length === 0) print('The watchdog has lowered nothing here.');
}
