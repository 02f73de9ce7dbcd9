import { expect, test } from '@jest/globals';
import { A, B, expectEvent, expectNothingPrepared, scaleTo } from '../support/gate.ts';
import {
  consistently,
  eventually,
  sharedZonegate,
  threeZones,
  type World,
} from '../support/index.ts';

const TRACKER = 'rollout-operator-zone-tracker';
const LAST_DOWNSCALE = 'grafana.com/last-downscale';
const HOUR_MS = 3_600_000;

const withZonegate = sharedZonegate({
  flags: ['-server-tls.enabled=true', '-use-zone-tracker'],
  workerFlags: ['--resync-interval=2s'],
});

/** As rollout-operator writes it. */
function hoursAgo(hours: number): string {
  return new Date(Date.now() - hours * HOUR_MS).toISOString().replace(/\.\d+/, '');
}

function track(world: World, data: Record<string, string>): Promise<void> {
  return world.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: TRACKER }, data });
}

const entry = (lastDownscaled: string) => JSON.stringify({ lastDownscaled });

test.concurrent.each([
  ['the tracker', 1, 20],
  ['the annotation', 20, 1],
])(
  'takes over a running cooldown where %s has the later last-downscale',
  withZonegate(async (world, _where: string, trackedHours: number, annotatedHours: number) => {
    const [tracked, annotated] = [hoursAgo(trackedHours), hoursAgo(annotatedHours)];
    await track(world, { 'ingester-zone-a': entry(tracked) });
    const a = { annotations: { [LAST_DOWNSCALE]: annotated } };
    await world.deploy(threeZones({ replicas: 2, cooldown: '12h', a }));

    const later = [tracked, annotated].sort()[1].replace('T', ' ').replace('Z', ' UTC');
    await expect(world.patch('ingester-zone-b', { spec: { replicas: 1 } })).rejects.toThrow(
      `ingester-zone-a shrank at ${later} and its 12h cooldown ends`,
    );
    expect(world.kubelet.calls).toEqual([]);
  }),
);

test.concurrent(
  'writes a shrink to both places, and keeps the entries of other groups',
  withZonegate(async (world) => {
    const other = entry(hoursAgo(2));
    await track(world, { 'store-gateway-zone-a': other });
    await world.deploy(threeZones({ replicas: 2, cooldown: '12h' }));
    expect(await world.scale('ingester-zone-a', 1)).toMatchObject({ code: 0 });

    await eventually(async () => {
      const lastDownscale = (await world.get('ingester-zone-a')).metadata.annotations[
        LAST_DOWNSCALE
      ];
      expect(lastDownscale).toMatch(/^\d{4}-/);
      expect((await world.get(`configmap/${TRACKER}`)).data).toEqual({
        'ingester-zone-a': entry(lastDownscale),
        'store-gateway-zone-a': other,
      });
    });
  }),
);

test.concurrent(
  'holds a shrink while an entry cannot be read, and goes on once it is fixed',
  withZonegate(async (world) => {
    await track(world, { 'ingester-zone-a': '{"lastDownscaled":' });
    // It follows only once its pods have run, since others leave at once.
    await world.deploy(threeZones({ replicas: 1, cooldown: '12h', b: { replicas: 2 } }));
    const annotations = { 'grafana.com/rollout-downscale-leader': A };
    await world.patch(B, { metadata: { annotations } });
    await eventually(async () => {
      const messages = (await world.events('ingester-zone-b')).map(({ message }) => message);
      expect(messages).toContainEqual(
        expect.stringContaining(`ConfigMap ${world.namespace}/${TRACKER}, has ingester-zone-a=`),
      );
    });
    await consistently(async () => expect(await world.replicas('ingester-zone-b')).toBe(2), 1000);

    await track(world, { 'ingester-zone-a': entry(hoursAgo(13)) });
    await eventually(async () => expect(await world.replicas('ingester-zone-b')).toBe(1));
  }),
);

test.concurrent(
  'holds the other zones but not the undo while last-downscale cannot be written',
  withZonegate(async (world) => {
    const metadata = { name: TRACKER };
    await world.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata, immutable: true });
    await world.deploy(threeZones({ replicas: 2 }));
    world.kubelet.keepTerminating(`${A}-1`);
    expect(await scaleTo(world, A, 1)).toMatchObject({ status: 200 });
    await expectEvent(world, A, 'StampFailed', /immutable/);

    await scaleTo(world, A, 2);
    await expectNothingPrepared(world);
    expect((await scaleTo(world, B, 1)).message).toContain(`${A} is shrinking`);
  }),
);
