import { text } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import { pathOf, STATEFUL_SETS } from '../../kube/resources.ts';
import { Transport } from '../../kube/transport.ts';
import { sleep } from '../../runtime/wait.ts';
import { ApiProxy } from '../support/api-proxy.ts';
import { A, groupKnown } from '../support/gate.ts';
import { eventually, threeZones, withOwnZonegate, type World, zone } from '../support/index.ts';

// Each answer must beat the API server's 10 s, so no other file runs beside this one.
const PROXIED = { combined: true, start: false };
const PATIENCE_MS = 150_000;
const PASSED = { status: 200 };

/** Asks again after each 429, and gives the first other answer. No client's retry hides any. */
async function shrinkPast429s(world: World, name: string, replicas: number) {
  const transport = new Transport(world.kube.config);
  world.cleanup.add(() => transport.close());
  const deadlineMs = Date.now() + PATIENCE_MS;
  for (;;) {
    const response = await transport.send({
      method: 'PATCH',
      path: pathOf(STATEFUL_SETS, world.namespace, name, 'scale'),
      body: { spec: { replicas } },
      contentType: 'application/merge-patch+json',
      signal: AbortSignal.timeout(60_000),
    });
    const { message } = JSON.parse(await text(response));
    const status = response.statusCode;
    if (status !== 429 || Date.now() > deadlineMs) return { status, message };
    await sleep(1000);
  }
}

function expectLeftPrepared(world: World, pods: string[]): Promise<void> {
  return eventually(() => {
    const left = world.kubelet.removals.map(({ pod, prepared }) => [pod, prepared]);
    expect(Object.fromEntries(left)).toEqual(Object.fromEntries(pods.map((pod) => [pod, true])));
  });
}

test.concurrent(
  'admits a shrink that is asked again while every API call takes 2 s',
  withOwnZonegate(PROXIED, async (world) => {
    const proxy = await ApiProxy.startZonegate(world);
    await world.deploy(threeZones({ replicas: 2, claims: true }));
    await groupKnown(world);
    proxy.delayMs = 2000;
    expect(await shrinkPast429s(world, A, 1)).toEqual(PASSED);
    await expectLeftPrepared(world, [`${A}-1`]);
  }),
);

test.concurrent(
  'lets each kubectl scale through while the API server throttles every fifth call',
  withOwnZonegate(PROXIED, async (world) => {
    const proxy = await ApiProxy.startZonegate(world);
    const groups = ['ingester', 'store', 'cache'];
    await world.deploy(groups.map((group) => zone(`${group}-zone-a`, { claims: true })));
    for (const group of groups) await groupKnown(world, group);
    proxy.throttleEvery = 5;
    const results = await Promise.all(groups.map((group) => world.scale(`${group}-zone-a`, 2)));
    expect(results).toMatchObject(groups.map(() => ({ code: 0, stderr: '' })));
    expect(proxy.calls.filter(({ isThrottled }) => isThrottled)).not.toEqual([]);
    await expectLeftPrepared(
      world,
      groups.map((group) => `${group}-zone-a-2`),
    );
  }),
);

test.concurrent(
  'admits all of 30 groups that shrink at once, and until then only asks them to try again',
  withOwnZonegate({ combined: true }, async (world) => {
    const names = Array.from({ length: 30 }, (_, index) => `burst-${index}-zone-a`);
    await world.deploy(names.map((name) => zone(name, { replicas: 1, claims: true })));
    const answers = await Promise.all(names.map((name) => shrinkPast429s(world, name, 0)));
    expect(answers).toEqual(names.map(() => PASSED));
    await expectLeftPrepared(
      world,
      names.map((name) => `${name}-0`),
    );
  }),
);
