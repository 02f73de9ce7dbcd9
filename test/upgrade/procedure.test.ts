import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { KEYS } from '../../rules/keys.ts';
import { CRD_FOLDER } from '../../sandbox/paths.ts';
import { CHART } from '../install/release.ts';
import { scrubbed } from '../replay/history-files.ts';
import { A, B, groupHandle, groupKnown, groupStatus, scaleOnce } from '../support/gate.ts';
import { eventually, withOwnZonegate, zone, type ZonegateWorld } from '../support/index.ts';
import {
  ConfigFile,
  controller,
  expectCountsNow,
  openPaths,
  probes,
  ref,
  workflowOf,
} from '../watchdog/support.ts';
import { chartZones, ingesters } from '../zonegroup/steps.ts';
import { Installation } from './installation.ts';
import { OPERATIONS } from './operations.ts';
import { expectAdmitted, expectAnswer } from './steps.ts';

const UPGRADE = ['upgrade', 'zonegate', CHART, '--reset-then-reuse-values'];
const PROBER = probes([{ scaleRef: ref('kcm'), replicas: null }]);
const config = new ConfigFile();
const workerFlags = [config.flag, '--resync-interval=5s', '--prepare-attempt-timeout=5s'];

const removed = (world: ZonegateWorld, group: string) =>
  world.kubelet.removals.filter(({ pod }) => pod.startsWith(`${group}-`));

async function deployUnderZoneGroup(world: ZonegateWorld, name: string, spec: object) {
  const zoneGroup = { ...ingesters(spec), metadata: { name } };
  const zones = chartZones({ name, replicas: 2, claims: true }).slice(0, 2);
  await eventually(() => world.apply(zoneGroup, zones));
  await groupKnown(world, name);
  await eventually(async () => expect((await groupStatus(world, name)).zoneGroup).toBeDefined());
}

function expectLowered(world: ZonegateWorld) {
  return eventually(async () => {
    expect(await workflowOf(world).query('status')).toMatchObject({ lowered: [{ replicas: 2 }] });
    await expectCountsNow(world, { kcm: 0 });
  });
}

async function heartbeatTimeoutsOf(world: ZonegateWorld): Promise<number[]> {
  const { pendingActivities } = (await workflowOf(world).describe()).raw;
  return pendingActivities!.map((it) => Number(it.activityOptions!.heartbeatTimeout!.seconds));
}

// The numbers are those of the steps in docs/install.md.
test(
  'upgrades, goes back and upgrades again by the documented steps, with work under way',
  withOwnZonegate(
    { workers: 2, webhooks: 2, start: false, ownControlPlane: true, workerFlags },
    async (world) => {
      const { kubelet } = world;
      expect(await world.kubectl('delete', 'crd/zonegroups.zonegate.io')).toMatchObject({
        code: 0,
      });
      await world.deploy(controller('kcm', 2));
      const { outside } = await openPaths(world);
      config.set(world, PROBER);
      const values = { holds: { enabled: true }, watchdog: { prober: PROBER } };
      const installation = await Installation.create(world, values);
      const run = installation.run.bind(installation);
      outside.cut();
      await expectLowered(world);
      const operations = await Promise.all(OPERATIONS.map((begin) => begin(world)));
      const [cooldown, pause, hold, delay, preparation, slowExit, rollout] = operations;
      const lasting = [cooldown, pause, hold, delay, rollout];

      // Upgrade, 1 to 4.
      await installation.helm(UPGRADE, 'new');
      await run('kubectl', 'apply', '--server-side', '-f', join(CRD_FOLDER, 'zonegroups.yaml'));
      expect(await heartbeatTimeoutsOf(world)).toContain(10);
      await installation.terminate("WorkflowType IN ('watchdog', 'restarter')");
      await eventually(async () => expect(await heartbeatTimeoutsOf(world)).toEqual([900, 900]));
      await expectLowered(world);
      await Promise.all(operations.map((operation) => operation.expectUnderWay()));
      await Promise.all([preparation.expectEnding(), slowExit.expectEnding()]);
      await installation.versions.expectNoFailedTask();

      // What only the new version knows.
      await Promise.all([
        deployUnderZoneGroup(world, 'ingester', { downscale: { cooldown: '12h' } }),
        deployUnderZoneGroup(world, 'store', { replicas: 2, paused: { reason: 'by spec' } }),
        deployUnderZoneGroup(world, 'forgotten', {}),
        world.apply(zone('busy-zone-a')),
      ]);
      await expectAdmitted(world, A, 1);
      const { reason } = await eventually(async () => {
        const { permits, waits } = await groupStatus(world);
        expect({ permits, waits }).toMatchObject({ permits: [], waits: [{ zone: B }] });
        return waits[0];
      });
      await world.setImage('store-zone-a', 'ingester:2');
      await eventually(() => run('cli', 'scale', 'zonegroup/store', '--replicas=2', '--for=12h'));
      await groupKnown(world, 'busy');
      const stuck = /^(busy-zone-a-2|forgotten-zone-a-1)$/;
      const letPrepare = kubelet.answer(stuck, { method: 'POST', status: 503 });
      await expectAnswer(world, 'busy-zone-a', 1, /must be prepared first/);
      await expectAnswer(world, 'forgotten-zone-a', 0, /must be prepared first/);
      // This signal takes a patch, which the old version cannot replay.
      await groupHandle(world, 'cooling').signal('acknowledge');
      await installation.versions.expectServedBy('new', groupHandle(world, 'cooling'));

      // Going back, 1 to 6.
      const ingester = ['statefulsets', '--selector=rollout-group=ingester'];
      await run(
        'kubectl',
        'annotate',
        ...ingester,
        ...[
          `${KEYS.preparePath[0]}=ingester/prepare-shutdown`,
          `${KEYS.preparePort[0]}=http-metrics`,
        ],
      );
      await run('kubectl', 'label', ...ingester, `${KEYS.prepare[0]}=true`, `${KEYS.minTime}=12h`);
      const store = ['statefulsets', '--selector=rollout-group=store'];
      await run('kubectl', 'label', ...store, `${KEYS.noDownscale}=true`);
      await run('cli', 'scale', 'zonegroup/store', '--release', '--wait');
      await run('cli', 'pause', 'store', '--reason=going back');
      await run('cli', 'cancel', 'forgotten');
      await eventually(async () =>
        expect((await groupStatus(world, 'forgotten')).permits).toEqual([]),
      );
      expect(kubelet.prepared()).toEqual(['busy-zone-a-1']);
      await installation.helm(['rollback', 'zonegate', '1'], 'old');
      await groupHandle(world, 'cooling').signal('changed');
      await eventually(async () => {
        const { events } = scrubbed(await groupHandle(world, 'cooling').fetchHistory());
        expect(JSON.stringify(events)).toContain('NON_DETERMINISTIC');
      });
      const { runId } = await workflowOf(world).describe();
      await installation.terminate();
      await eventually(async () =>
        expect((await workflowOf(world).describe()).runId).not.toBe(runId),
      );

      await Promise.all(lasting.map((operation) => eventually(() => operation.expectUnderWay())));
      await expectLowered(world);
      await eventually(() => expect(kubelet.prepared()).toEqual([]));
      letPrepare();
      expect(await world.replicas('busy-zone-a')).toBe(3);
      await eventually(async () =>
        expect((await scaleOnce(world, B, 1)).message).toContain(reason),
      );
      await expectAnswer(world, 'store-zone-a', 1, /no-downscale/);
      expect((await groupStatus(world, 'store')).paused).toMatchObject({ reason: 'going back' });
      expect(removed(world, 'store')).toEqual([]);
      await expectAdmitted(world, A, 0);
      await expectAdmitted(world, 'forgotten-zone-b', 1);
      await eventually(() => {
        expect(removed(world, 'ingester')).toMatchObject([{ prepared: true }, { prepared: true }]);
        expect(removed(world, 'forgotten')).toMatchObject([{ prepared: false }]);
      });

      // Upgrading again.
      expect((await world.get(A)).metadata.annotations).toHaveProperty([KEYS.volumes]);
      await run('kubectl', 'annotate', 'statefulsets', '--all', `${KEYS.volumes}-`);
      const patch = JSON.stringify({ data: { 'memory.ingester': null } });
      await run('kubectl', 'patch', 'configmap', 'zonegate-state', '--type=merge', '-p', patch);
      await installation.helm(UPGRADE, 'new');
      await expectAnswer(world, B, 1, /12h cooldown/);
      await groupHandle(world, 'store').signal('resume');
      await eventually(async () => {
        expect((await groupStatus(world, 'store')).paused).toMatchObject({ reason: 'by spec' });
      });
      expect(removed(world, 'store')).toEqual([]);
      outside.restore();
      await eventually(() => expectCountsNow(world, { kcm: 2 }));
      await Promise.all([cooldown, hold, delay].map((operation) => operation.expectEnding()));
    },
  ),
);
