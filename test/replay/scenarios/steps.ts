import { expect } from '@jest/globals';
import { Client, Connection, type WorkflowHandle } from '@temporalio/client';
import { groupKnown } from '../../support/gate.ts';
import { eventually, type World } from '../../support/index.ts';
import { PADDING_SIGNAL, padHistory } from '../../support/padding.ts';
import { saveHistory, scrubbed } from '../history-files.ts';
import { Run } from '../run.ts';
import { WAITS } from '../waits.ts';

export async function save(name: string, handle: WorkflowHandle): Promise<void> {
  saveHistory(name, scrubbed(await handle.fetchHistory()));
}

/** Waits until `check` passes, and saves the history as it is then, by the name that it returns. */
function saveOnce(handle: WorkflowHandle, check: (run: Run) => string): Promise<void> {
  return eventually(async () => {
    const history = scrubbed(await handle.fetchHistory());
    saveHistory(check(new Run(history)), history);
  });
}

/** Saves the history once it has taken the patch. */
export function expectPatched(name: string, handle: WorkflowHandle, patch: string): Promise<void> {
  return saveOnce(handle, (run) => {
    expect(run.patches).toContain(patch);
    return name;
  });
}

/** Saves the history once it shows one of `WAITS`. */
export function expectRecorded(handle: WorkflowHandle, wait: string): Promise<void> {
  return saveOnce(handle, (run) => {
    if (!WAITS[run.type][wait](run)) throw new Error(`${handle.workflowId} is not ${wait}`);
    return `${run.type}-${wait}`;
  });
}

/** Records the end of this run and the start of the next. `wake` makes the workflow look up. */
export async function expectContinued(
  world: World,
  handle: WorkflowHandle,
  wake: () => Promise<unknown> = () => handle.signal(PADDING_SIGNAL),
): Promise<void> {
  const { runId } = await handle.describe();
  await padHistory(handle);
  await wake();
  const channelArgs = { 'grpc.max_receive_message_length': -1 };
  const connection = Connection.lazy({ address: world.temporalAddress, channelArgs });
  world.cleanup.add(() => connection.close());
  const first = new Client({ connection }).workflow.getHandle(handle.workflowId, runId);
  await expectRecorded(first, 'continuing-as-new');
  await expectRecorded(handle, 'continued');
}

export async function deployZones(world: World, ...manifests: Parameters<World['deploy']>) {
  await world.deploy(...manifests);
  await groupKnown(world);
}

/** The keys of a zone that mirrors a ReplicaTemplate, and retires its pods for `delay`. */
export function mirrorKeys(template: string, delay: string) {
  const mirror = 'grafana.com/rollout-mirror-replicas-from-resource';
  return {
    [`${mirror}-name`]: template,
    [`${mirror}-kind`]: 'ReplicaTemplate',
    [`${mirror}-api-version`]: 'rollout-operator.grafana.com/v1',
    'grafana.com/rollout-delayed-downscale': delay,
    'grafana.com/rollout-prepare-delayed-downscale-url':
      'http://pod:8080/ingester/prepare-instance-ring-downscale',
  };
}

/** Sets the one endpoint of the Service `etcd`. */
export function setEndpointReady(world: World, ready: boolean) {
  return world.apply({
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { name: 'etcd', labels: { 'kubernetes.io/service-name': 'etcd' } },
    addressType: 'FQDN',
    endpoints: [{ addresses: ['etcd-0.etcd.invalid'], conditions: { ready } }],
  });
}
