import { z } from 'zod';
import type { Pause } from '../rules/ledger.ts';
import type { GroupId } from '../rules/snapshot.ts';
import { hasStatus, type KubeClient } from './client.ts';
import { CONFIG_MAPS, pathOf } from './resources.ts';

/** Holds a copy of each pause in a namespace, in case Temporal's data is lost. */
export const PAUSES_CONFIG_MAP = 'zonegate-pauses';

const configMapSchema = z.object({ data: z.record(z.string(), z.string()).default({}) });
const timeSchema = z.iso.datetime({ offset: true }).transform((time) => Date.parse(time));
const pauseSchema = z.object({
  reason: z.string().optional(),
  since: timeSchema,
  until: timeSchema.optional(),
});

/** A key cannot hold a slash, and a rollout group cannot begin with an underscore. */
function keyOf({ name }: GroupId): string {
  return name.includes('/') ? `_${name.replace('/', '_')}`.slice(0, 253) : name;
}

export async function readPause(kube: KubeClient, group: GroupId): Promise<Pause | undefined> {
  const object = await kube.find(pathOf(CONFIG_MAPS, group.namespace, PAUSES_CONFIG_MAP));
  const entries = Object.entries(configMapSchema.parse(object ?? {}).data);
  const text = entries.find(([key]) => key === keyOf(group))?.[1];
  if (text === undefined) return undefined;
  try {
    const { reason, since, until } = pauseSchema.parse(JSON.parse(text));
    return { reason, sinceMs: since, untilMs: until };
  } catch {
    return { reason: `its entry in ConfigMap ${PAUSES_CONFIG_MAP} cannot be read`, sinceMs: 0 };
  }
}

export async function writePause(
  kube: KubeClient,
  group: GroupId,
  pause: Pause | undefined,
): Promise<void> {
  const entry = pause && {
    reason: pause.reason,
    since: new Date(pause.sinceMs),
    until: pause.untilMs === undefined ? undefined : new Date(pause.untilMs),
  };
  const data = { [keyOf(group)]: entry ? JSON.stringify(entry) : null };
  await patchConfigMap(kube, group.namespace, PAUSES_CONFIG_MAP, data);
}

/** Sets entries, and removes those that are null. Creates the ConfigMap if it needs to. */
export async function patchConfigMap(
  kube: KubeClient,
  namespace: string,
  name: string,
  data: Record<string, string | null>,
): Promise<void> {
  const path = pathOf(CONFIG_MAPS, namespace, name);
  try {
    await kube.patch(path, { data });
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
    if (Object.values(data).every((value) => value === null)) return;
    const metadata = { name, labels: { 'app.kubernetes.io/managed-by': 'zonegate' } };
    await kube.create(pathOf(CONFIG_MAPS, namespace), { metadata }).catch((raced: unknown) => {
      if (!hasStatus(raced, 409)) throw raced;
    });
    await kube.patch(path, { data });
  }
}
