import { expect, test } from '@jest/globals';
import {
  A,
  callsOf,
  B,
  expectNothingPrepared,
  expectOutcomes,
  groupStatus,
  lastDownscaleOf,
  scaleOnce,
  scaleTo,
} from '../support/gate.ts';
import {
  eventually,
  sharedZonegate,
  threeZones,
  withOwnZonegate,
  type World,
  zone,
} from '../support/index.ts';

const withZonegate = sharedZonegate();

const TOP = `${A}-2`;
const limit = (timeout: string) => ({ annotations: { 'zonegate.io/prepare-timeout': timeout } });

async function expectStillPreparing(world: World, replicas: number, text: string): Promise<void> {
  await eventually(async () => {
    expect(await scaleOnce(world, A, replicas)).toMatchObject({
      status: 429,
      message: expect.stringContaining(text),
    });
  });
}

test.concurrent(
  'covers a preparation of 20 s with one kubectl scale and one POST',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    world.kubelet.answer(TOP, { method: 'POST', delayMs: 20_000 });
    expect(await world.scale(A, 2)).toMatchObject({ code: 0 });
    await expectOutcomes(world, 'downscale', ['done']);
    expect(world.kubelet.calls).toMatchObject([{ pod: TOP, method: 'POST', status: 204 }]);
  }),
);

test.concurrent(
  'answers 429 near the deadline, names the pod, and goes on preparing',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    const endFault = world.kubelet.answer(TOP, {
      method: 'POST',
      status: 503,
      body: 'replaying\u001b[2J',
    });
    await expectStillPreparing(world, 2, `${TOP} answered 503 "replaying\\u001b[2J"`);
    expect(await world.replicas(A)).toBe(3);

    endFault();
    await eventually(() => expect(world.kubelet.prepared()).toEqual([TOP]));
    // Zonegate never completes a shrink whose caller was told no.
    expect(await world.replicas(A)).toBe(3);
    expect(await scaleTo(world, A, 2)).toMatchObject({ status: 200 });
    await expectOutcomes(world, 'downscale', ['done']);
  }),
);

test.concurrent(
  'retries only the pod that failed',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    world.kubelet.answer(TOP, { method: 'POST', status: 500, times: 2 });
    expect(await scaleTo(world, A, 1)).toMatchObject({ status: 200 });
    expect(callsOf(world, 'POST').sort()).toEqual([`${A}-1`, TOP, TOP, TOP]);
  }),
);

test.concurrent(
  'gives up on a call at the attempt limit, and calls again',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { annotations: { 'zonegate.io/prepare-attempt-timeout': '3s' } }));
    world.kubelet.answer(TOP, { method: 'POST', hang: true, times: 1 });
    expect(await scaleTo(world, A, 2)).toMatchObject({ status: 200 });
    expect(callsOf(world, 'POST')).toEqual([TOP, TOP]);
  }),
);

test.concurrent.each([
  [404, { status: 404 }],
  [405, { status: 405 }],
  [302, { status: 302, redirect: '/ingester/prepare-shutdown' }],
])(
  'fails at once on %d, and undoes the other pod',
  withZonegate(async (world, code: number, how: object) => {
    await world.deploy(zone(A));
    world.kubelet.answer(TOP, { method: 'POST', delayMs: 500, ...how });
    const { status, message } = await scaleTo(world, A, 1);
    expect(status).toBe(403);
    expect(message).toContain(`${TOP} answered ${code}`);

    await expectNothingPrepared(world);
    expect(callsOf(world, 'GET')).toEqual([]);
    expect(callsOf(world, 'DELETE')).toContain(`${A}-1`);
    expect(callsOf(world, 'DELETE')).not.toContain(TOP);
    expect(await lastDownscaleOf(world, A)).toBeUndefined();
  }),
);

test.concurrent(
  'is blocked by a pod that ran and cannot be reached, and names it',
  withZonegate(async (world) => {
    await world.deploy(zone(A, limit('15s')));
    await world.kubelet.pod(TOP).setReachable(false);
    const { status, message } = await scaleTo(world, A, 1);
    expect(status).toBe(403);
    expect(message).toContain(`could not be prepared in 15s: ${TOP} could not be reached`);
    // It never got a POST, so the undo does not wait for it.
    await eventually(async () => expect(await groupStatus(world)).toMatchObject({ permits: [] }));
    await expectNothingPrepared(world);
  }),
);

test.concurrent(
  'waits for a Pending pod on a volume that an earlier pod used',
  withZonegate(async (world) => {
    await world.deploy(zone(A, { claims: true }));
    const claimedAtMs = Date.now();
    world.kubelet.keepPending(TOP);
    await eventually(() => expect(Date.now() - claimedAtMs).toBeGreaterThan(2000));
    const { uid } = world.kubelet.pod(TOP);
    await world.remove(`pod/${TOP}`);
    await eventually(() => expect(world.kubelet.pod(TOP).uid).not.toBe(uid));

    await expectStillPreparing(world, 2, `${TOP} has not started, and its volume may hold data`);
  }),
);

test.concurrent.each(['restarted', 'replaced'])(
  'prepares a pod again that was %s since its POST',
  withZonegate(async (world, how: string) => {
    await world.deploy(zone(A));
    const endFault = world.kubelet.answer(`${A}-1`, { method: 'POST', status: 503 });
    const scaling = scaleTo(world, A, 1);
    await eventually(async () => {
      expect(
        (await world.get(`pod/${TOP}`)).metadata.annotations['zonegate.io/preparation'],
      ).toMatch(/preparedAs/);
    });
    if (how === 'restarted') await world.kubelet.pod(TOP).restartContainer();
    else await world.remove(`pod/${TOP}`);
    // A replacement that has not run yet would need no call.
    await world.settled();
    endFault();

    expect(await scaling).toMatchObject({ status: 200 });
    await expectOutcomes(world, 'downscale', ['done']);
    expect(
      world.kubelet.calls.filter(({ pod, status }) => pod === TOP && status === 204),
    ).toHaveLength(2);
    expect(world.kubelet.removals.findLast(({ pod }) => pod === TOP)).toMatchObject({
      prepared: true,
    });
  }),
);

test.concurrent(
  'prepares a pod again that restarts between the preparation and the yes',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    const endFault = world.kubelet.answer(TOP, { method: 'POST', status: 503 });
    expect(await scaleOnce(world, A, 2)).toMatchObject({ status: 429 });
    endFault();
    await eventually(async () => {
      expect((await world.events(A)).map(({ reason }) => reason)).toContain('Prepared');
    });
    await world.kubelet.pod(TOP).restartContainer();
    expect(world.kubelet.prepared()).toEqual([]);

    expect(await scaleTo(world, A, 2)).toMatchObject({ status: 200 });
    await eventually(() =>
      expect(world.kubelet.removals).toMatchObject([{ pod: TOP, prepared: true }]),
    );
  }),
);

test.concurrent(
  'says no if another zone fails while the pods are being prepared',
  withZonegate(async (world) => {
    await world.deploy(threeZones());
    const endFault = world.kubelet.answer(TOP, { method: 'POST', status: 503 });
    const scaling = scaleTo(world, A, 2);
    await eventually(() => expect(callsOf(world, 'POST')).toContain(TOP));
    await world.kubelet.pod(`${B}-1`).setReady(false);
    endFault();
    expect(await scaling).toMatchObject({
      status: 403,
      message: expect.stringContaining(`${B}-1 is not ready`),
    });
    expect(await world.replicas(A)).toBe(3);
  }),
);

test.concurrent(
  'reads only the start of an endless reply',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    world.kubelet.answer(TOP, { method: 'POST', status: 404, bodyBytes: 2 ** 32 });
    const { status, message } = await scaleTo(world, A, 2);
    expect(status).toBe(403);
    expect(message.length).toBeLessThan(1000);
  }),
);

test.concurrent(
  'reaches pods by DNS name for a service mesh',
  withOwnZonegate(
    { combined: true, podProxy: true, workerFlags: ['--pod-address=dns'] },
    async (world) => {
      await world.deploy(zone(A));
      expect(await scaleTo(world, A, 2)).toMatchObject({ status: 200 });
      expect(world.kubelet.calls).toMatchObject([{ pod: TOP, method: 'POST', status: 204 }]);
    },
  ),
);
