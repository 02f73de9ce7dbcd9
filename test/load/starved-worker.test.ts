import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { sleep } from '../../runtime/wait.ts';
import { A, groupHandle, groupKnown, groupStatus, scaleTo } from '../support/gate.ts';
import { eventually, servers, uniqueName, withOwnZonegate, zone } from '../support/index.ts';

// Unless told otherwise, Temporal's SDK interrupts an activation after 5 s.
const FROZEN_MS = 6000;

const trigger = join(servers().dataFolder, uniqueName('freeze'));
const preload = new URL('freeze-in-activation.mjs', import.meta.url);
const env = { NODE_OPTIONS: `--import=${preload.href}`, FREEZE_TRIGGER: trigger };

test(
  'outlives a workflow activation that gets no CPU for over 5 s',
  withOwnZonegate({ combined: true, env }, async (world) => {
    await world.deploy(zone(A));
    await groupKnown(world);
    const { pid } = world.worker;

    writeFileSync(trigger, '');
    await groupHandle(world).signal('pause', 'audit');
    await eventually(() => expect(existsSync(trigger)).toBe(false));
    await sleep(FROZEN_MS);
    world.worker.thaw();

    const outcome = await Promise.race([world.worker.exited, groupStatus(world)]);
    expect(outcome).toMatchObject({ paused: { reason: 'audit' } });
    await groupHandle(world).signal('resume');
    await eventually(async () => expect(await scaleTo(world, A, 2)).toMatchObject({ status: 200 }));
    expect(world.worker.pid).toBe(pid);
    expect(world.worker.log()).not.toContain('Cannot work for Temporal');
  }),
);
