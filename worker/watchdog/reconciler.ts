import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import {
  describeRestored,
  type IsHeld,
  restoreAbandoned,
} from '../../activities/watchdog/scaling.ts';
import type { Context } from '../../context/context.ts';
import { watchdogWorkflowId } from '../../rules/ids.ts';
import { MINUTE_MS, SECOND_MS } from '../../rules/time.ts';
import { appliesTo, type WatchdogSpec } from '../../rules/watchdog/model.ts';
import { Loop } from '../../runtime/loop.ts';
import * as watchdogs from '../../temporal/watchdogs.ts';
import { NamespaceFinder } from './namespaces.ts';

const RESYNC_MS = 10 * SECOND_MS;
const SWEEP_MS = 10 * MINUTE_MS;
const LIST_LAG_MS = 5 * SECOND_MS;
const COALESCE_MS = 200;

/**
 * Keeps one workflow running for each watchdog and namespace, and stops the others. Every worker
 * does this. It signals only where a list shows a difference, so a resync adds nothing to a history.
 */
export class WatchdogReconciler {
  private readonly finder: NamespaceFinder;
  private readonly reportedIdle = new Set<string>();
  /** The configurations that were sent so recently that Temporal's list may not show them yet. */
  private readonly justSent = new LRUCache<string, string>({
    ttl: LIST_LAG_MS,
    ttlAutopurge: true,
  });
  private readonly loop: Loop;
  private sweptAtMs = 0;

  constructor(
    private readonly context: Context,
    private specs: WatchdogSpec[],
  ) {
    this.finder = new NamespaceFinder(context, () => this.loop.wake());
    this.loop = new Loop(context.log, {
      work: async () => this.reconcile(await context.clusterId()),
      pauseMs: (failures) => (this.specs.length === 0 && failures === 0 ? SWEEP_MS : RESYNC_MS),
      leastGapMs: COALESCE_MS,
      failurePrefix: 'Cannot look after the watchdogs: ',
    });
  }

  reconfigure(specs: WatchdogSpec[]): void {
    this.specs = specs;
    this.sweptAtMs = 0;
    this.loop.wake();
  }

  /** Does not wait for a reconcile, which may hang on a server that is away. */
  stop(): void {
    void this.loop.stop().then(() => this.finder.track([]));
  }

  private async reconcile(cluster: string | undefined): Promise<void> {
    const { specs, context } = this;
    this.finder.track(specs);
    const running = await watchdogs.runningWatchdogs(context.temporal, cluster);
    for (const spec of specs) await this.configure(spec, cluster, running);

    const isConfigured: IsHeld = (namespace, name) =>
      specs.some((spec) => spec.name === name && appliesTo(spec, namespace));
    for (const { namespace, duty, workflowId } of running.values()) {
      if (!isConfigured(namespace, duty)) {
        await watchdogs.stopWatchdog(context.temporal, workflowId);
      }
    }
    await this.sweep((...key) => isConfigured(...key) || running.has(watchdogWorkflowId(...key)));
  }

  private async configure(
    spec: WatchdogSpec,
    cluster: string | undefined,
    running: Map<string, watchdogs.RunningWatchdog>,
  ): Promise<void> {
    const digest = createHash('sha256').update(JSON.stringify(spec)).digest('hex').slice(0, 16);
    const found = this.finder.find(spec);
    const namespaces = new Set(found.namespaces);
    // A workflow whose Secret has gone may still hold targets, and needs the change as well.
    for (const { duty, namespace } of running.values()) {
      if (duty === spec.name && appliesTo(spec, namespace)) namespaces.add(namespace);
    }
    for (const namespace of namespaces) {
      const workflowId = watchdogWorkflowId(namespace, spec.name);
      if ((this.justSent.get(workflowId) ?? running.get(workflowId)?.digest) === digest) continue;
      await watchdogs.configureWatchdog(this.context, { namespace, cluster, duty: spec, digest });
      this.justSent.set(workflowId, digest);
    }
    if (namespaces.size > 0 || !found.isSynced || this.reportedIdle.has(digest)) return;
    this.reportedIdle.add(digest);
    const needs =
      spec.kind === 'probe' ? `Secret ${spec.check.internalSecret}` : `Service ${spec.service}`;
    const where = spec.namespace === undefined ? 'a namespace' : `namespace ${spec.namespace}`;
    const { log } = this.context;
    log.warn(`Watchdog ${spec.name} is idle until this worker sees ${needs} in ${where}`);
  }

  /** A probe may have been removed while its workflow was terminated or lost. */
  private async sweep(isHeld: IsHeld): Promise<void> {
    if (Date.now() - this.sweptAtMs < SWEEP_MS) return;
    const { context } = this;
    const { restored, failures } = await restoreAbandoned(context, isHeld);
    for (const failure of failures) context.log.warn(failure);
    for (const target of restored) {
      const { namespace } = target.object.metadata;
      context.log.info({ namespace }, `${describeRestored(target)}; its probe no longer exists`);
    }
    this.sweptAtMs = Date.now();
  }
}
