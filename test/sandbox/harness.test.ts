import { expect, test } from '@jest/globals';
import { eventually, sharedZonegate, withOwnZonegate, zone } from '../support/index.ts';

const withZonegate = sharedZonegate({ spareNamespaces: 1 });

test.concurrent.each(['first', 'second'])(
  'gives the %s row of a table a namespace of its own under a shared Zonegate',
  withZonegate(async (world, name: string) => {
    await world.deploy(zone(name));
    expect(await world.scale(name, 2)).toMatchObject({ code: 0 });
    expect(world.kubelet.called('POST')).toEqual([`${name}-2`]);
    expect(await world.list('statefulset')).toHaveLength(1);
  }),
);

test.concurrent(
  'goes on admitting through the webhook that is left, and cuts Temporal off on request',
  withOwnZonegate({ webhooks: 2, temporal: 'proxied', podProxy: true }, async (world) => {
    const shrinkTo = (replicas: number) => world.patch('db', { spec: { replicas } });
    const [first, second] = world.zonegate.webhooks;
    await world.deploy(zone('db'));
    await first.kill();
    await eventually(() => shrinkTo(2));
    await world.settled();

    await first.start();
    expect(await second.terminate()).toEqual({ code: 0, signal: null });
    world.temporalProxy.cut();
    await expect(shrinkTo(1)).rejects.toThrow('Temporal');
    world.temporalProxy.restore();
    await eventually(() => shrinkTo(1));
    expect(world.kubelet.called('POST')).toEqual(['db-1', 'db-2']);
  }),
);
