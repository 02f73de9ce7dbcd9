import { metadataOf } from '../../kube/metadata.ts';
import { parsePod } from '../../kube/pod.ts';
import { PODS } from '../../kube/resources.ts';
import { KEYS } from '../../rules/keys.ts';
import { valueOr } from '../../rules/parsed.ts';
import { listOf, messageOf } from '../../rules/text.ts';
import type { WorkloadSettings } from '../../rules/workload.ts';
import { AUDIT_PATH, hooksOver, isObserving, listHooks } from '../check/webhooks.ts';
import { type Group, listInScope } from '../groups.ts';
import type { Session } from '../session.ts';

const ON_PODS: [key: string, state: string][] = [
  [KEYS.undoRefused, 'Prepared for shutdown, and refused the undo'],
  [KEYS.undoPending, 'Prepared for shutdown, and has not acknowledged the undo'],
  [KEYS.rotate, `Marked with ${KEYS.rotate}, and not replaced`],
];

const ON_WORKLOADS: [has: (settings: WorkloadSettings) => unknown, state: string][] = [
  [
    ({ uncleanExits }) => valueOr(uncleanExits, []).length,
    `${KEYS.uncleanExits}, whose volumes may hold data that never reached storage`,
  ],
  [
    ({ volumes }) => valueOr(volumes, []).length,
    `${KEYS.volumes}, which must be removed before Zonegate is installed again`,
  ],
  [
    ({ delay }) => valueOr(delay, undefined),
    'Any delayed downscale, which the pods remember and rollout-operator continues',
  ],
  [
    ({ lastDownscaleMs }) => valueOr(lastDownscaleMs, undefined),
    `${KEYS.lastDownscale}, which rollout-operator reads`,
  ],
  [({ fence }) => fence, `${KEYS.fence}, which has no effect`],
];

/** Describes the pods that got a POST, are not terminating, and have not acknowledged a DELETE. */
export async function preparedPods(session: Session): Promise<string[]> {
  const pods = (await listInScope(session, PODS)).map((object) => parsePod(object));
  return pods.flatMap(({ namespace, name, preparationRecord, terminating }) => {
    if (!preparationRecord || terminating) return [];
    const { path, port } = preparationRecord.endpoint;
    return `${namespace}/${name} (DELETE ${path}, port ${port})`;
  });
}

function lineFor(state: string, objects: { namespace: string; name: string }[]): string[] {
  const names = objects.map(({ namespace, name }) => `${namespace}/${name}`);
  return names.length > 0 ? [`${state}: ${listOf(names)}`] : [];
}

async function configurations(session: Session, groups: Group[]): Promise<string[]> {
  try {
    const ours = (await listHooks(session)).filter(
      ({ name, path }) => name.endsWith('.zonegate.io') && path !== AUDIT_PATH,
    );
    const namespaces = [...new Set(groups.map(({ namespace }) => namespace))];
    const hooks = await Promise.all(namespaces.map((name) => hooksOver(session, ours, name)));
    const lines = hooks.flat().map((hook) => {
      const effect = isObserving(hook)
        ? 'only observes, and refuses nothing'
        : 'refuses guarded shrinks and evictions until it is deleted';
      return `${hook.kind.kind} ${hook.configuration}, which ${effect}`;
    });
    return [...new Set(lines)];
  } catch (error) {
    return [`Perhaps webhook configurations, which cannot be listed: ${messageOf(error)}`];
  }
}

/** Lists what stays in the cluster once the workflows are closed, the most urgent first. */
export async function leftovers(session: Session, groups: Group[]): Promise<string[]> {
  const pods = (await listInScope(session, PODS)).map(metadataOf);
  const workloads = groups.flatMap((group) => group.workloads);
  return [
    ...(await preparedPods(session)).map((pod) => `Still prepared for shutdown: ${pod}`),
    ...ON_PODS.flatMap(([key, state]) => {
      const marked = pods.filter(({ annotations }) => key in annotations);
      return lineFor(state, marked);
    }),
    ...(await configurations(session, groups)),
    ...ON_WORKLOADS.flatMap(([has, state]) => {
      const affected = workloads.filter(({ settings }) => has(settings));
      return lineFor(state, affected);
    }),
    "The CRDs and their objects, the certificate's Secret, and closed histories in Temporal",
  ];
}
