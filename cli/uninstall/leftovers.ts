import { metadataOf } from '../../kube/metadata.ts';
import { parsePod } from '../../kube/pod.ts';
import { PODS } from '../../kube/resources.ts';
import { KEYS } from '../../rules/keys.ts';
import { valueOr } from '../../rules/parsed.ts';
import { listOf, messageOf } from '../../rules/text.ts';
import { hooksOver, listHooks } from '../check/webhooks.ts';
import { type Group, listInScope } from '../groups.ts';
import type { Session } from '../session.ts';

/** Pods that got a POST, are not on their way out, and have not acknowledged a DELETE. */
export async function preparedPods(session: Session): Promise<string[]> {
  const pods = (await listInScope(session, PODS)).map((object) => parsePod(object));
  return pods.flatMap(({ namespace, name, preparationRecord: note, terminating }) =>
    note && !terminating
      ? [`${namespace}/${name} (DELETE ${note.endpoint.path}, port ${note.endpoint.port})`]
      : [],
  );
}

async function onPods(session: Session): Promise<string[]> {
  const pods = (await listInScope(session, PODS)).map(metadataOf);
  const those = (key: string, state: string): string[] => {
    const marked = pods
      .filter(({ annotations }) => key in annotations)
      .map(({ namespace, name }) => `${namespace}/${name}`);
    return marked.length > 0 ? [`${state}: ${listOf(marked)}`] : [];
  };
  return [
    ...(await preparedPods(session)).map((pod) => `Still prepared for shutdown: ${pod}`),
    ...those(KEYS.undoRefused, 'Prepared for shutdown, and refused the undo'),
    ...those(KEYS.undoPending, 'Prepared for shutdown, and has not acknowledged the undo'),
    ...those(KEYS.rotate, `Marked with ${KEYS.rotate}, and not replaced`),
  ];
}

function onWorkloads(groups: readonly Group[]): string[] {
  const workloads = groups.flatMap((group) => group.workloads);
  const those = (
    has: (settings: Group['workloads'][number]['settings']) => unknown,
    state: string,
  ): string[] => {
    const names = workloads
      .filter(({ settings }) => has(settings))
      .map(({ namespace, name }) => `${namespace}/${name}`);
    return names.length > 0 ? [`${state}: ${listOf(names)}`] : [];
  };
  return [
    ...those(
      ({ uncleanExits }) => valueOr(uncleanExits, []).length,
      `${KEYS.uncleanExits}, whose volumes may hold data that never reached storage`,
    ),
    ...those(
      ({ volumes }) => valueOr(volumes, []).length,
      `${KEYS.volumes}, which must be removed before Zonegate is installed again`,
    ),
    ...those(
      ({ delay }) => valueOr(delay, undefined),
      'Any delayed downscale, which the pods remember and rollout-operator continues',
    ),
    ...those(
      ({ lastDownscaleMs }) => valueOr(lastDownscaleMs, undefined),
      `${KEYS.lastDownscale}, which rollout-operator reads`,
    ),
    ...those(({ fence }) => fence, `${KEYS.fence}, which has no effect`),
  ];
}

async function webhookConfigurations(
  session: Session,
  groups: readonly Group[],
): Promise<string[]> {
  try {
    const ours = (await listHooks(session)).filter(({ name }) => name.endsWith('.zonegate.io'));
    const namespaces = [...new Set(groups.map(({ namespace }) => namespace))];
    const hooks = await Promise.all(
      namespaces.map((namespace) => hooksOver(session, ours, namespace)),
    );
    const names = new Set(
      hooks.flat().map(({ kind, configuration }) => `${kind.kind} ${configuration}`),
    );
    return [...names].map(
      (name) => `${name}, which refuses guarded shrinks and evictions until it is deleted`,
    );
  } catch (error) {
    return [`Perhaps webhook configurations, which cannot be listed: ${messageOf(error)}`];
  }
}

/** What stays in the cluster once the workflows are closed, the most urgent first. */
export async function leftovers(session: Session, groups: readonly Group[]): Promise<string[]> {
  return [
    ...(await onPods(session)),
    ...(await webhookConfigurations(session, groups)),
    ...onWorkloads(groups),
    "The CRDs and their objects, the certificate's Secret, and closed histories in Temporal",
  ];
}
