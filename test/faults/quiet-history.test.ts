import { expect, test } from '@jest/globals';
import { A, B, groupHandle, groupKnown, groupStatus, scaleOnce, scaleTo } from '../support/gate.ts';
import {
  autoscaler,
  consistently,
  eventually,
  sharedZonegate,
  threeZones,
  type World,
} from '../support/index.ts';

// Time is compressed: a resync takes the place of a minute, and the retries come in a row.
const RESYNC_MS = 500;
const IDLE_MINUTES = 20;
const RETRIES_IN_AN_HOUR = 3600 / 15;
const RETRIES_AT_ONCE = 8;

const workerFlags = [`--resync-interval=${RESYNC_MS}ms`];
const withZonegate = sharedZonegate({ workerFlags, spareNamespaces: 0 });

/** Returns a check that the history has since grown no faster than 100 events an hour. */
async function watchHistory(world: World, minutes: number): Promise<() => Promise<void>> {
  const before = await groupHandle(world).describe();
  return async () => {
    const { runId, historyLength } = await groupHandle(world).describe();
    expect(runId).toBe(before.runId);
    expect(historyLength - before.historyLength).toBeLessThan((100 * minutes) / 60);
  };
}

test.concurrent(
  'an idle group adds fewer than 100 events an hour, through resyncs and edits of no concern',
  withZonegate(async (world) => {
    await world.deploy(threeZones({ chained: true, cooldown: '12h' }));
    await groupKnown(world);
    const expectQuiet = await watchHistory(world, IDLE_MINUTES);
    for (let minute = 0; minute < IDLE_MINUTES; minute++) {
      const metadata = { annotations: { 'example.com/synced-at': String(minute) } };
      await Promise.all([A, `pod/${B}-0`].map((target) => world.patch(target, { metadata })));
    }
    await consistently(expectQuiet, IDLE_MINUTES * RESYNC_MS);
    expect(await groupStatus(world)).toMatchObject({ running: [], waits: [] });
  }),
);

test.concurrent(
  'an HPA that is refused for an hour adds fewer than 100 events',
  withZonegate(async (world) => {
    const zones = threeZones({ cooldown: '12h' });
    await world.deploy(zones);
    await eventually(async () => expect((await scaleTo(world, A, 2)).status).toBe(200));
    await eventually(async () => expect(await groupStatus(world)).toMatchObject({ permits: [] }));
    await groupKnown(world);
    const expectQuiet = await watchHistory(world, 60);

    await world.apply(autoscaler(zones[1], 1, 2));
    await eventually(async () => {
      const refused = (await world.events(B)).find(
        ({ reason, message }) => reason === 'FailedRescale' && message.includes('12h cooldown'),
      );
      expect(refused?.count).toBeGreaterThan(2);
    });
    for (let retries = 0; retries < RETRIES_IN_AN_HOUR; retries += RETRIES_AT_ONCE) {
      const tries = Array.from({ length: RETRIES_AT_ONCE }, () => scaleOnce(world, B, 2));
      for (const { status } of await Promise.all(tries)) expect(status).toBe(403);
    }
    await expectQuiet();
  }),
);
