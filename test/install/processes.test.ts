import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { runTemporal } from '../../sandbox/temporal.ts';
import { A, B, C, callsOf, groupKnown, scaleTo } from '../support/gate.ts';
import { budget, eventually, servers, threeZones, withOwnZonegate } from '../support/index.ts';

test.concurrent(
  'runs an embedded Temporal that keeps its workflows, and ends with the process',
  withOwnZonegate(
    { combined: true, start: false, env: { TEMPORAL_API_KEY: 'for-another-server' } },
    async (world) => {
      const { worker: run } = world;
      const folder = join(servers().dataFolder, `${world.namespace} embedded`, 'data');
      run.args = run.args.map((arg) =>
        arg.replace(/^--temporal-address=.*/, `--temporal-embedded=${folder}`),
      );
      const firstRunId = async () => {
        const address = run
          .log()
          .match(/(?<=--temporal-address )[\d.:]+/g)!
          .at(-1)!;
        const flags = [`--workflow-id=group:${world.namespace}:ingester`, '--output=json'];
        const { stdout } = await runTemporal(address, ['workflow', 'describe', ...flags]);
        return JSON.parse(stdout).workflowExecutionInfo.firstRunId;
      };
      await world.zonegate.start();
      expect(run.log()).toContain('not for production');
      await world.deploy(threeZones({ replicas: 2 }));
      expect(await scaleTo(world, A, 1)).toMatchObject({ status: 200 });
      const before = await firstRunId();

      const [ui] = /(?<="ui":")[^"]+/.exec(run.log())!;
      expect(await run.terminate()).toEqual({ code: 0, signal: null });
      await expect(fetch(ui)).rejects.toThrow();
      await run.start();
      expect(await firstRunId()).toBe(before);
      await eventually(async () =>
        expect(await scaleTo(world, B, 1)).toMatchObject({ status: 200 }),
      );
    },
  ),
);

test.concurrent(
  'grants one zone when two whole operators run at once',
  withOwnZonegate({ combined: true, start: false }, async (world) => {
    await world.zonegate.add('run');
    await world.zonegate.start();
    await world.deploy(threeZones({ replicas: 2, cooldown: '1h' }), budget());
    await groupKnown(world);

    const zones = [A, B, C];
    const answers = await Promise.all(zones.map((name) => scaleTo(world, name, 1)));
    expect(answers.map(({ status }) => status).sort()).toEqual([200, 403, 403]);
    const winner = zones[answers.findIndex(({ status }) => status === 200)];
    expect(new Set(callsOf(world, 'POST'))).toEqual(new Set([`${winner}-1`]));
    await world.settled();

    world.kubelet.keepTerminating(/-0$/);
    await eventually(async () => {
      const evictions = await Promise.all(zones.map((name) => world.evict(`${name}-0`)));
      expect(evictions.map(({ status }) => status)).toContain(201);
    });
    const pods = await world.list('pod');
    expect(pods.filter(({ metadata }) => metadata.deletionTimestamp)).toHaveLength(1);
  }),
);
