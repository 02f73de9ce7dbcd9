import { expect, test } from '@jest/globals';
import { asYaml, helmUpgrade } from '../support/helm.ts';
import { A, B, C, expectNothingPrepared, scaleTo } from '../support/gate.ts';
import {
  eventually,
  type Manifest,
  servers,
  sharedZonegate,
  type World,
} from '../support/index.ts';
import { chartZones, countsOf, deployGroup, expectSettled, ingesters, podsOn } from './steps.ts';

const withZonegate = sharedZonegate({ flags: ['--warn-on-dry-run'], spareNamespaces: 1 });

/** What Argo CD and Flux do on each sync. */
function sync(world: World, objects: Manifest[], ...flags: string[]) {
  const serverSide = ['--server-side', '--force-conflicts', '--field-manager=gitops'];
  return world.kubectlWithInput(asYaml(objects), 'apply', ...serverSide, ...flags, '-f', '-');
}

/** The zones need claims: with no volume, a pod that is being replaced may leave unprepared. */
async function expectToReach(world: World, replicas: number, image: string): Promise<void> {
  await eventually(async () => {
    expect(await countsOf(world)).toEqual([replicas, replicas, replicas]);
    expect(await podsOn(world, image)).toHaveLength(3 * replicas);
  });
  await world.settled();
  const left = world.kubelet.removals.filter(({ pod }) => pod.endsWith(`-${replicas}`));
  const lastOfEach = [A, B, C].map((zone) => left.findLast(({ pod }) => pod.startsWith(zone)));
  expect(lastOfEach.map((removal) => removal?.prepared)).toEqual([true, true, true]);
  await expectNothingPrepared(world);
  // Zonegate gives up the count once its watch has shown its own write.
  await eventually(async () => {
    const entries = (await world.list('statefulset')).flatMap((one) => one.metadata.managedFields);
    expect(entries.filter(({ subresource }) => subresource === 'scale')).toEqual([]);
  });
}

const SOURCES: [string, (replicas: number, image: string) => Manifest[]][] = [
  [
    'spec.replicas',
    (replicas, image) => [
      ...chartZones({ replicas, image, claims: true }),
      ingesters({ replicas }),
    ],
  ],
  [
    'a leader that is applied last',
    (replicas, image) => [
      ...chartZones({ replicas, image, claims: true, a: { leader: C }, b: { leader: C } }),
      ingesters(),
    ],
  ],
];

test.concurrent.each(SOURCES)(
  'passes one helm upgrade that lowers every zone and changes the image, and the next: %s',
  withZonegate(async (world, _, chartOf: (replicas: number, image: string) => Manifest[]) => {
    await helmUpgrade(world, servers().dataFolder, chartOf(3, 'ingester:1'));
    await world.settled();
    for (const replicas of [2, 1]) {
      await expectSettled(world);
      await helmUpgrade(world, servers().dataFolder, chartOf(replicas, `ingester:for-${replicas}`));
      await expectToReach(world, replicas, `ingester:for-${replicas}`);
    }
    await helmUpgrade(world, servers().dataFolder, chartOf(2, 'ingester:for-1'));
    expect(await countsOf(world)).toEqual([2, 2, 2]);
  }),
);

test.concurrent(
  'takes no harm from the same manifests being applied again and again',
  withZonegate(async (world) => {
    const manifests = (replicas: number, image: string) => [
      ...chartZones({ replicas, image, claims: true }),
      ingesters({ replicas, downscale: { cooldown: '1s' } }),
    ];
    await sync(world, manifests(2, 'ingester:1'));
    await world.settled();
    const results: any[] = [];
    const first = await sync(world, manifests(1, 'ingester:2'));
    expect(first.stderr).toMatch(/zone-a keeps 2 replicas for now: it follows ZoneGroup ingester/);
    await eventually(
      async () => {
        const counts = await countsOf(world);
        results.push(await sync(world, manifests(1, 'ingester:2')));
        expect(counts).toEqual([1, 1, 1]);
      },
      { intervalMs: 500 },
    );
    expect([first, ...results].filter(({ code }) => code !== 0)).toEqual([]);
    await expectToReach(world, 1, 'ingester:2');
    expect(world.kubelet.called('DELETE')).toEqual([]);
  }),
);

test.concurrent(
  "warns of a dry run's cooldown, and pins no zone that owns its count",
  withZonegate(async (world) => {
    const group = ingesters({ downscale: { cooldown: '1h' } });
    await deployGroup(world, chartZones({ replicas: 2 }), group);
    await scaleTo(world, A, 1);
    await world.settled();
    await expectSettled(world);
    const [, lowered] = chartZones({ replicas: 1 });
    expect(await sync(world, [lowered], '--dry-run=server')).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/Only a dry run passes now.*zone-b.*1h/),
    });
    expect(await sync(world, [lowered])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/zone-b.*1h/),
    });
    expect(await countsOf(world)).toEqual([1, 2, 2]);
  }),
);
