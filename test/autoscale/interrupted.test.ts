import { once } from 'node:events';
import { expect, test } from '@jest/globals';
import { sealedEnvironment, spawnGuarded } from '../../sandbox/command.ts';
import { ZONEGATE_MAIN } from '../../sandbox/paths.ts';
import { TcpProxy } from '../../sandbox/tcp-proxy.ts';
import { A, expectNothingPrepared, groupKnown, vetoShrinks } from '../support/gate.ts';
import {
  autoscaler,
  eventually,
  servers,
  sharedZonegate,
  uniqueName,
  type World,
  zone,
} from '../support/index.ts';

const QUEUE = `--task-queue=${uniqueName('interrupted')}`;
const withZonegate = sharedZonegate({
  spareNamespaces: 2,
  flags: [QUEUE],
  workerFlags: ['--write-timeout=10s'],
});

const HOLD_KEY = 'zonegate.io/hold';
const HPA = `horizontalpodautoscalers.autoscaling/${A}`;

function holdOf(world: World) {
  return world.client.workflow.getHandle(`hold:${world.namespace}:statefulset/${A}`);
}

/** Starts `scale --for` from 3 to 2, and returns while the leaving pod keeps the write waiting. */
async function startShrink(world: World) {
  await groupKnown(world);
  const temporal = await TcpProxy.start([servers().temporalPort]);
  world.cleanup.add(() => temporal.stop());
  const letPrepare = world.kubelet.answer(`${A}-2`, { method: 'POST', hang: true });
  const args = [
    ...[ZONEGATE_MAIN, 'scale', `sts/${A}`, '--replicas=2', '--for=1h', '--wait', QUEUE],
    ...[`--kubeconfig=${world.kubeconfig}`, `--namespace=${world.namespace}`],
    `--temporal-address=${temporal.address}`,
  ];
  const child = spawnGuarded(process.execPath, args, 'pipe', sealedEnvironment());
  world.cleanup.add(() => child.kill('SIGKILL'));
  let stderr = '';
  child.stderr!.on('data', (chunk) => (stderr += chunk));
  const ended = once(child, 'close').then(([code]) => ({ code, stderr }));
  await eventually(() => expect(world.kubelet.called('POST')).toEqual([`${A}-2`]));
  return { child, ended, temporal, letPrepare };
}

/** The same, but returns when the count is stored and nothing more has reached Temporal. */
async function stopAfterWrite(world: World) {
  const command = await startShrink(world);
  command.temporal.stall();
  command.letPrepare();
  await eventually(async () => expect(await world.replicas(A)).toBe(2));
  return command;
}

test.concurrent.each(['SIGINT', 'SIGKILL'] as const)(
  'holds a count that was stored just before %s',
  withZonegate(async (world, signal) => {
    await world.deploy(zone(A));
    const { child, ended } = await stopAfterWrite(world);
    child.kill(signal);
    await ended;
    await eventually(async () => {
      const status = { phase: 'holding', terms: { replicas: 2 } };
      expect(await holdOf(world).query('status')).toMatchObject(status);
    });
    await holdOf(world).signal('release');
    await eventually(async () => expect(await world.replicas(A)).toBe(3));
  }),
);

test.concurrent(
  'pins an HPA to a lower count that is stored after Ctrl-C, or puts the count back',
  withZonegate(async (world) => {
    await world.deploy(zone(A), autoscaler(zone(A), 1, 4));
    const { child, ended, temporal } = await stopAfterWrite(world);
    child.kill('SIGINT');
    temporal.restore();
    await ended;
    await eventually(async () => {
      const { minReplicas, maxReplicas } = (await world.get(HPA)).spec;
      const both = [2, 2, 2];
      const neither = [3, 1, 4];
      expect([both, neither]).toContainEqual([await world.replicas(A), minReplicas, maxReplicas]);
    });
  }),
);

test.concurrent(
  'puts a lower count back when Temporal cannot be told to pin its HPA',
  withZonegate(async (world) => {
    await world.deploy(zone(A), autoscaler(zone(A), 1, 4));
    const { ended } = await stopAfterWrite(world);
    expect(await ended).toMatchObject({ code: 1, stderr: expect.stringMatching(/back at 3/) });
    expect(await world.replicas(A)).toBe(3);
    expect((await world.get(HPA)).spec).toMatchObject({ minReplicas: 1, maxReplicas: 4 });
  }),
);

test.concurrent(
  'leaves neither a count nor a hold after Ctrl-C in mid-preparation',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    const { child, ended, letPrepare } = await startShrink(world);
    child.kill('SIGINT');
    expect(await ended).toMatchObject({ code: 1, stderr: expect.stringMatching(/Interrupted/) });
    letPrepare();
    expect(await holdOf(world).result()).toMatchObject({ kind: 'released' });
    await expectNothingPrepared(world);
    const { metadata, spec } = await world.get(A);
    expect([spec.replicas, metadata.labels[HOLD_KEY]]).toEqual([3, undefined]);
  }),
);

test.concurrent(
  'leaves no hold where the write is refused after the preparation',
  withZonegate(async (world) => {
    await world.deploy(zone(A));
    const { ended, letPrepare } = await startShrink(world);
    await vetoShrinks(world, A);
    letPrepare();
    expect(await ended).toMatchObject({ code: 1, stderr: expect.stringMatching(/vetoed/) });
    await eventually(async () => {
      expect((await holdOf(world).describe()).status.name).toBe('COMPLETED');
    });
    const { metadata, spec } = await world.get(A);
    expect([spec.replicas, metadata.labels[HOLD_KEY]]).toEqual([3, undefined]);
  }),
);
