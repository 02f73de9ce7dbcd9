import { expect, test } from '@jest/globals';
import { pathOf, WORKLOAD_RESOURCES } from '../../kube/resources.ts';
import { groupHandle, groupKnown, groupStatus, lastDownscaleOf, scaleTo } from '../support/gate.ts';
import { eventually, zone, type ZonegateWorld } from '../support/index.ts';
import { expectAdmitted, expectAnswer } from './steps.ts';
import { withVersions } from './versions.ts';

const GROUPS = { killed: {}, early: {}, recreated: { cooldown: '12h' }, marked: {} };
const NAMES = Object.keys(GROUPS);

function zoneOf(group: string, letter: string, replicas = 2) {
  return zone(`${group}-zone-${letter}`, { replicas, claims: true, ...GROUPS[group] });
}

/** Takes one pod from a zone, and waits until its downscale has ended. */
async function shrink(world: ZonegateWorld, group: string, letter: string) {
  await expectAdmitted(world, `${group}-zone-${letter}`, 1);
  await eventually(async () => {
    expect(world.kubelet.pods(`${group}-zone-${letter}-1`)).toEqual([]);
    expect((await groupStatus(world, group)).permits).toEqual([]);
  });
}

/** All that only the newer version writes into the cluster. */
async function recordsOf(world: ZonegateWorld) {
  const { data } = await world.get('configmaps/zonegate-state');
  const annotationOf = async (name: string, key: string) =>
    (await world.get(name)).metadata.annotations[`zonegate.io/${key}`];
  return {
    exits: await annotationOf('killed-zone-a', 'unclean-exits'),
    volumes: await annotationOf('marked-zone-a', 'volumes'),
    ...Object.fromEntries(NAMES.map((group) => [group, data[`memory.${group}`]])),
  };
}

test(
  'keeps unclean exits, cooldowns and volumes through a time when only an old worker runs',
  withVersions('new', async (world, versions) => {
    const { kubelet } = world;
    const groups = NAMES.map((group) => groupHandle(world, group));
    kubelet.marksVolumes = true;
    kubelet.exitWith(/^(killed|early)-/, 137);
    await world.apply(
      NAMES.flatMap((group) => [zoneOf(group, 'a'), zoneOf(group, 'b')]),
      zoneOf('early', 'c'),
    );
    await Promise.all(NAMES.map((group) => groupKnown(world, group)));
    await Promise.all(NAMES.map((group) => shrink(world, group, 'a')));
    await expectAnswer(world, 'killed-zone-b', 1, /killed-zone-a-1 exited with 137/);
    await expectAnswer(world, 'early-zone-b', 1, /early-zone-a-1 exited with 137/);
    await expectAnswer(world, 'recreated-zone-b', 1, /12h cooldown/);
    const cooldown = (await scaleTo(world, 'recreated-zone-b', 1)).message;
    const lastDownscale = await lastDownscaleOf(world, 'recreated-zone-a');

    await versions.rollTo('worker', 'old');
    const records = await recordsOf(world);
    expect(Object.entries(records).filter(([, text]) => text === undefined)).toEqual([]);
    const path = pathOf(WORKLOAD_RESOURCES.StatefulSet, world.namespace, 'recreated-zone-a');
    await world.kube.remove(path, { propagationPolicy: 'Orphan' });
    await eventually(async () => expect(await world.kube.find(path)).toBeUndefined());
    await world.apply(zoneOf('recreated', 'a', 1));
    await groupHandle(world, 'early').signal('acknowledge');
    // A pause and its end each make the old worker reconcile the group and write its own copy.
    for (const signal of ['pause', 'resume']) {
      await Promise.all(groups.map((group) => group.signal(signal)));
      await eventually(async () => {
        const keys = Object.keys((await world.get('configmaps/zonegate-state')).data);
        const pauses = keys.filter((key) => key.startsWith('pause.'));
        expect(pauses).toHaveLength(signal === 'pause' ? groups.length : 0);
      });
    }
    await Promise.all(groups.map((group) => versions.expectServedBy('old', group)));
    expect(await lastDownscaleOf(world, 'recreated-zone-a')).toBeUndefined();
    expect(await recordsOf(world)).toEqual(records);

    await versions.rollTo('worker', 'new');
    await Promise.all(groups.map((group) => versions.expectServedBy('new', group)));

    await eventually(async () =>
      expect(await lastDownscaleOf(world, 'recreated-zone-a')).toBe(lastDownscale),
    );
    await eventually(async () => {
      expect((await scaleTo(world, 'recreated-zone-b', 1)).message).toBe(cooldown);
    });

    await expectAnswer(world, 'killed-zone-b', 1, /killed-zone-a-1 exited with 137/);
    await groupHandle(world, 'killed').signal('acknowledge');
    await expectAdmitted(world, 'killed-zone-b', 1);

    await expectAdmitted(world, 'marked-zone-a', 2);
    await eventually(() => {
      expect(kubelet.called('DELETE')).toContain('marked-zone-a-1');
      expect(kubelet.pod('marked-zone-a-1').prepared).toBe(false);
    });

    // The signal that the old worker took counts for the exit before it, and for no later one.
    await shrink(world, 'early', 'b');
    await expectAnswer(world, 'early-zone-c', 1, /early-zone-b-1 exited with 137/);
    await groupHandle(world, 'early').signal('acknowledge');
    await expectAdmitted(world, 'early-zone-c', 1);
    // A fresh worker replays a history that has the signal from both versions.
    await versions.stop('worker', 'new');
    await versions.start('worker', 'new');
    await Promise.all(groups.map((group) => versions.expectServedBy('new', group)));

    expect(await world.replicas('recreated-zone-b')).toBe(2);
    await versions.expectNoFailedTask();
  }),
);
