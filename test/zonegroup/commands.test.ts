import { expect, test } from '@jest/globals';
import { PATIENT } from '../cli/support.ts';
import { A, B, C, expectNothingPrepared, groupKnown } from '../support/gate.ts';
import { eventually, IMAGE, sharedZonegate, threeZones } from '../support/index.ts';
import {
  chartZones,
  countsOf,
  deployGroup,
  expectStatus,
  ingesters,
  podsOn,
  removedPods,
  setSpec,
  ZONE_GROUP,
} from './steps.ts';

const withZonegate = sharedZonegate({ spareNamespaces: 0 });

const failure = (text: RegExp) => ({ code: 1, stderr: expect.stringMatching(text) });

test.concurrent(
  'plans, approves and waits for a release',
  withZonegate(async (world) => {
    const run = (command: string, ...args: string[]) =>
      world.cli(command, 'ingester', ...args, PATIENT);
    const rotation = { canary: {}, approval: 'Manual' };
    await deployGroup(world, chartZones({ replicas: 1 }), ingesters({ rotation }));
    expect(await run('approve')).toMatchObject(failure(/no release to approve/));

    for (const name of [A, B, C]) await world.setImage(name, 'ingester:2');
    const { revision } = await expectStatus(world, { wait: expect.stringMatching(/approval/) });
    const [status, plan, late, other] = await Promise.all([
      run('status'),
      run('plan'),
      run('wait', '--timeout=1s'),
      run('approve', '--revision=other'),
    ]);
    expect(status.stdout).toContain(revision);
    expect(plan.stdout).toMatch(/approv.*zone-b-0.*zone-c-0/s);
    expect(late).toMatchObject(failure(/has not settled after 1s: .*needs an approval/));
    expect(other).toMatchObject(failure(/Nothing was approved/));

    const waiting = run('wait', '--timeout=2m');
    expect((await run('approve')).stdout).toBe(`Approved release ${revision} of ingester.\n`);
    const { code, stdout, stderr } = await waiting;
    expect([code, stdout || stderr]).toEqual([0, 'Group ingester has settled.\n']);
    expect(await podsOn(world, 'ingester:2')).toHaveLength(3);

    world.kubelet.keepCrashing({ image: 'ingester:bad' });
    await world.setImage(A, 'ingester:bad');
    expect(await run('wait', '--timeout=2m')).toMatchObject(
      failure(/has stalled at .*zone-a-0 has crashed/),
    );
  }),
);

test.concurrent(
  'waits for a change to the workloads of a group that has no ZoneGroup',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ replicas: 1 }));
    await groupKnown(world);
    world.kubelet.startDelayMs = 1500;
    for (const name of [A, B, C]) await world.setImage(name, 'ingester:2');
    expect(await world.cli('wait', 'ingester', PATIENT)).toMatchObject({ code: 0 });
    expect(await podsOn(world, IMAGE)).toEqual([]);
    expect(world.kubelet.pods().filter(({ ready }) => ready)).toHaveLength(3);
  }),
);

test.concurrent(
  'scales through the ZoneGroup, cancels, and says what asks again',
  withZonegate(async (world) => {
    await deployGroup(world, chartZones(), ingesters({ replicas: 3 }));
    const cancel = () => world.cli('cancel', 'ingester', PATIENT);
    expect(await cancel()).toMatchObject(failure(/no shrink to cancel/));
    world.kubelet.answer(`${A}-1`, { method: 'POST', status: 503 });
    const scaled = await world.cli('scale', `sts/${A}`, '--replicas=1');
    expect(scaled.stderr).toMatch(/follows ZoneGroup\/ingester, so that is the target/);
    await eventually(() => expect(world.kubelet.prepared()).toEqual([`${A}-2`]));
    expect((await world.get(ZONE_GROUP)).spec.replicas).toBe(1);

    const { code, stdout } = await cancel();
    expect(stdout).toMatch(/Cancelled the shrink of ingester-zone-a to 1\. .*ZoneGroup.*resume/);
    expect(code).toBe(0);
    await expectNothingPrepared(world);
    expect(await world.cli('wait', 'ingester', PATIENT)).toMatchObject(failure(/was cancelled/));
    await setSpec(world, { replicas: 3 });
    await expectStatus(world, { phase: 'Settled' });
    expect(await countsOf(world)).toEqual([3, 3, 3]);
  }),
);

test.concurrent(
  'moves a group off a node pool, a zone at a time, and no pod twice',
  withZonegate(async (world) => {
    await deployGroup(world, chartZones({ replicas: 2 }), ingesters());
    const pool = `old-${world.namespace}`;
    const names = ['a', 'b', 'c'].flatMap((zone) =>
      world.kubelet.nodeNames(`zone-${zone}`).slice(1),
    );
    for (const name of names) await world.patch(`node/${name}`, { metadata: { labels: { pool } } });
    const onPool = async () =>
      (await world.list('pod')).flatMap(({ metadata, spec }) =>
        names.includes(spec.nodeName) ? metadata.name : [],
      );
    const moving = await onPool();
    expect(moving.length).toBeGreaterThanOrEqual(3);

    const flags = [`--node-selector=pool=${pool}`, '--cordon', '--wait', PATIENT];
    expect(await world.cli('rotate', ...flags)).toMatchObject({ code: 0 });
    expect(await onPool()).toEqual([]);
    expect(removedPods(world).sort()).toEqual(moving);
    const zones = removedPods(world).map((pod) => pod.slice(0, -2));
    expect(zones.filter((zone, index) => zone !== zones[index - 1])).toHaveLength(3);
  }),
);
