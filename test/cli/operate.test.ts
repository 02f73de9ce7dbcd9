import { expect, jest, test } from '@jest/globals';
import { run as pause } from '../../cli/pause/pause.ts';
import { createContext } from '../../context/context.ts';
import { pathOf, PODS } from '../../kube/resources.ts';
import { createLog } from '../../runtime/log.ts';
import { sealedEnvironment, spawnGuarded } from '../../sandbox/command.ts';
import { ZONEGATE_MAIN } from '../../sandbox/paths.ts';
import { reservePort } from '../../sandbox/ports.ts';
import { groupKnown, groupStatus } from '../support/gate.ts';
import {
  deployment,
  eventually,
  sharedZonegate,
  threeZones,
  type World,
  zone,
} from '../support/index.ts';
import { expectGolden, masked, PATIENT, transcript, untilStatus, zonegate } from './support.ts';

const withZonegate = sharedZonegate();

/** A policy that denies the mark on one pod. Returns once it is in force. */
async function vetoMark(world: World, pod: string): Promise<void> {
  const apiVersion = 'admissionregistration.k8s.io/v1';
  const metadata = { name: `${world.namespace}-veto` };
  const rule = { apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'] };
  const matchConstraints = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': world.namespace } },
    resourceRules: [{ ...rule, resources: ['pods'], resourceNames: [pod] }],
  };
  const expression = `!('zonegate.io/rotate' in object.metadata.?annotations.orValue({}))`;
  const policy = { matchConstraints, validations: [{ expression, message: 'vetoed' }] };
  const binding = { policyName: metadata.name, validationActions: ['Deny'] };
  await world.apply(
    { apiVersion, kind: 'ValidatingAdmissionPolicy', metadata, spec: policy },
    { apiVersion, kind: 'ValidatingAdmissionPolicyBinding', metadata, spec: binding },
  );
  const path = pathOf(PODS, world.namespace, pod);
  const mark = { metadata: { annotations: { 'zonegate.io/rotate': 'true' } } };
  await eventually(() =>
    expect(world.kube.patch(path, mark, { query: { dryRun: 'All' } })).rejects.toThrow('vetoed'),
  );
}

test.concurrent(
  'plans a shrink, then shows it in the status and the history',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 3, chained: true, cooldown: '12h' }));
    await untilStatus(world, ({ zones }) => expect(zones).toHaveLength(3));
    const plan = await world.cli('plan', 'sts/ingester-zone-a', '--replicas=2', PATIENT);
    expectGolden('plan', transcript(plan));
    expect(world.kubelet.calls).toEqual([]);

    expect(await world.scale('ingester-zone-a', 2)).toMatchObject({ code: 0 });
    await untilStatus(world, ({ running, waits }) => {
      expect(running).toEqual([`follow:${world.namespace}:ingester-zone-b:down`]);
      expect(waits[0]).toMatchObject({ cause: 'cooldown' });
    });
    await eventually(async () => {
      expectGolden('status', transcript(await world.cli('status', PATIENT)));
    });
    await eventually(async () => {
      const history = await world.cli('history', 'ingester', PATIENT);
      expectGolden(
        'history',
        transcript(history).replace(/ {3}(\d+m?s|\d+m(\d+s)?) /g, '   LENGTH '),
      );
    });
  }),
);

test.concurrent(
  'pauses and resumes, while a watch shows each change as plain text',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 1 }));
    await untilStatus(world, ({ zones }) =>
      expect(zones.map((z: any) => z.available)).toEqual([1, 1, 1]),
    );
    const connection = [
      `--kubeconfig=${world.kubeconfig}`,
      `--temporal-address=${world.temporalAddress}`,
    ];
    const args = [ZONEGATE_MAIN, 'status', '-w', '-n', world.namespace, PATIENT, ...connection];
    const watch = spawnGuarded(process.execPath, args, 'pipe', sealedEnvironment());
    world.cleanup.add(() => watch.kill());
    let watched = '';
    watch.stdout?.on('data', (chunk) => (watched += chunk));
    await eventually(() => expect(watched).toContain('ingester-zone-c'));

    const reason = '--reason=disk \u001b[2J\u009b full';
    const paused = await world.cli('pause', 'ingester', reason, '--for=2h', PATIENT);
    expectGolden('pause', transcript(paused));
    await expect(world.patch('ingester-zone-a', { spec: { replicas: 0 } })).rejects.toThrow(
      'is paused',
    );
    const json = (await world.cli('status', 'ingester', '-ojson', PATIENT)).stdout;
    const { paused: pause } = JSON.parse(json);
    expect(pause.reason).toBe('disk \u001b[2J\u009b full');
    expect(Date.parse(pause.until) - Date.parse(pause.since)).toBe(7_200_000);
    expect(json.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
    await eventually(() => expect(watched).toContain('is paused'));

    expect(await world.cli('resume', '--all', PATIENT)).toMatchObject({
      code: 0,
      stdout: 'Group ingester has resumed.\n',
    });
    await eventually(() => expect(watched.match(/^Group/gm)).toHaveLength(3));
    await eventually(() => expectGolden('watch', masked(watched)));
  }),
);

test.concurrent(
  'rotates the pods that a selector chooses, and hurries through the soak',
  withZonegate(async (world) => {
    const annotations = { 'zonegate.io/rotation-zone-soak': '6h' };
    const chosen = { podLabels: { disk: 'old' } };
    await world.deploy(
      threeZones({ replicas: 1, annotations, a: chosen, c: chosen }),
      deployment('querier', { replicas: 1, prepare: false, ...chosen }),
    );
    await untilStatus(world, ({ zones }) => expect(zones).toHaveLength(3));

    const rotating = world.cli('rotate', '-l', 'disk=old', '--wait', PATIENT);
    await untilStatus(world, ({ waits }) => expect(waits).toMatchObject([{ cause: 'soak' }]));
    expect(world.kubelet.removals).toHaveLength(1);
    expectGolden('hurry', transcript(await world.cli('hurry', 'ingester', PATIENT)));

    const { stderr, ...result } = await rotating;
    expectGolden('rotate', transcript({ ...result, stderr: '' }));
    expect(stderr).toMatch(/^Leaving out 1 pod: querier-.* belongs to no StatefulSet of a group/);
    expect(stderr).toMatch(/Replaced 2 of 2\.\n$/);
    expect(world.kubelet.removals.map(({ pod }) => pod).sort()).toEqual([
      'ingester-zone-a-0',
      'ingester-zone-c-0',
    ]);
  }),
);

test.concurrent(
  "rotates a node's pods, and owns up to a dry run, a denied mark and a timeout",
  withZonegate(async (world) => {
    // -A also sees the groups of other tests, so this one's name is its own.
    const name = world.namespace;
    const [a, b] = [`${name}-zone-a-0`, `${name}-zone-b-0`];
    await world.deploy(threeZones({ name, replicas: 1 }));
    await eventually(async () => expect((await groupStatus(world, name)).zones).toHaveLength(3));
    const [onA, onB] = [a, b].map((pod) => world.kubelet.pod(pod).nodeName);
    const connection = [
      `--kubeconfig=${world.kubeconfig}`,
      `--temporal-address=${world.temporalAddress}`,
    ];
    const anywhere = (...args: string[]) => zonegate([...args, '-A', PATIENT, ...connection]);

    // An empty name must not stand for the pods that have no node yet.
    world.kubelet.keepPending(/^unplaced/);
    await world.apply(zone('unplaced-zone-a', { replicas: 1 }));
    await eventually(() => world.get('pod/unplaced-zone-a-0'));
    const results = [
      await anywhere('status', name),
      await world.cli('rotate', `--node=node/${onA},`, '--dry-run', PATIENT),
    ];
    expect((await world.get(`pod/${a}`)).metadata.annotations).toBeUndefined();

    await vetoMark(world, b);
    world.kubelet.keepTerminating(a);
    results.push(await anywhere('rotate', `--node=${onA}`, `--node=${onB}`));
    expect((await world.get(`pod/${b}`)).metadata.annotations).toBeUndefined();
    await eventually(() => expect(world.kubelet.removals).toMatchObject([{ pod: a }]));
    expectGolden('rotate-node', results.map(transcript).join(''));

    const late = await world.cli('rotate', `${name}-zone-c-0`, '--timeout=1s', PATIENT);
    expect(late).toMatchObject({ code: 1, stdout: `pod/${name}-zone-c-0 marked for rotation\n` });
    expect(late.stderr).toContain(`After 1s, still waiting for ${name}-zone-c-0.`);
  }),
);

test.concurrent(
  'answers a mistake with one line, and starts or marks nothing',
  withZonegate(async (world) => {
    await world.deploy(
      zone('ingester-zone-a', { replicas: 1 }),
      zone('store-zone-a', { replicas: 1 }),
    );
    const nowhere = `--temporal-address=127.0.0.1:${await reservePort()}`;
    const results = [
      await world.cli('pause', 'ingestor', PATIENT),
      await world.cli('rotate', 'pod/ingester-zone-a-0', 'ingester-zone-a-7', PATIENT),
      await zonegate([
        'status',
        `--kubeconfig=${world.kubeconfig}`,
        '-n',
        world.namespace,
        nowhere,
        '--request-timeout=1h',
      ]),
    ];
    expectGolden('mistakes', results.map(transcript).join(''));

    const mistyped = world.client.workflow.getHandle(`group:${world.namespace}:ingestor`);
    await expect(mistyped.describe()).rejects.toThrow('not found');
    expect((await world.get('pod/ingester-zone-a-0')).metadata.annotations).toBeUndefined();
  }),
);

test.concurrent(
  'says which groups it paused when the signal to another one fails',
  withZonegate(async (world) => {
    await world.deploy(['cache', 'store'].flatMap((name) => threeZones({ name, replicas: 1 })));
    await Promise.all([groupKnown(world, 'cache'), groupKnown(world, 'store')]);
    const { namespace, temporalAddress } = world;
    const settings: any = { namespaces: [namespace], temporalAddress };
    const context = createContext(settings, world.kube, createLog('silent'));
    world.cleanup.add(() => context.temporal.close());
    const { workflow } = context.temporal.client;
    const getHandle = workflow.getHandle.bind(workflow);
    const failing: any = { signal: () => Promise.reject(new Error('rate limit exceeded')) };
    workflow.getHandle = (id) => (id.endsWith(':cache') ? failing : getHandle(id));
    const write = jest.spyOn(process.stdout, 'write').mockReturnValue(true);
    world.cleanup.add(() => write.mockRestore());

    const pausing = pause({ ...context, timeoutMs: 60_000 }, undefined, { all: true });
    await expect(pausing).rejects.toThrow(/^Group cache may not have got .*rate limit exceeded/);
    expect(write).toHaveBeenCalledWith(expect.stringMatching(/^Group store is paused/));
  }),
);
