import { expect } from '@jest/globals';
import { pathOf, WORKLOAD_RESOURCES } from '../../kube/resources.ts';
import { ADMISSION, eventually } from './waiting.ts';
import type { World } from './world.ts';

export const A = 'ingester-zone-a';
export const B = 'ingester-zone-b';
export const C = 'ingester-zone-c';

export interface Response {
  status: number;
  message: string;
}

export async function responseOf(call: Promise<unknown>): Promise<Response> {
  try {
    await call;
    return { status: 200, message: '' };
  } catch (error: any) {
    if (error.name !== 'ApiError') throw error;
    return { status: error.status, message: error.message };
  }
}

/** One verdict on a write to a StatefulSet's `/scale`. */
export function scaleOnce(world: World, name: string, replicas: number, query = {}) {
  const path = pathOf(WORKLOAD_RESOURCES.StatefulSet, world.namespace, name, 'scale');
  const write = () => world.kube.patch(path, { spec: { replicas } }, { query, ...ADMISSION });
  return responseOf(world.againIfLate(write));
}

/** Rides out 429 as client-go does, and also a deadline that a busy machine has missed. */
export function scaleTo(world: World, name: string, replicas: number, query = {}) {
  return eventually(async () => {
    const response = await scaleOnce(world, name, replicas, query);
    const isRetryable =
      response.status === 429 || /gave no verdict|failed calling/.test(response.message);
    if (isRetryable) throw new Error(response.message);
    return response;
  });
}

/** Each call's pod, repeats included. */
export function callsOf(world: World, wanted: string): string[] {
  return world.kubelet.calls.filter(({ method }) => method === wanted).map(({ pod }) => pod);
}

export function groupHandle(world: World, group = 'ingester') {
  return world.client.workflow.getHandle(`group:${world.namespace}:${group}`);
}

export function groupStatus(world: World, group = 'ingester'): Promise<any> {
  return eventually(() => groupHandle(world, group).query('status'));
}

/** Waits until the group's workflow has seen all its pods available. */
export async function groupKnown(world: World, group = 'ingester'): Promise<void> {
  await eventually(async () => {
    const { zones } = await groupStatus(world, group);
    expect(zones.length).toBeGreaterThan(0);
    expect(zones.filter((zone: any) => zone.available !== zone.replicas)).toEqual([]);
  });
}

/** The namespace's workflows of one type, oldest first. */
export async function workflows(world: World, type: string) {
  const query = `ZonegateNamespace = '${world.namespace}' AND WorkflowType = '${type}'`;
  const found = [];
  for await (const workflow of world.client.workflow.list({ query })) found.push(workflow);
  return found.sort((one, other) => one.startTime.getTime() - other.startTime.getTime());
}

/** Waits until the workflows of one type have ended in just these ways, oldest first. */
export async function expectOutcomes(world: World, type: string, outcomes: string[]) {
  await eventually(async () => {
    const ended = (await workflows(world, type)).map(({ status, searchAttributes }) =>
      status.name === 'RUNNING'
        ? 'running'
        : (searchAttributes.ZonegateOutcome?.[0] ?? status.name),
    );
    expect(ended).toEqual(outcomes);
  });
}

export async function expectEvent(world: World, name: string, reason: string, text: RegExp) {
  await eventually(async () => {
    const event = expect.objectContaining({ reason, message: expect.stringMatching(text) });
    expect(await world.events(name)).toContainEqual(event);
  });
}

export async function lastDownscaleOf(world: World, target: string): Promise<string | undefined> {
  return (await world.get(target)).metadata.annotations?.['grafana.com/last-downscale'];
}

/** Waits until no pod is prepared and none carries a preparation record. */
export async function expectNothingPrepared(world: World): Promise<void> {
  await eventually(async () => {
    const pods = await world.list('pod');
    const withRecord = pods.filter((pod) => pod.metadata.annotations?.['zonegate.io/preparation']);
    expect(withRecord.map((pod) => pod.metadata.name)).toEqual([]);
    expect(world.kubelet.prepared()).toEqual([]);
  });
}

/** A policy that runs after our webhook and denies every shrink of one StatefulSet, until lifted. */
export async function vetoShrinks(world: World, name: string): Promise<() => Promise<void>> {
  const apiVersion = 'admissionregistration.k8s.io/v1';
  const metadata = { name: `${world.namespace}-veto` };
  const count = (object: string) => `(has(${object}.spec.replicas) ? ${object}.spec.replicas : 0)`;
  const rule = {
    apiGroups: ['apps'],
    apiVersions: ['v1'],
    operations: ['UPDATE'],
    resources: ['statefulsets', 'statefulsets/scale'],
    resourceNames: [name],
  };
  const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': world.namespace } };
  const validations = [
    { expression: `${count('object')} >= ${count('oldObject')}`, message: 'vetoed by policy' },
    { expression: `!('probe' in object.metadata.?annotations.orValue({}))`, message: 'in force' },
  ];
  await world.apply(
    {
      apiVersion,
      kind: 'ValidatingAdmissionPolicy',
      metadata,
      spec: { matchConstraints: { namespaceSelector, resourceRules: [rule] }, validations },
    },
    {
      apiVersion,
      kind: 'ValidatingAdmissionPolicyBinding',
      metadata,
      spec: { policyName: metadata.name, validationActions: ['Deny'] },
    },
  );
  const path = pathOf(WORKLOAD_RESOURCES.StatefulSet, world.namespace, name);
  const expectProbe = (status: number) =>
    eventually(async () => {
      const patch = { metadata: { annotations: { probe: 'x' } } };
      const probe = world.kube.patch(path, patch, { query: { dryRun: 'All' } });
      expect((await responseOf(probe)).status).toBe(status);
    });
  await expectProbe(422);
  return async () => {
    await world.remove(
      `validatingadmissionpolicybindings.admissionregistration.k8s.io/${metadata.name}`,
    );
    await expectProbe(200);
  };
}
