import { expect, test } from '@jest/globals';
import { ReadOnlyKubeClient } from '../../kube/read-only.ts';
import { pathOf, PODS, STATEFUL_SETS } from '../../kube/resources.ts';
import {
  budget,
  eventually,
  threeZones,
  withCluster,
  withOwnZonegate,
  type World,
  zone,
} from '../support/index.ts';

async function expectObserved(world: World, text: string): Promise<void> {
  await eventually(async () => {
    const observed = (await world.events()).filter(({ reason }) => reason === 'Observed');
    expect(observed.map(({ message }) => message)).toContainEqual(expect.stringContaining(text));
  });
}

async function workflowsOf({ client, namespace }: World): Promise<any[]> {
  const found = [];
  const query = `ZonegateNamespace = "${namespace}"`;
  for await (const workflow of client.workflow.list({ query })) found.push(workflow);
  return found;
}

async function objectsWrittenByZonegate(world: World): Promise<string[]> {
  const lists = await Promise.all(['statefulset', 'pod', 'configmap'].map((k) => world.list(k)));
  const hasOurKey = ({ annotations = {} }) =>
    Object.keys(annotations).some((key) => /^zonegate\.io\/|last-downscale/.test(key));
  return lists
    .flat()
    .filter(({ metadata }) => hasOurKey(metadata) || metadata.name.includes('tracker'))
    .map(({ metadata }) => metadata.name);
}

test.concurrent(
  'records what it would do, does none of it, and hands over to an enforcing installation',
  withOwnZonegate(
    { combined: true, temporal: 'proxied', flags: ['--observe-only', '--zone-tracker=tracker'] },
    async (world) => {
      const locked = { group: null, labels: { 'grafana.com/no-downscale': 'true' } };
      await world.deploy(
        threeZones({ replicas: 2, b: { leader: 'ingester-zone-a' } }),
        budget(),
        zone('locked', { replicas: 2, prepare: false, ...locked }),
      );

      expect(await world.scale('ingester-zone-a', 1)).toMatchObject({ code: 0, stderr: '' });
      await expectObserved(
        world,
        'Would admit the request to shrink ingester-zone-a from 2 to 1: it would first prepare ingester-zone-a-1',
      );
      await expectObserved(
        world,
        'Would shrink ingester-zone-b from 2 to 1: it follows its leader',
      );

      expect(await world.scale('locked', 1)).toMatchObject({
        code: 0,
        stderr: expect.stringMatching(/Zonegate only observes.*no-downscale=true/),
      });
      await world.setImage('ingester-zone-c', 'ingester:2');
      await expectObserved(world, 'Would replace ingester-zone-c-0: outdated.');

      await eventually(async () => {
        const told = (await workflowsOf(world)).map(({ memo }) => [memo.outcome, memo.summary]);
        expect(told).toContainEqual(['would-act', 'Would replace ingester-zone-c-0']);
        expect(told.filter(([outcome]) => outcome === 'would-refuse')).toContainEqual([
          'would-refuse',
          `Would refuse to shrink StatefulSet ${world.namespace}/locked from 2 to 1`,
        ]);
      });
      const workflows = await workflowsOf(world);
      expect(new Set(workflows.map(({ type, taskQueue }) => `${type} ${taskQueue}`))).toEqual(
        new Set([`observation observe:zonegate:${world.namespace}`]),
      );

      // A Temporal that hangs would make an enforcing webhook refuse.
      world.temporalProxy.stall();
      await world.kubelet.pod('ingester-zone-a-0').setReady(false);
      expect(await world.evict('ingester-zone-b-0')).toMatchObject({ status: 201 });
      await expectObserved(world, 'Would refuse to evict ingester-zone-b-0: ingester-zone-a is');
      expect(await (await fetch(`${world.worker.httpUrl}/metrics`)).text()).toContain(
        `zonegate_observations_total{namespace="${world.namespace}",operation="eviction",outcome="would-refuse"} 1`,
      );
      world.temporalProxy.restore();
      await world.kubelet.pod('ingester-zone-a-0').setReady(true);

      await world.settled();
      expect(world.kubelet.calls).toEqual([]);
      expect(await objectsWrittenByZonegate(world)).toEqual([]);
      expect(await world.replicas('ingester-zone-b')).toBe(2);
      expect(world.kubelet.removals.map(({ pod }) => pod)).toEqual([
        'ingester-zone-a-1',
        'locked-1',
        'ingester-zone-b-0',
      ]);

      await world.worker.kill();
      world.worker.args.splice(world.worker.args.indexOf('--observe-only'), 1);
      await world.worker.start();
      await eventually(() => {
        expect(world.kubelet.removals).toContainEqual(
          expect.objectContaining({ pod: 'ingester-zone-b-1', prepared: true }),
        );
      });
      await eventually(async () => {
        expect(await objectsWrittenByZonegate(world)).toEqual(['ingester-zone-b', 'tracker']);
      });
    },
  ),
);

test.concurrent(
  "an observer's client refuses to change a workload or a pod, whatever its rights",
  withCluster(async (world) => {
    await world.deploy(zone('ingester-zone-a', { replicas: 1 }));
    const kube = new ReadOnlyKubeClient(world.kube.config);
    world.cleanup.add(() => kube.close());
    const workload = pathOf(STATEFUL_SETS, world.namespace, 'ingester-zone-a');
    const pod = pathOf(PODS, world.namespace, 'ingester-zone-a-0');

    await expect(kube.patch(workload, { spec: { replicas: 0 } })).rejects.toThrow('forbids PATCH');
    await expect(kube.create(`${pod}/eviction`, {})).rejects.toThrow('forbids POST');
    await expect(kube.remove(pod)).rejects.toThrow('forbids DELETE');
    expect(await kube.get(workload)).toMatchObject({ spec: { replicas: 1 } });
    expect(world.kubelet.removals).toEqual([]);
  }),
);
