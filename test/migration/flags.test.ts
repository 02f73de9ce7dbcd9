import { expect, test } from '@jest/globals';
import { eventually, withOwnZonegate, zone } from '../support/index.ts';

const flags = ['-log.level', 'debug', '-reconcile.interval=5s'];

test(
  "runs with rollout-operator's flags, and like it serves no webhooks unless told to",
  withOwnZonegate({ combined: true, register: false, flags }, async (world) => {
    const follower = zone('ingester-zone-b', { replicas: 1, leader: 'ingester-zone-a' });
    await world.apply(zone('ingester-zone-a', { replicas: 2 }), follower);
    await eventually(async () => expect(await world.replicas('ingester-zone-b')).toBe(2));

    expect(world.worker.log()).toContain('warning: -reconcile.interval has no effect');
    await expect(fetch(world.worker.httpsUrl)).rejects.toMatchObject({
      cause: { code: 'ECONNREFUSED' },
    });
  }),
);
