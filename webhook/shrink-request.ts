import { metadataOf } from '../kube/metadata.ts';
import { WORKLOAD_RESOURCES } from '../kube/resources.ts';
import { parseScale } from '../kube/scale.ts';
import {
  isWorkloadKind,
  parseRange,
  parseWorkload,
  withZoneGroup,
  workloadPath,
} from '../kube/workload.ts';
import type { KubeClient } from '../kube/client.ts';
import type { GroupReader } from '../kube/group-reader.ts';
import { type Refusal, refuse } from '../rules/verdict.ts';
import {
  describeChange,
  describeWorkload,
  isBypassed,
  type Range,
  removesPods,
  sameRange,
  type Workload,
  type WorkloadKind,
} from '../rules/workload.ts';
import type { AdmissionRequest } from './admission-review.ts';

/** An update that would remove pods. */
export interface ShrinkRequest {
  /** As it is stored, so that a request cannot switch off the guard that checks it. */
  workload: Workload;
  /** What an update of the whole object would store. */
  wanted?: Workload;
  /** The UID that the caller saw. */
  uid: string;
  from: Range;
  to: Range;
}

export function isBypassedShrink({ workload, wanted = workload }: ShrinkRequest): boolean {
  return [workload, wanted].some((either) => isBypassed(either, Date.now()));
}

/** Reads the ZoneGroup live, since one that was created a moment ago guards its workloads already. */
export async function underZoneGroup(
  reader: GroupReader,
  shrink: ShrinkRequest,
): Promise<ShrinkRequest> {
  const { workload, wanted } = shrink;
  if (workload.rolloutGroup === undefined) return shrink;
  const zoneGroups = await reader.zoneGroups(workload.namespace);
  return {
    ...shrink,
    workload: withZoneGroup(workload, zoneGroups),
    wanted: wanted && withZoneGroup(wanted, zoneGroups),
  };
}

function kindOf({ resource }: AdmissionRequest): WorkloadKind | undefined {
  const kind = Object.values(WORKLOAD_RESOURCES).find(
    ({ plural }) => plural === resource.resource,
  )?.kind;
  return resource.group === 'apps' && kind !== undefined && isWorkloadKind(kind) ? kind : undefined;
}

/** Undefined where no pod leaves. Only a shrink needs a call to the API server. */
export async function decodeShrink(
  kube: KubeClient,
  request: AdmissionRequest,
  sendByMs: number,
): Promise<ShrinkRequest | undefined> {
  const { operation, subResource, namespace, name, oldObject, object } = request;
  const kind = kindOf(request);
  if (kind === undefined || operation !== 'UPDATE') return undefined;
  const readStored = async (): Promise<Workload | undefined> =>
    parseWorkload(kind, await kube.get(workloadPath({ kind, namespace, name }), { sendByMs }));

  if (subResource === 'scale') {
    const [before, after] = [parseScale(oldObject), parseScale(object)];
    const workload = after.replicas < before.replicas ? await readStored() : undefined;
    if (!workload) return undefined;
    const { first } = workload.range;
    const [from, to] = [
      { first, count: before.replicas },
      { first, count: after.replicas },
    ];
    return { workload, uid: before.uid, from, to };
  }
  if (subResource !== '') return undefined;
  const from = parseRange(oldObject);
  if (!removesPods(from, parseRange(object))) return undefined;
  // The new object may be the one that a Deployment adopts, and has then no say in this.
  const wanted = parseWorkload(kind, object);
  const workload = wanted && (await readStored());
  return workload && { workload, wanted, uid: metadataOf(oldObject).uid, from, to: wanted.range };
}

/** Whoever can reach the webhook can post a review, so one must show that it knows the object. */
export function mismatchOf({ workload, uid, from, to }: ShrinkRequest): Refusal | undefined {
  if (uid !== workload.uid) return refuse('stale', 'the request does not have its present UID');
  if (!sameRange(from, workload.range)) {
    return refuse('stale', `it has meanwhile been scaled ${describeChange(from, workload.range)}`);
  }
  // The API server validates an object only after the mutating webhooks.
  const isValid = [to.first, to.count].every((number) => Number.isInteger(number) && number >= 0);
  return isValid ? undefined : refuse('bad-value', 'counts must be whole numbers from 0');
}

export function describeShrink({ workload, from, to }: ShrinkRequest): string {
  return `${describeWorkload(workload)} ${describeChange(from, to)}`;
}

/** For a request that could not be decoded. */
export function describeTarget(request: AdmissionRequest): string {
  return `${kindOf(request) ?? request.resource.resource} ${request.namespace}/${request.name}`;
}
