import { appendFileSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll } from '@jest/globals';
import { type CommandResult, runCommand } from '../../sandbox/command.ts';
import { ControlPlane } from '../../sandbox/control-plane.ts';
import { scratchFolder } from '../../sandbox/leftovers.ts';
import { ZONEGATE_MAIN } from '../../sandbox/paths.ts';
import { TcpProxy } from '../../sandbox/tcp-proxy.ts';
import { TemporalServer } from '../../sandbox/temporal.ts';
import {
  type Role,
  Zonegate,
  type ZonegateOptions,
  type ZonegateProcess,
} from '../../sandbox/zonegate.ts';
import { Cleanup, servers, sharedTemporalAddress, uniqueName } from './servers.ts';
import { connectKube, type KubeletSettings, World } from './world.ts';

type Body<W, Row extends unknown[]> = (world: W, ...row: Row) => Promise<void>;
type Test<Row extends unknown[]> = (...row: Row) => Promise<void>;

type Installation = Pick<
  ZonegateOptions,
  'flags' | 'workerFlags' | 'webhookFlags' | 'env' | 'register' | 'matchConditions'
>;

export interface SharedOptions extends Installation {
  kubelet?: KubeletSettings;
  /** Namespaces beyond one per wrapped test, for the rows of `test.each`. 10 unless given. */
  spareNamespaces?: number;
}

export interface OwnOptions extends Installation {
  kubelet?: KubeletSettings;
  /** 1 unless given, as for webhooks. */
  workers?: number;
  webhooks?: number;
  /** One `zonegate run` instead, which takes half the time to start. */
  combined?: boolean;
  /** `own` gives `world.temporalServer`, and `proxied` gives `world.temporalProxy`. */
  temporal?: 'own' | 'proxied';
  /** Gives `world.controlPlane`, for a test that restarts the API server or changes CRDs. */
  ownControlPlane?: boolean;
  /** Has the worker call pods through the kubelet's proxy. */
  podProxy?: boolean;
  /** False leaves it to the test to call `world.zonegate.start()`. */
  start?: boolean;
}

export class ZonegateWorld extends World {
  zonegate!: Zonegate;
  temporalServer!: TemporalServer;
  temporalProxy!: TcpProxy;
  controlPlane!: ControlPlane;
  /** Jest's diff of an exit code leaves out what the command said. */
  readonly failedCommands: string[] = [];

  get worker(): ZonegateProcess {
    return this.zonegate.workers[0];
  }

  get webhook(): ZonegateProcess {
    return this.zonegate.webhooks[0];
  }

  /** The `zonegate` command, connected to this namespace. */
  async cli(...args: string[]): Promise<CommandResult> {
    const all = [ZONEGATE_MAIN, ...args, ...this.connectionFlags];
    const result = await runCommand(process.execPath, all);
    if (result.code !== 0) this.failedCommands.push(`zonegate ${args.join(' ')}: ${result.stderr}`);
    return result;
  }

  /**
   * A busy machine can make Zonegate miss its deadline, so such a write is sent once more. Not so
   * if a process was down or was restarted meanwhile: then the test has caused the delay.
   */
  override async againIfLate<T>(write: () => Promise<T>): Promise<T> {
    const pids = () => this.zonegate?.processes.map(({ pid }) => pid) ?? [];
    const before = pids();
    return write().catch((error) => {
      const isUndisturbed = pids().every((pid, index) => pid && pid === before[index]);
      if (isUndisturbed && error.message.includes('it did not answer in time')) return write();
      throw error;
    });
  }
}

const LOG_LINES_SHOWN = 25;
const unfinished = new Set<World>();

// Jest abandons a test that times out, so that its own clean-up would never run.
afterAll(async () => {
  for (const world of unfinished) recordFailure(world, 'timed out');
  await Promise.allSettled([...unfinished].map((world) => world.cleanup.run()));
});

function recordFailure(world: World, what: string): void {
  appendFileSync(join(servers().logFolder, 'failures.txt'), `${world.namespace}: ${what}\n`);
}

/** Adds to a failure what Zonegate logged about the test's namespace, and where the rest is. */
function explain(error: any, world: World): void {
  recordFailure(world, String(error?.message).split('\n')[0]);
  const processes = (world as ZonegateWorld).zonegate?.processes ?? [];
  const logs = processes.map((process) => {
    const concerns = (line: string) => line.includes(world.namespace) || !/\btest-\w{8}/.test(line);
    const lines = process.log().trimEnd().split('\n').filter(concerns).slice(-LOG_LINES_SHOWN);
    return [`${process.logFile}:`, ...lines.map((line) => line.slice(0, 400))].join('\n');
  });
  const commands = (world as ZonegateWorld).failedCommands ?? [];
  const details = ['', `Namespace ${world.namespace}`, ...commands, ...logs].join('\n\n');
  if (typeof error?.stack !== 'string') return;
  error.stack = error.stack.replace(error.message, () => error.message + details);
  error.message += details;
}

async function runIn(world: World, steps: () => Promise<void>): Promise<void> {
  unfinished.add(world);
  try {
    await steps();
  } catch (error) {
    explain(error, world);
    // The test's own failure says more than one that it causes in the clean-up.
    await world.cleanup.run().catch(() => undefined);
    throw error;
  } finally {
    unfinished.delete(world);
  }
  await world.cleanup.run();
}

/** A namespace and a kubelet, and no Zonegate. */
export function withCluster<Row extends unknown[]>(
  body: Body<World, Row>,
  kubelet?: KubeletSettings,
): Test<Row> {
  return (...row) => {
    const world = new World(uniqueName('test'), servers().kubeconfig, sharedTemporalAddress());
    return runIn(world, async () => {
      await world.open(kubelet);
      await body(world, ...row);
    });
  };
}

/** One `zonegate run` for all the tests that the returned function wraps. */
export function sharedZonegate(options: SharedOptions = {}) {
  const cleanup = new Cleanup();
  const unused: string[] = [];
  let wanted = options.spareNamespaces ?? 10;
  let started: Promise<Zonegate> | undefined;
  afterAll(() => cleanup.run());

  async function start(): Promise<Zonegate> {
    const namespaces = Array.from({ length: wanted }, () => uniqueName('test'));
    unused.push(...namespaces);
    const kube = connectKube();
    cleanup.add(() => kube.close());
    const zonegate = await Zonegate.create(kube, {
      ...servers(),
      ...options,
      name: uniqueName('shared'),
      temporalAddress: sharedTemporalAddress(),
      namespaces,
      roles: ['run'],
    });
    cleanup.add(() => zonegate.stop());
    cleanup.add(() => zonegate.unregister());
    await zonegate.start();
    return zonegate;
  }

  return function withZonegate<Row extends unknown[]>(body: Body<ZonegateWorld, Row>): Test<Row> {
    wanted++;
    return async (...row) => {
      const zonegate = await (started ??= start());
      const namespace = unused.shift();
      if (!namespace) throw new Error('No namespace is left: raise spareNamespaces.');
      const world = new ZonegateWorld(namespace, servers().kubeconfig, sharedTemporalAddress());
      world.zonegate = zonegate;
      await runIn(world, async () => {
        await world.open(options.kubelet);
        await body(world, ...row);
      });
    };
  };
}

/** Processes of the test's own, which it may kill, freeze and restart. */
export function withOwnZonegate<Row extends unknown[]>(
  options: OwnOptions,
  body: Body<ZonegateWorld, Row>,
): Test<Row> {
  return async (...row) => {
    const name = uniqueName('test');
    const data = scratchFolder(`${name}-`, servers().dataFolder);
    const folders = { dataFolder: data.path, logFolder: join(servers().logFolder, name) };
    mkdirSync(folders.logFolder);
    const controlPlane = options.ownControlPlane && (await ControlPlane.create(folders));
    const temporal = options.temporal === 'own' && (await TemporalServer.create(folders));
    const world = new ZonegateWorld(
      name,
      controlPlane ? controlPlane.kubeconfig : servers().kubeconfig,
      temporal ? temporal.address : sharedTemporalAddress(),
    );
    world.cleanup.add(data.remove);
    await runIn(world, async () => {
      if (controlPlane) {
        world.controlPlane = controlPlane;
        world.cleanup.add(() => controlPlane.stop());
      }
      if (temporal) {
        world.temporalServer = temporal;
        world.cleanup.add(() => temporal.kill());
      }
      await Promise.all([world.controlPlane?.start(), world.temporalServer?.start()]);
      await world.open(options.kubelet);
      await install(world, { ...options, ...folders });
      await body(world, ...row);
    });
  };
}

async function install(
  world: ZonegateWorld,
  options: OwnOptions & Pick<ZonegateOptions, 'dataFolder' | 'logFolder'>,
): Promise<void> {
  const { workers = 1, webhooks = 1, workerFlags = [] } = options;
  if (options.temporal === 'proxied') {
    world.temporalProxy = await TcpProxy.start([servers().temporalPort]);
    world.cleanup.add(() => world.temporalProxy.stop());
  }
  const apart: Role[] = [...Array(workers).fill('worker'), ...Array(webhooks).fill('webhook')];
  const proxyFlags = options.podProxy ? [`--pod-proxy=${world.kubelet.proxyUrl}`] : [];
  world.zonegate = await Zonegate.create(world.kube, {
    ...options,
    name: world.namespace,
    kubeconfig: world.kubeconfig,
    temporalAddress: world.temporalProxy?.address ?? world.temporalAddress,
    namespaces: [world.namespace],
    roles: options.combined ? ['run'] : apart,
    workerFlags: [...proxyFlags, ...workerFlags],
  });
  world.cleanup.add(() => world.zonegate.stop());
  world.cleanup.add(() => world.zonegate.unregister());
  if (options.start ?? true) await world.zonegate.start();
}
