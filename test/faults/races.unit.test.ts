import { expect, test } from '@jest/globals';
import type { DownscaleOrder } from '../../rules/ledger.ts';
import { valid } from '../../rules/parsed.ts';
import { released } from '../../rules/permits.ts';
import { hasShrunk, stays } from '../../rules/preparation.ts';
import { reconcile } from '../../rules/reconcile.ts';
import { HOUR_MS } from '../../rules/time.ts';
import type { DownscaleRequest } from '../../rules/verdict.ts';
import { refOf } from '../../rules/workload.ts';
import { ASKED, budget, eviction, NOW_MS, situation, workload, zone } from '../rules/builders.ts';

const SHRINK: DownscaleRequest = {
  kind: 'downscale',
  workload: refOf(workload('a')),
  from: { first: 0, count: 3 },
  to: { first: 0, count: 2 },
  byFollower: false,
  ...ASKED,
};

function grantedOrder(): DownscaleOrder {
  return reconcile(situation(), [SHRINK]).ledger.downscales[0].order;
}

function verdictAfterEviction(pod: string) {
  const budgets = [budget()];
  const { ledger } = reconcile(situation({ budgets }), [eviction(pod)]);
  return reconcile(situation({ budgets, ledger }), [SHRINK]).verdicts[0];
}

test('prepares no pod whose eviction is still in flight', () => {
  expect(verdictAfterEviction('a-2')).toMatchObject({ kind: 'refused', cause: 'busy' });
  expect(verdictAfterEviction('a-0')).toMatchObject({ kind: 'downscaling' });
});

test('counts a shrink that was grown back unseen, if a pod left by it', () => {
  const regrown = { workload: { generation: 3 } };
  const replacement = { uid: 'new', createdAtMs: NOW_MS + 2000 };
  expect(hasShrunk(zone('a', { ...regrown, pods: { 2: replacement } }), grantedOrder())).toBe(true);
  expect(hasShrunk(zone('a', regrown), grantedOrder())).toBe(false);
});

test('undoes no pod while the controller may still act on a count that was taken back', () => {
  const [lagging, current] = [false, true].map((statusIsCurrent) =>
    zone('a', { workload: { statusIsCurrent } }),
  );
  expect(stays(lagging, lagging.pods[2])).toBe(false);
  expect(stays(current, current.pods[2])).toBe(true);
});

test('starts the cooldown for a break-glass shrink during an undo', () => {
  const all = { settings: { minTimeMs: valid(HOUR_MS) } };
  const granted = reconcile(situation({ all }), [SHRINK]).ledger;
  const shrunk = { all, a: { replicas: 2 } };
  const undoing = reconcile(situation({ ...shrunk, ledger: granted }), []).ledger;
  const outcome = { kind: 'failed', reason: 'a-2 did not answer' } as const;
  const ledger = released(undoing, { holder: granted.downscales[0].holder, outcome }, NOW_MS);

  const ofB = { ...SHRINK, workload: refOf(workload('b')) };
  expect(reconcile(situation({ ...shrunk, ledger }), [ofB])).toMatchObject({
    unrecorded: ['a'],
    verdicts: [{ cause: 'cooldown' }],
  });
});

function withRecord(order: DownscaleOrder) {
  const endpoint = { scheme: 'http', port: 80, path: '/' } as const;
  return { preparationRecord: { owner: order.owner, sinceMs: NOW_MS, endpoint, openCallsMs: [] } };
}

test('takes a leaving pod that somebody deleted for no shrink', () => {
  const order = grantedOrder();
  const pods = { 2: { ...withRecord(order), terminating: true } };
  expect(hasShrunk(zone('a', { pods }), order)).toBe(false);
  expect(hasShrunk(zone('a', { pods, workload: { generation: 3 } }), order)).toBe(true);
});

test("undoes a Deployment's pod although a stalled rollout keeps a surplus", () => {
  const surging = zone('a', { workload: { kind: 'Deployment' }, pods: { 3: {} } });
  expect(stays(surging, surging.pods[2], 1000)).toBe(false);
  expect(stays(surging, surging.pods[2], 15_000)).toBe(true);
});
