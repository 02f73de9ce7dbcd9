import { expect, test } from '@jest/globals';
import { valid } from '../../rules/parsed.ts';
import { refuse } from '../../rules/verdict.ts';
import { PrepareDownscaleHandler } from '../../webhook/downscale.ts';
import { NAMESPACE, PENDING, situation, uidOf } from '../rules/builders.ts';
import { zone } from '../support/manifests.ts';

const RUNNING = {};

function follower(replicas: number, readyReplicas: number) {
  const manifest = zone('b', { replicas, group: 'ingester', leader: 'a' });
  const identity = { namespace: NAMESPACE, uid: uidOf('b'), resourceVersion: '1', generation: 1 };
  const metadata = { ...manifest.metadata, ...identity };
  return JSON.parse(JSON.stringify({ ...manifest, metadata, status: { readyReplicas } }));
}

/** Zone b goes from 3 to 2. Each read of the cluster finds its top pod in the next state. */
async function outcomeOf(leaderCount: number, readyReplicas: number, topPod: object[]) {
  const stored = follower(3, readyReplicas);
  const read = () => {
    const pods = { 2: topPod.length > 1 ? topPod.shift()! : topPod[0] };
    return situation({ a: { replicas: leaderCount }, b: { pods } }).snapshot;
  };
  const context: any = {
    kube: { get: async () => stored },
    events: { normal: () => undefined, warning: () => undefined },
    settings: {},
  };
  const reader: any = {
    zoneGroups: async () => valid([]),
    group: async () => read(),
    zone: async () => read().zones[1],
  };
  const gate: any = { ask: async () => refuse('zone-disrupted', 'c is in a rollout') };
  const request = {
    uid: 'request-1',
    operation: 'UPDATE',
    resource: { group: 'apps', resource: 'statefulsets' },
    subResource: '',
    namespace: NAMESPACE,
    name: 'b',
    userInfo: { username: 'gitops' },
    oldObject: stored,
    object: follower(2, readyReplicas),
  };
  const handler = new PrepareDownscaleHandler(context, reader, gate);
  return (await handler.answer(request, {} as any)).outcome;
}

test.each([
  ['has run', 2, 3, [RUNNING], 'pinned'],
  ['never ran', 2, 2, [PENDING], 'admitted'],
  ['never ran, and the leader still wants it', 3, 2, [PENDING], 'pinned'],
  ['starts during the request', 2, 2, [PENDING, RUNNING], 'pinned'],
  ['was replaced, and the status still counts it as ready', 2, 3, [PENDING], 'pinned'],
])(
  'never refuses an update that lowers a follower whose top pod %s',
  async (_, leaderCount, readyReplicas, topPod, outcome) => {
    expect(await outcomeOf(leaderCount, readyReplicas, topPod)).toBe(outcome);
  },
);
