import { expect } from '@jest/globals';
import { outputOf, runCommand } from '../../sandbox/command.ts';
import { mirrorKeys } from '../replay/scenarios/steps.ts';
import { groupHandle, groupKnown, groupStatus } from '../support/gate.ts';
import {
  autoscaler,
  deployment,
  eventually,
  replicaTemplate,
  zone,
  type ZonegateWorld,
} from '../support/index.ts';
import { expectAdmitted, expectAnswer } from './steps.ts';
import { releaseCommand } from './versions.ts';

/** Something that the release has begun, in a group of its own. */
export interface Operation {
  /** The workflows that carry it. */
  workflowIds: string[];
  /** Checks that it still stands, after a change of version, and moves it on if it has steps. */
  expectUnderWay(): Promise<void>;
  /** Lets it end, and checks how it does. */
  expectEnding(): Promise<void>;
}

const NEW_IMAGE = 'ingester:2';
const HOUR_MS = 3600_000;

function removalsOf(world: ZonegateWorld, group: string) {
  return world.kubelet.removals.filter(({ pod }) => pod.startsWith(`${group}-`));
}

function resultOf(world: ZonegateWorld, workflowId: string) {
  const handle = world.client.workflow.getHandle(workflowId);
  return eventually(async () => {
    expect((await handle.describe()).status.name).toBe('COMPLETED');
    return handle.result();
  });
}

/** The end of the group's wait, once its status shows one with this cause. */
function endOfWait(world: ZonegateWorld, group: string, cause: string): Promise<number> {
  return eventually(async () => {
    const { waits } = await groupStatus(world, group);
    const wait = waits.find((one: any) => one.cause === cause && one.operation === 'follow');
    expect(wait).toBeDefined();
    return Date.parse(wait.until);
  });
}

/** A shorter length for a wait of 12 hours, with which it ends a few seconds from now. */
function shortened(endMs: number) {
  const sinceMs = endMs - 12 * HOUR_MS;
  const seconds = Math.ceil((Date.now() - sinceMs) / 1000) + 5;
  return { length: `${seconds}s`, endMs: sinceMs + seconds * 1000 };
}

function holderOf(world: ZonegateWorld, group: string): Promise<string> {
  return eventually(async () => (await groupStatus(world, group)).permits[0].holder);
}

async function cooldown(world: ZonegateWorld): Promise<Operation> {
  const [a, b] = ['cooling-zone-a', 'cooling-zone-b'];
  const options = { replicas: 2, cooldown: '12h' };
  await world.apply(zone(a, options), zone(b, { ...options, leader: a }));
  await groupKnown(world, 'cooling');
  await expectAdmitted(world, a, 1);
  const endMs = await endOfWait(world, 'cooling', 'cooldown');
  const followId = `follow:${world.namespace}:${b}:down`;
  return {
    workflowIds: [groupHandle(world, 'cooling').workflowId, followId],
    async expectUnderWay() {
      await expectAnswer(world, b, 1, /12h cooldown/);
      expect(await endOfWait(world, 'cooling', 'cooldown')).toBe(endMs);
      expect(await world.replicas(b)).toBe(2);
    },
    async expectEnding() {
      const sooner = shortened(endMs);
      const labels = { 'grafana.com/min-time-between-zones-downscale': sooner.length };
      for (const name of [a, b]) await world.patch(name, { metadata: { labels } });
      expect(await resultOf(world, followId)).toMatchObject({ kind: 'followed' });
      await eventually(() => {
        expect(removalsOf(world, 'cooling')).toMatchObject([
          { pod: `${a}-1`, prepared: true },
          { pod: `${b}-1`, prepared: true },
        ]);
      });
      expect(removalsOf(world, 'cooling')[1].atMs).toBeGreaterThanOrEqual(sooner.endMs);
    },
  };
}

async function pause(world: ZonegateWorld): Promise<Operation> {
  const a = 'paused-zone-a';
  const group = groupHandle(world, 'paused');
  await world.apply(zone(a, { replicas: 1 }));
  await groupKnown(world, 'paused');
  await group.signal('pause', { reason: 'an audit', for: '12h' });
  await world.setImage(a, NEW_IMAGE);
  const rotationId = `rotation:${world.namespace}:paused`;
  const { paused } = await eventually(async () => {
    const status = await groupStatus(world, 'paused');
    expect(status).toMatchObject({ paused: { reason: 'an audit' }, running: [rotationId] });
    return status;
  });
  return {
    workflowIds: [group.workflowId, rotationId],
    async expectUnderWay() {
      await expectAnswer(world, a, 0, /is paused/);
      expect((await groupStatus(world, 'paused')).paused).toEqual(paused);
      expect(removalsOf(world, 'paused')).toEqual([]);
    },
    async expectEnding() {
      await group.signal('resume');
      expect(await resultOf(world, rotationId)).toEqual({ kind: 'done', replaced: 1 });
      expect(removalsOf(world, 'paused')).toMatchObject([{ pod: `${a}-0` }]);
    },
  };
}

async function hold(world: ZonegateWorld): Promise<Operation> {
  const web = deployment('web', { replicas: 1, prepare: false });
  await world.apply(web, autoscaler(web, 1, 2));
  const args = ['scale', 'deploy/web', '--replicas=3'];
  const command = [releaseCommand, ...args, '--for=12h', ...world.zonegate.connectionFlags];
  await eventually(async () => outputOf('scale', await runCommand(process.execPath, command)));
  const handle = world.client.workflow.getHandle(`hold:${world.namespace}:deployment/web`);
  const { terms } = await eventually(() => handle.query<any>('status'));
  const bounds = async () => (await world.get('horizontalpodautoscalers.autoscaling/web')).spec;
  return {
    workflowIds: [handle.workflowId],
    async expectUnderWay() {
      expect(await eventually(() => handle.query('status'))).toMatchObject({
        phase: 'holding',
        terms,
      });
      expect(await bounds()).toMatchObject({ minReplicas: 3, maxReplicas: 3 });
      expect(await world.replicas('deployment/web')).toBe(3);
    },
    async expectEnding() {
      expect(await world.cli(...args, '--for=10s')).toMatchObject({ code: 0 });
      expect(await resultOf(world, handle.workflowId)).toMatchObject({ kind: 'expired' });
      expect(await bounds()).toMatchObject({ minReplicas: 1, maxReplicas: 2 });
      await eventually(async () => expect(await world.replicas('deployment/web')).toBe(2));
    },
  };
}

async function delay(world: ZonegateWorld): Promise<Operation> {
  const a = 'delayed-zone-a';
  await world.apply(replicaTemplate('delayed', 2));
  await world.apply(zone(a, { replicas: 2, annotations: mirrorKeys('delayed', '12h') }));
  await groupKnown(world, 'delayed');
  await world.apply(replicaTemplate('delayed', 1));
  const endMs = await endOfWait(world, 'delayed', 'delay');
  const followId = `follow:${world.namespace}:${a}:down`;
  return {
    workflowIds: [groupHandle(world, 'delayed').workflowId, followId],
    async expectUnderWay() {
      expect(await endOfWait(world, 'delayed', 'delay')).toBe(endMs);
      expect(world.kubelet.pod(`${a}-1`).retiring).toBe(true);
      expect(await world.replicas(a)).toBe(2);
    },
    async expectEnding() {
      const sooner = shortened(endMs);
      const annotations = { 'grafana.com/rollout-delayed-downscale': sooner.length };
      await world.patch(a, { metadata: { annotations } });
      expect(await resultOf(world, followId)).toMatchObject({ kind: 'followed' });
      const left = { pod: `${a}-1`, prepared: true, retiring: true };
      await eventually(() => expect(removalsOf(world, 'delayed')).toMatchObject([left]));
      expect(removalsOf(world, 'delayed')[0].atMs).toBeGreaterThanOrEqual(sooner.endMs);
      expect(world.kubelet.pod(`${a}-0`).retiring).toBe(false);
    },
  };
}

async function preparation(world: ZonegateWorld): Promise<Operation> {
  const a = 'preparing-zone-a';
  await world.apply(zone(a, { annotations: { 'zonegate.io/prepare-timeout': '1h' } }));
  await groupKnown(world, 'preparing');
  const letPrepare = world.kubelet.answer(`${a}-2`, { method: 'POST', status: 503 });
  await expectAnswer(world, a, 1, /must be prepared first/);
  const holder = await holderOf(world, 'preparing');
  const posts = () => world.kubelet.calls.filter(({ pod }) => pod === `${a}-2`).length;
  return {
    workflowIds: [groupHandle(world, 'preparing').workflowId, holder],
    async expectUnderWay() {
      const before = posts();
      await expectAnswer(world, a, 1, /must be prepared first/);
      await eventually(() => expect(posts()).toBeGreaterThan(before));
      expect(await holderOf(world, 'preparing')).toBe(holder);
      expect(world.kubelet.pod(`${a}-1`).prepared).toBe(true);
      expect(await world.replicas(a)).toBe(3);
    },
    async expectEnding() {
      letPrepare();
      await expectAdmitted(world, a, 1);
      expect(await resultOf(world, holder)).toMatchObject({ kind: 'done', undone: [], stuck: [] });
      const left = [{ prepared: true }, { prepared: true }];
      expect(removalsOf(world, 'preparing')).toMatchObject(left);
    },
  };
}

async function slowExit(world: ZonegateWorld): Promise<Operation> {
  const [a, b] = ['stopping-zone-a', 'stopping-zone-b'];
  await world.apply(zone(a, { replicas: 2 }), zone(b, { replicas: 2 }));
  await groupKnown(world, 'stopping');
  const letGo = world.kubelet.keepTerminating(`${a}-1`);
  await expectAdmitted(world, a, 1);
  const holder = await holderOf(world, 'stopping');
  return {
    workflowIds: [groupHandle(world, 'stopping').workflowId, holder],
    async expectUnderWay() {
      await expectAnswer(world, b, 1, new RegExp(`Cannot shrink .*${a}`));
      expect(await holderOf(world, 'stopping')).toBe(holder);
    },
    async expectEnding() {
      letGo();
      expect(await resultOf(world, holder)).toMatchObject({ kind: 'done', undone: [], stuck: [] });
      await expectAdmitted(world, b, 1);
      const left = [{ prepared: true }, { prepared: true }];
      await eventually(() => expect(removalsOf(world, 'stopping')).toMatchObject(left));
    },
  };
}

/** It replaces one pod at the start, and one after each of the first three changes of version. */
async function rollout(world: ZonegateWorld): Promise<Operation> {
  const zones = ['rolling-zone-a', 'rolling-zone-b'];
  await world.apply(zones.map((name) => zone(name, { replicas: 2 })));
  await groupKnown(world, 'rolling');
  const pods = world.kubelet.pods(/^rolling-/).map(({ name }) => name);
  const letStart = new Map(pods.map((pod) => [pod, world.kubelet.keepPending(pod)]));
  for (const name of zones) await world.setImage(name, NEW_IMAGE);
  const removed = () => removalsOf(world, 'rolling').map(({ pod }) => pod);
  let steps = 1;
  await eventually(() => expect(removed()).toHaveLength(steps));
  const rotationId = `rotation:${world.namespace}:rolling`;
  return {
    workflowIds: [groupHandle(world, 'rolling').workflowId, rotationId],
    async expectUnderWay() {
      // No second pod has gone while the last one's replacement is not ready.
      expect(removed()).toHaveLength(steps);
      if (steps === pods.length) return;
      letStart.get(removed()[steps++ - 1])!();
      await eventually(() => expect(removed()).toHaveLength(steps));
    },
    async expectEnding() {
      for (const start of letStart.values()) start();
      expect(await resultOf(world, rotationId)).toMatchObject({ kind: 'done' });
      expect(removed().toSorted()).toEqual(pods.toSorted());
      expect(removed().map((pod) => pod.slice(0, -2))).toEqual(zones.flatMap((it) => [it, it]));
      const updated = world.kubelet.pods({ image: NEW_IMAGE }).map(({ name }) => name);
      expect(updated).toEqual(expect.arrayContaining(pods));
    },
  };
}

export const OPERATIONS = [cooldown, pause, hold, delay, preparation, slowExit, rollout];
