import { fileURLToPath } from 'node:url';
import {
  DefaultLogger,
  type LogEntry,
  NativeConnection,
  Runtime,
  Worker,
  type WorkerOptions,
} from '@temporalio/worker';
import type { Context } from '../context/context.ts';
import { messageOf } from '../rules/text.ts';
import type { Service } from '../runtime/health-server.ts';
import type { Log } from '../runtime/log.ts';
import { Loop } from '../runtime/loop.ts';
import { beforeScrape, readiness } from '../runtime/metrics.ts';
import { backoffMs } from '../runtime/wait.ts';
import { reachTemporal } from '../temporal/reach.ts';
import { QUERY_AHEAD_OF_TASK } from '../workflows/contract/messages.ts';
import { bufferIntoRegistry, measureReconciles } from './temporal-metrics.ts';

const built = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));

// The SDK stops an activation after 5 s of wall time, which a starved CPU can take, and the worker
// does not survive that. The option is missing from its types.
const PATIENT_ACTIVATIONS = { isolateExecutionTimeout: '10m' };

const REACH_TIMEOUT_MS = 5000;

function forward(log: Log, { level, message, meta }: LogEntry): void {
  // The watchdog's second worker has only activities, on purpose.
  if (message.startsWith('No workflows registered')) return;
  const { workflowId, runId, activityType, ...rest } = (meta ?? {}) as Record<string, unknown>;
  // The SDK's core calls it a failure, and knows a workflow only by its run.
  const cause = rest.error ?? rest.failure;
  const error = cause === undefined ? undefined : messageOf(cause);
  const fields = { workflowId, runId, activityType, error };
  // A pod that is not prepared yet is a failed attempt to Temporal, but routine to an operator.
  const isRoutine = message === 'Activity failed' || error?.includes(QUERY_AHEAD_OF_TASK);
  log[isRoutine ? 'info' : level === 'ERROR' ? 'error' : 'warn'](fields, message);
}

export function installRuntime(log: Log): void {
  Runtime.install({
    logger: new DefaultLogger('WARN', (entry) => forward(log, entry)),
    telemetryOptions: {
      logging: { filter: { core: 'WARN', other: 'ERROR' }, forward: {} },
      metrics: { buffer: bufferIntoRegistry() },
    },
    // The command drains the whole process itself.
    shutdownSignals: [],
  });
}

type Options = Omit<WorkerOptions, 'connection' | 'namespace'>;

/** Runs one of Temporal's workers, and starts it again whenever it cannot connect or gives up. */
export class TemporalWorker implements Service {
  private worker?: Worker;
  private readonly loop: Loop;

  constructor(
    private readonly context: Context,
    private readonly options: Options,
  ) {
    this.loop = new Loop(context.log, {
      work: () => this.run(),
      pauseMs: (failures) => backoffMs(failures, 250, 2000),
      failurePrefix: `Cannot work for Temporal at ${context.temporal.target.address}: `,
    });
  }

  unready(): string | undefined {
    if (this.worker?.getState() === 'RUNNING') return undefined;
    return this.loop.failure ?? `connecting to Temporal at ${this.context.temporal.target.address}`;
  }

  /** Whether it has tried to work for Temporal, and could not. */
  isFailing(): boolean {
    return this.loop.failure !== undefined;
  }

  stop(): Promise<void> {
    if (this.worker?.getState() === 'RUNNING') this.worker.shutdown();
    return this.loop.stop();
  }

  private async run(): Promise<void> {
    const { temporal, log } = this.context;
    const { namespace, ...target } = temporal.target;
    // The SDK waits long for a silent server, and loads every workflow before it tries the namespace.
    await reachTemporal({ temporal, timeoutMs: REACH_TIMEOUT_MS });
    const connection = await NativeConnection.connect(target);
    try {
      await temporal.searchAttributes.register();
      const dataConverter = temporal.codec && {
        payloadCodecs: [temporal.codec],
        failureConverterPath: built('temporal/failure-converter.js'),
      };
      this.worker = await Worker.create({ ...this.options, connection, namespace, dataConverter });
      log.info({ namespace, taskQueue: this.options.taskQueue }, 'Working for Temporal');
      this.loop.failure = undefined;
      const done = this.worker.run();
      if (this.loop.signal.aborted) this.worker.shutdown();
      await done;
    } finally {
      await connection.close();
    }
  }
}

/** The worker of the main task queue, which runs every workflow. */
export function startMainWorker(context: Context, activities: object): TemporalWorker {
  const bundle = context.temporal.codec ? 'workflow-bundle-codec.js' : 'workflow-bundle.js';
  const worker = new TemporalWorker(context, {
    ...PATIENT_ACTIVATIONS,
    taskQueue: context.temporal.taskQueue,
    workflowBundle: { codePath: built(bundle) },
    activities,
    interceptors: { activity: [measureReconciles] },
    // Most activities only wait, for a pod or for a write.
    maxConcurrentActivityTaskExecutions: 1000,
    maxCachedWorkflows: 1000,
    // A task that waits a second for a slot leaves the sticky queue, and its workflow is replayed.
    maxConcurrentWorkflowTaskExecutions: 400,
    maxConcurrentWorkflowTaskPolls: 40,
    // How long a workflow waits for a worker that has died before another may take it.
    stickyQueueScheduleToStartTimeout: '1s',
    maxHeartbeatThrottleInterval: '1s',
    // Every activity is safe to repeat, so one that takes longer moves to another worker.
    shutdownGraceTime: '3s',
    shutdownForceTime: '15s',
  });
  beforeScrape(() => readiness.set({ role: 'worker' }, Number(worker.unready() === undefined)));
  return worker;
}
