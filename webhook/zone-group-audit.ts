import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Context } from '../context/context.ts';
import { metadataOf } from '../kube/metadata.ts';
import { pathOf, ZONE_GROUPS } from '../kube/resources.ts';
import { ZONE_GROUP_KEYS } from '../rules/keys.ts';
import { messageOf, truncated } from '../rules/text.ts';
import { sleep } from '../runtime/wait.ts';
import type { AuditAction, AuditEntry } from '../workflows/contract/audit.ts';
import { type AdmissionRequest, type Handler, PASS, shortText } from './admission-review.ts';

// A new ZoneGroup is stored only after the webhook has answered, so it is looked for afterwards.
const CREATION_WAITS_MS = [100, 1000, 5000];

const reasonSchema = z.string().transform((text) => truncated(text, 1024));

// This also parses the Scale object of a request to /scale.
const objectSchema = z.object({
  metadata: z.object({
    name: shortText,
    uid: shortText.default(''),
    resourceVersion: shortText.optional(),
    generation: z.number().optional(),
    annotations: z.record(z.string(), shortText).default({}),
  }),
  spec: z
    .object({
      replicas: z.number().optional(),
      paused: z.object({ reason: reasonSchema.optional(), until: shortText.optional() }).optional(),
      bypassUntil: shortText.optional(),
    })
    .default({}),
});

type ZoneGroup = z.infer<typeof objectSchema>;
type Change = Pick<AuditEntry, 'action' | 'outcome' | 'summary' | 'reason'>;

function pauseChanges(before?: ZoneGroup, after?: ZoneGroup): Change[] {
  const paused = after?.spec.paused;
  if (isDeepStrictEqual(before?.spec.paused, paused)) return [];
  if (!paused) return [{ action: 'resume', summary: "Remove the ZoneGroup's spec.paused" }];
  const end = paused.until === undefined ? '' : ` until ${paused.until}`;
  const summary = `Set the ZoneGroup's spec.paused${end}`;
  return [{ action: 'pause', summary, reason: paused.reason }];
}

function fieldChanges(
  action: AuditAction,
  field: 'bypassUntil' | 'replicas',
  before?: ZoneGroup,
  after?: ZoneGroup,
): Change[] {
  const value = after?.spec[field];
  if (value === before?.spec[field]) return [];
  return value === undefined
    ? [{ action, outcome: 'removed', summary: `Remove the ZoneGroup's spec.${field}` }]
    : [{ action, outcome: 'set', summary: `Set the ZoneGroup's spec.${field} to ${value}` }];
}

/** Removing one of these annotations takes nothing back, so that is no change. */
function annotationChanges(before?: ZoneGroup, after?: ZoneGroup): Change[] {
  return (['approve', 'acknowledge'] as const).flatMap((action) => {
    const key = ZONE_GROUP_KEYS[action];
    const value = after?.metadata.annotations[key];
    if (value === undefined || value === before?.metadata.annotations[key]) return [];
    return [{ action, summary: `Annotate the ZoneGroup with ${key}=${value}` }];
  });
}

async function record({ audit, kube, log }: Context, request: AdmissionRequest): Promise<void> {
  const { resource, subResource, namespace, userInfo, dryRun, oldObject, object } = request;
  if (resource.resource !== ZONE_GROUPS.plural || dryRun) return;
  // One that is being created has no `before`, and one that is being deleted no `after`.
  const [before, after] = [oldObject, object].map((each) => {
    const parsed = each ? objectSchema.parse(each) : undefined;
    // A Scale omits a count of zero.
    if (parsed && subResource === 'scale') parsed.spec.replicas ??= 0;
    return parsed;
  });
  const metadata = (before ?? after)?.metadata;
  if (!metadata) return;
  const { name, uid, generation, resourceVersion } = metadata;
  const asked = { askedBy: userInfo.username, isAuthenticated: true };
  const changes = [
    ...pauseChanges(before, after),
    ...fieldChanges('bypass', 'bypassUntil', before, after),
    ...fieldChanges('scale', 'replicas', before, after),
    ...annotationChanges(before, after),
  ];
  if (changes.length === 0) return;
  const atMs = Date.now();
  const version = before && (generation ?? resourceVersion);
  const recordIfStored = async (): Promise<boolean> => {
    const stored = await kube.find(pathOf(ZONE_GROUPS, namespace, name));
    if (stored === undefined || metadataOf(stored).uid !== uid) return false;
    // A write over an older version conflicts. If it is tried again, it is reviewed again.
    if (before && metadataOf(stored).resourceVersion !== resourceVersion) return false;
    for (const change of changes) {
      // After a conflict with a write of the status, the API server asks again about the same change.
      const key = JSON.stringify([uid, version, asked, change]);
      audit.record({ namespace, name }, { ...change, ...asked, atMs, key });
    }
    return true;
  };
  if (before) await recordIfStored();
  else {
    untilTrue(recordIfStored).catch((error: unknown) =>
      log.warn({ namespace, name }, `Cannot record an audit entry: ${messageOf(error)}`),
    );
  }
}

async function untilTrue(attempt: () => Promise<boolean>): Promise<void> {
  for (const waitMs of CREATION_WAITS_MS) {
    await sleep(waitMs);
    if (await attempt()) return;
  }
}

/** Only an AdmissionReview tells who changed a ZoneGroup. This webhook never refuses. */
export function zoneGroupAuditHandler(context: Context): Handler {
  return {
    answer: (request) => record(context, request).then(() => PASS),
    refusal: (_request, { reason }) => ({
      allowed: true,
      outcome: 'undecided',
      warnings: [`Zonegate has not recorded this change: ${reason}.`],
    }),
  };
}
