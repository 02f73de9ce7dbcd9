import { expect, test } from '@jest/globals';
import { Undo } from '../../activities/undo.ts';
import { ApiError } from '../../kube/client.ts';
import { valid } from '../../rules/parsed.ts';
import { zone } from '../rules/builders.ts';

const owner = 'downscale:a';
const endpoint = { scheme: 'http', port: 8080, path: '/prepare' } as const;

// The read that ends the undo decides which volumes keep a mark. In this one the pod seems to stay.
test.each<[string, 'restart' | undefined, number]>([
  ['before its DELETE', undefined, 0],
  ['during its DELETE', undefined, 1],
  ['before it is marked for a restart', 'restart', 0],
])('reads the zone again if a pod goes %s', async (_, how, patchesBeforeGone) => {
  const preparationRecord = { owner, sinceMs: 0, endpoint, openCallsMs: [] };
  const grownBack = zone('a', {
    workload: { claimTemplates: ['data'] },
    settings: { preparation: valid({ endpoint, undo: how }) },
    pods: { 2: { terminating: true, preparationRecord } },
  });
  const { namespace, name, uid } = grownBack.pods[2];
  const creationTimestamp = new Date().toISOString();
  const patch = async (_path, { metadata }) => {
    if (patchesBeforeGone-- <= 0) throw new ApiError(404, 'not found');
    const identity = { namespace, name, uid, creationTimestamp, resourceVersion: '2' };
    // It has no address, so the DELETE fails at once.
    return { metadata: { ...metadata, ...identity }, spec: { containers: [] }, status: {} };
  };
  const worker = { pods: {}, limits: { prepareLimitMs: 60_000 } };
  const context: any = { kube: { find: async () => undefined, patch }, worker };
  const undo = new Undo(context, { order: { owner } } as any, Date.now());

  expect(await undo.advance(grownBack)).toBe(false);
  expect(await undo.advance(zone('a'))).toBe(true);
});
