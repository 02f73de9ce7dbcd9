import { join } from 'node:path';
import { afterAll, expect } from '@jest/globals';
import { Context } from '@temporalio/activity';
import { Client, type WorkflowHandle } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { followWorkflowId, groupWorkflowId, rotationWorkflowId } from '../../rules/ids.ts';
import { DEFAULT_LIMITS } from '../../rules/ledger.ts';
import type { Request, Verdict } from '../../rules/verdict.ts';
import { PACKAGE_ROOT } from '../../sandbox/paths.ts';
import type { Admission } from '../../workflows/contract/messages.ts';
import { Cleanup, sharedTemporalAddress, uniqueName } from '../support/servers.ts';
import { eventually } from '../support/waiting.ts';
import { FakeCluster } from './fake-cluster.ts';
import { type Activities, standIns } from './stand-ins.ts';

export { padHistory } from '../support/padding.ts';
export { consistently, eventually } from '../support/waiting.ts';

type Unsent<R> = R extends Request ? Omit<R, 'askedBy' | 'deadlineMs'> & Partial<R> : never;

/** One test's group: real workflows, stand-in activities, and a cluster made of plain objects. */
export class TestGroup {
  readonly id = { namespace: uniqueName('test'), name: 'ingester' };
  readonly cluster = new FakeCluster(this.id, () => this.handle.signal('changed'));
  /** A test may replace any of them at any time. */
  readonly activities: Activities = standIns(this);
  /** Every attempt of an activity, in the order of their starts. */
  readonly calls: { name: keyof Activities; input: any; atMs: number }[] = [];
  readonly limits = { ...DEFAULT_LIMITS };
  /** The activities' clock. Workflows keep Temporal's. */
  now = (): number => Date.now();

  constructor(
    readonly client: Client,
    readonly taskQueue: string,
  ) {}

  get handle(): WorkflowHandle {
    return this.workflow(groupWorkflowId(this.id));
  }

  get rotation(): WorkflowHandle {
    return this.workflow(rotationWorkflowId(this.id));
  }

  follow(zone: string): WorkflowHandle {
    return this.workflow(followWorkflowId(this.cluster.ref(zone)));
  }

  workflow(workflowId: string): WorkflowHandle {
    return this.client.workflow.getHandle(workflowId);
  }

  /** Adds the zones to the cluster, and starts the group's workflow. */
  async start(zones: Parameters<FakeCluster['add']>[0]): Promise<void> {
    this.cluster.add(zones);
    const { workflowId } = this.handle;
    const args = [{ group: this.id }];
    await this.client.workflow.start('group', { workflowId, taskQueue: this.taskQueue, args });
    await eventually(async () => expect((await this.status()).zones).not.toEqual([]));
  }

  status(): Promise<any> {
    return this.handle.query('status');
  }

  /** Waits until the group's status has such a wait, and returns it. */
  expectWait(wanted: { cause: string } & Record<string, unknown>): Promise<any> {
    return eventually(async () => {
      const { waits } = await this.status();
      expect(waits).toContainEqual(expect.objectContaining(wanted));
      return waits.find(({ cause }: any) => cause === wanted.cause);
    });
  }

  async ask(request: Unsent<Request>): Promise<Verdict> {
    const requests = [{ askedBy: 'someone', deadlineMs: this.now() + 20_000, ...request }];
    const [verdict] = await this.handle.executeUpdate<Verdict[], [object]>('ask', {
      args: [{ requests }],
    });
    return verdict;
  }

  /** The webhook's first step. */
  askToShrink(zone: string, count: number): Promise<Verdict> {
    const from = this.cluster.zone(zone).workload.range;
    const workload = this.cluster.ref(zone);
    const to = { ...from, count };
    return this.ask({ kind: 'downscale', workload, from, to, byFollower: false });
  }

  /** `askToShrink`, which must be granted. Returns the downscale. */
  async startShrink(zone: string, count: number): Promise<WorkflowHandle> {
    const verdict = await this.askToShrink(zone, count);
    expect(verdict).toMatchObject({ kind: 'downscaling' });
    return this.workflow((verdict as { workflowId: string }).workflowId);
  }

  /** The webhook's second step. It rejects where the downscale's validator does. */
  admit(downscale: WorkflowHandle, waitMs = 20_000): Promise<Admission> {
    return downscale.executeUpdate('admit', { args: [{ askedBy: 'someone', waitMs }] });
  }

  /** A whole shrink: both steps, the API server's write, and the downscale's end. */
  async shrink(zone: string, count: number): Promise<void> {
    const downscale = await this.startShrink(zone, count);
    expect(await this.admit(downscale)).toEqual({ kind: 'admitted' });
    await this.cluster.scale(zone, count);
    expect(await downscale.result()).toMatchObject({ kind: 'done' });
  }

  /** The input of each attempt of one activity. */
  inputsOf(wanted: keyof Activities): any[] {
    return this.calls.filter(({ name }) => name === wanted).map(({ input }) => input);
  }
}

const groups = new Map<string, TestGroup>();
const taskQueue = uniqueName('workflows');
const cleanup = new Cleanup();
let started: Promise<Client> | undefined;

afterAll(() => cleanup.run());

/** Hands an attempt to the test whose namespace it names. */
async function runStandIn(name: keyof Activities, input: any): Promise<unknown> {
  const group = groups.get(input.group.namespace)!;
  group.calls.push({ name, input, atMs: Date.now() });
  const context = Context.current();
  const heartbeat = context.info.isLocal ? undefined : setInterval(() => context.heartbeat(), 200);
  try {
    return await Promise.race([group.activities[name](input), context.cancelled]);
  } finally {
    clearInterval(heartbeat);
  }
}

/** One worker serves the whole file, since it takes a second to load the bundle. */
async function startWorker(): Promise<Client> {
  const address = sharedTemporalAddress();
  const telemetryOptions = { logging: { filter: { core: 'ERROR', other: 'ERROR' } } } as const;
  Runtime.install({ logger: new DefaultLogger('ERROR'), shutdownSignals: [], telemetryOptions });
  const connection = await NativeConnection.connect({ address });
  cleanup.add(() => connection.close());
  const client = new Client({ connection });
  const names = Object.keys(new TestGroup(client, taskQueue).activities) as (keyof Activities)[];
  const worker = await Worker.create({
    connection,
    taskQueue,
    workflowBundle: { codePath: join(PACKAGE_ROOT, 'dist/workflow-bundle.js') },
    activities: Object.fromEntries(
      names.map((name) => [name, (input: unknown) => runStandIn(name, input)]),
    ),
    maxHeartbeatThrottleInterval: '200ms',
  });
  const running = worker.run();
  cleanup.add(() => {
    worker.shutdown();
    return running;
  });
  return client;
}

/** Gives a test a group of its own. */
export function withGroup<Row extends unknown[]>(
  body: (group: TestGroup, ...row: Row) => Promise<void>,
): (...row: Row) => Promise<void> {
  return async (...row) => {
    const group = new TestGroup(await (started ??= startWorker()), taskQueue);
    groups.set(group.id.namespace, group);
    await body(group, ...row);
  };
}
