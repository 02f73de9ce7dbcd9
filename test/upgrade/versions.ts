import assert from 'node:assert/strict';
import type { WorkflowHandle } from '@temporalio/client';
import type { ZonegateProcess } from '../../sandbox/zonegate.ts';
import { scrubbed } from '../replay/history-files.ts';
import { eventually, withOwnZonegate, type ZonegateWorld } from '../support/index.ts';
import { buildRelease } from './release.ts';

export type Version = 'old' | 'new';

export const releaseCommand = await buildRelease();

/** A worker and a webhook of the release, and one of each from this tree, in one installation. */
export class Versions {
  private readonly versionOfPid = new Map<string, Version>();
  private readonly processes: Record<'worker' | 'webhook', Record<Version, ZonegateProcess>>;

  constructor(private readonly world: ZonegateWorld) {
    const pair = ([first, second]: ZonegateProcess[]) => {
      first.args[0] = releaseCommand;
      return { old: first, new: second };
    };
    const { workers, webhooks } = world.zonegate;
    this.processes = { worker: pair(workers), webhook: pair(webhooks) };
  }

  async start(role: 'worker' | 'webhook', version: Version): Promise<void> {
    const process = this.processes[role][version];
    await process.start();
    this.versionOfPid.set(String(process.pid), version);
  }

  /** SIGTERM, after which it must end by itself. */
  async stop(role: 'worker' | 'webhook', version: Version): Promise<void> {
    const exit = await this.processes[role][version].terminate(120_000);
    assert.deepEqual(exit, { code: 0, signal: null }, `The ${version} ${role} did not drain.`);
  }

  /** As a rolling update does: the other version's process is stopped once this one is ready. */
  async rollTo(role: 'worker' | 'webhook', version: Version): Promise<void> {
    await this.start(role, version);
    await this.stop(role, version === 'old' ? 'new' : 'old');
  }

  /** The version that completed each of the run's workflow tasks. */
  async servedBy(handle: WorkflowHandle): Promise<(Version | undefined)[]> {
    const { events } = await handle.fetchHistory();
    return (events ?? [])
      .flatMap((event) => event.workflowTaskCompletedEventAttributes ?? [])
      .map(({ identity }) => this.versionOfPid.get(String(identity).split('@')[0]));
  }

  /** Has the workflow run once more, and waits until this version has done that. */
  async expectServedBy(version: Version, handle: WorkflowHandle): Promise<void> {
    const before = (await this.servedBy(handle)).length;
    // A group answers this signal with a reconcile. The other workflows only wake up.
    await handle.signal('changed');
    await eventually(async () => {
      const since = (await this.servedBy(handle)).slice(before);
      assert(since.includes(version), `The ${version} worker has not run ${handle.workflowId}.`);
    });
  }

  /** No worker of either version has failed to replay or to run any workflow's code. */
  async expectNoFailedTask(): Promise<void> {
    const { client, namespace, zonegate } = this.world;
    const failures = [];
    let runs = 0;
    const query = `ZonegateNamespace = '${namespace}'`;
    for await (const { workflowId, runId } of client.workflow.list({ query })) {
      runs++;
      const history = await client.workflow.getHandle(workflowId, runId).fetchHistory();
      for (const event of scrubbed(history).events) {
        const { cause = '', failure } = event.workflowTaskFailedEventAttributes ?? {};
        if (/NON_DETERMINISTIC|UNHANDLED_FAILURE/.test(cause)) {
          failures.push(`${workflowId}: ${cause}: ${failure?.message}`);
        }
      }
    }
    assert(runs > 0, 'Temporal lists no workflow of this namespace.');
    // A replay for a query fails without a trace in the history.
    const lines = zonegate.workers.flatMap((worker) => worker.log().split('\n'));
    assert.deepEqual([...failures, ...lines.filter((line) => /non-?determinis/i.test(line))], []);
  }
}

/** Starts with the worker and the webhook of one version. */
export function withVersions(
  first: Version,
  body: (world: ZonegateWorld, versions: Versions) => Promise<void>,
) {
  return withOwnZonegate({ workers: 2, webhooks: 2, start: false }, async (world) => {
    const versions = new Versions(world);
    await Promise.all([versions.start('worker', first), versions.start('webhook', first)]);
    await world.zonegate.register();
    await body(world, versions);
  });
}
