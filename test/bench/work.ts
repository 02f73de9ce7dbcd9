import { pathOf, STATEFUL_SETS } from '../../kube/resources.ts';
import { sleep } from '../../runtime/wait.ts';
import { eventually } from '../../sandbox/poll.ts';
import type { Service } from '../../sandbox/service.ts';
import {
  budget,
  type GroupOptions,
  type Manifest,
  threeZones,
  zone,
} from '../support/manifests.ts';
import type { World } from '../support/world.ts';
import { residentMiB } from './subjects.ts';

export interface Figure {
  value: number;
  remark?: string;
}

export interface Work {
  key: string;
  title: string;
  unit: 's' | 'ms' | 'MiB';
  run(world: World, processes: Service[]): Promise<Figure>;
}

const LIMIT_MS = 120_000;

// With these a pod is about 6 KiB of JSON, as Mimir's are.
const args = Array.from(
  { length: 40 },
  (_, index) => `-ingester.some-longish-setting-${index}=value`,
);
const env = Array.from({ length: 12 }, (_, index) => ({
  name: `SETTING_${index}`,
  value: 'value',
}));
const container = { name: 'app', image: 'ingester:1', args, env, ports: [{ containerPort: 8080 }] };
const REALISTIC = { cooldown: '0', claims: true, podSpec: { containers: [container] } };

export function group(name: string, options: GroupOptions): Manifest[] {
  return threeZones({ name, ...REALISTIC, ...options });
}

export function median(values: number[]): number {
  return values.toSorted((one, other) => one - other)[Math.floor(values.length / 2)];
}

export function rateOf(shrinks: number, seconds: number): string {
  return `${(shrinks / seconds).toFixed(1)} shrinks a second`;
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const startedAtMs = performance.now();
  await work();
  return performance.now() - startedAtMs;
}

async function until(isDone: () => boolean, limitMs = LIMIT_MS): Promise<void> {
  const deadlineMs = Date.now() + limitMs;
  while (!isDone()) {
    if (Date.now() > deadlineMs) throw new Error(`over ${limitMs / 1000} s`);
    await sleep(2);
  }
}

/** Asks until it is admitted, a second apart, as client-go does after a 429. */
async function scale(world: World, name: string, replicas: number, limitMs = LIMIT_MS) {
  const path = pathOf(STATEFUL_SETS, world.namespace, name, 'scale');
  const deadlineMs = Date.now() + limitMs;
  for (;;) {
    try {
      return await world.kube.patch(path, { spec: { replicas } });
    } catch {
      if (Date.now() > deadlineMs) throw new Error(`over ${limitMs / 1000} s`);
      await sleep(1000);
    }
  }
}

/** Lets the operator digest the set-up, so that it is not part of the figure. */
export async function deploy(world: World, manifests: Manifest[], quietMs = 2000): Promise<void> {
  await world.apply(manifests);
  await world.settled({ timeoutMs: 600_000, intervalMs: 2000 });
  await sleep(quietMs);
}

/** Shrinks a zone by one pod at a time, and lets each shrink finish before the next. */
export async function medianShrinkMs(world: World, name: string, from: number): Promise<number> {
  const samples = [];
  for (let replicas = from - 1; replicas > 0; replicas--) {
    samples.push(await timed(() => scale(world, name, replicas)));
    await until(() => world.kubelet.pods(`${name}-${replicas}`).length === 0);
    await sleep(1000);
  }
  return median(samples);
}

export const WORK: Work[] = [
  {
    key: 'shrink',
    title: 'One admitted shrink, median of 25',
    unit: 'ms',
    async run(world) {
      await deploy(world, group('one', { a: { replicas: 26 } }));
      return { value: await medianShrinkMs(world, 'one-zone-a', 26) };
    },
  },
  {
    key: 'edit',
    title: 'An edit that is no shrink, median of 100',
    unit: 'ms',
    async run(world) {
      await deploy(world, group('edit', { replicas: 1 }));
      const samples = [];
      for (let edit = 0; edit < 100; edit++) {
        const patch = { metadata: { annotations: { edit: String(edit) } } };
        samples.push(await timed(() => world.patch('edit-zone-a', patch)));
        await sleep(20);
      }
      return { value: median(samples) };
    },
  },
  {
    key: 'rollout',
    title: 'Rollout of 3 x 5 pods, one at a time, 0.5 s start',
    unit: 's',
    async run(world) {
      await deploy(world, group('roll', { replicas: 5 }));
      world.kubelet.startDelayMs = 500;
      const old = new Set(world.kubelet.pods(/^roll-/).map(({ uid }) => uid));
      const replaced = () =>
        world.kubelet.pods(/^roll-/).filter(({ uid, ready }) => ready && !old.has(uid));
      const rollOut = async () => {
        await Promise.all(
          [...'abc'].map((letter) => world.setImage(`roll-zone-${letter}`, 'ingester:2')),
        );
        await until(() => replaced().length === 15);
      };
      return { value: (await timed(rollOut)) / 1000 };
    },
  },
  {
    key: 'grow',
    title: "Leader grows, until the third zone's new pod exists, median of 5",
    unit: 's',
    async run(world) {
      await deploy(world, group('grow', { replicas: 1, chained: true }));
      const samples = [];
      for (let ordinal = 1; ordinal <= 5; ordinal++) {
        const grow = async () => {
          await scale(world, 'grow-zone-a', ordinal + 1);
          await until(() => world.kubelet.pods(`grow-zone-c-${ordinal}`).length > 0);
        };
        samples.push(await timed(grow));
        await sleep(1000);
      }
      return { value: median(samples) / 1000 };
    },
  },
  {
    key: 'cooldown',
    title: 'Longest gap between three zones that follow with a 6 s cooldown',
    unit: 's',
    async run(world) {
      await deploy(world, group('cool', { replicas: 2, chained: true, cooldown: '6s' }));
      const removals = () => world.kubelet.removals.filter(({ pod }) => pod.startsWith('cool-'));
      await scale(world, 'cool-zone-a', 1);
      await until(() => removals().length === 3, 30_000);
      const [a, b, c] = removals().map(({ atMs }) => atMs / 1000);
      return {
        value: Math.max(b - a, c - b),
        remark: `shortest ${Math.min(b - a, c - b).toFixed(2)} s`,
      };
    },
  },
  {
    key: 'drain',
    title: 'Drain of 30 pods at once, budget 3, 0.5 s start, retried each second',
    unit: 's',
    async run(world) {
      await deploy(world, [
        ...group('drain', { replicas: 10 }),
        budget('drain', { maxUnavailable: 3 }),
      ]);
      world.kubelet.startDelayMs = 500;
      const statuses = new Set<number>();
      const deadlineMs = Date.now() + LIMIT_MS;
      const evict = async (pod: string) => {
        for (; Date.now() < deadlineMs; await sleep(1000)) {
          const { status } = await world.evict(pod);
          statuses.add(status);
          if (status === 201) return;
        }
        throw new Error('over 120 s');
      };
      const drainMs = await timed(() =>
        Promise.all(world.kubelet.pods(/^drain-/).map(({ name }) => evict(name))),
      );
      return { value: drainMs / 1000, remark: [...statuses].sort().join(', ') };
    },
  },
  {
    key: 'wide',
    title: 'Shrink by 200 pods that each take 1 s',
    unit: 's',
    async run(world) {
      await deploy(world, group('wide', { replicas: 1, a: { replicas: 201 } }), 4000);
      world.kubelet.answer(/^wide-/, { method: 'POST', delayMs: 1000 });
      return { value: (await timed(() => scale(world, 'wide-zone-a', 1, 25_000))) / 1000 };
    },
  },
  {
    key: 'groups',
    title: '50 groups shrink at once',
    unit: 's',
    async run(world) {
      const names = Array.from({ length: 50 }, (_, index) => `many-${index}`);
      await deploy(
        world,
        names.flatMap((name) => group(name, { replicas: 1, a: { replicas: 2 } })),
        8000,
      );
      const shrinkAll = () => Promise.all(names.map((name) => scale(world, `${name}-zone-a`, 1)));
      const seconds = (await timed(shrinkAll)) / 1000;
      return { value: seconds, remark: rateOf(names.length, seconds) };
    },
  },
  {
    key: 'memory',
    title: 'Resident memory, 20 groups, 600 pods, 20 s after a start',
    unit: 'MiB',
    async run(world, processes) {
      await Promise.all(processes.map((process) => process.kill()));
      await deploy(world, groupsOfThirty(20), 0);
      await Promise.all(processes.map((process) => process.start()));
      await eventually(() => scale(world, 'big-0-zone-a', 9));
      await sleep(20_000);
      return { value: residentMiB(processes) };
    },
  },
];

export function groupsOfThirty(count: number, first = 0): Manifest[] {
  return Array.from({ length: count }, (_, index) =>
    group(`big-${first + index}`, { replicas: 10 }),
  ).flat();
}

export function realisticZone(name: string, replicas: number): Manifest {
  return zone(name, { ...REALISTIC, replicas });
}
