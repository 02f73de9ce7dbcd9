import { expect, test } from '@jest/globals';
import { parseZoneGroup } from '../../kube/zone-group.ts';
import { invalid, valid } from '../../rules/parsed.ts';
import { EvictionHandler } from '../../webhook/eviction.ts';

const UNKNOWN = invalid('the ZoneGroups in mimir may not be read');

const range = { first: 0, count: 1 };
const workload = { kind: 'StatefulSet', namespace: 'mimir', name: 'zone-a', uid: 'deleted' };
const podLabels = { name: 'zone-a' };
const zone = { workload, podLabels, range, ran: range, minReadyMs: 0, minTimeMs: 0, release: 0 };
const state = {
  data: { 'memory.ingester': JSON.stringify({ zones: [zone], acknowledgedMembers: [] }) },
};

/** Evicts a running pod that has no owner. */
async function evict(labels: object, zoneGroups: unknown) {
  const metadata = { name: 'zone-a-0', namespace: 'mimir', uid: 'orphan', labels };
  const pod = { metadata, spec: { containers: [{ name: 'app' }] }, status: { phase: 'Running' } };
  let stateReads = 0;
  const kube = {
    list: () => Promise.resolve([]),
    find: (path: string) => Promise.resolve(path.includes('/pods/') ? pod : ++stateReads && state),
  };
  const reader = { zoneGroups: () => Promise.resolve(zoneGroups) };
  const request = {
    operation: 'CREATE',
    resource: { resource: 'pods' },
    subResource: 'eviction',
    ...metadata,
  };
  const handler = new EvictionHandler({ kube } as any, reader as any, {} as any);
  return { ...(await handler.answer(request as any, {} as any)), stateReads };
}

test.each([[{ 'rollout-group': 'ingester' }], [podLabels]])(
  'refuses to evict an orphan with the labels %j while ZoneGroups are unknown',
  async (labels) => {
    const refused = { code: 429, reason: expect.stringContaining('may not be read') };
    expect(await evict(labels, UNKNOWN)).toMatchObject(refused);
  },
);

test('lets a pod of no group go while ZoneGroups are unknown', async () => {
  expect(await evict({ name: 'debug' }, UNKNOWN)).toMatchObject({ allowed: true });
});

test('reads zonegate-state once, however many ZoneGroups there are', async () => {
  const zoneGroups = ['cache', 'gateway', 'ingester'].map((name) =>
    parseZoneGroup({ metadata: { namespace: 'mimir', name } }),
  );
  expect(await evict(podLabels, valid(zoneGroups))).toMatchObject({
    reason: expect.stringContaining('ZoneGroup ingester'),
    stateReads: 1,
  });
});
