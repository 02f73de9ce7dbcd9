import { createHash } from 'node:crypto';
import type { Context } from '../../context/context.ts';
import { restoreAbandoned } from '../../activities/watchdog/scaling.ts';
import { messageOf } from '../../rules/text.ts';
import { MINUTE_MS, SECOND_MS } from '../../rules/time.ts';
import { appliesTo, type WatchdogSpec, refLabel } from '../../rules/watchdog/model.ts';
import { watchdogWorkflowId } from '../../rules/ids.ts';
import {
  configureWatchdog,
  stopWatchdog,
  type RunningWatchdog,
  runningWatchdogs,
} from '../../temporal/watchdogs.ts';
import { scopesOf } from '../../runtime/settings.ts';
import { sleep } from '../../runtime/wait.ts';
import type { ConfigFiles } from './config-files.ts';
import { Whereabouts } from './namespaces.ts';

const RESYNC_MS = 10 * SECOND_MS;
const SWEEP_MS = 10 * MINUTE_MS;
const LIST_LAG_MS = 5 * SECOND_MS;
const COALESCE_MS = 200;

function digestOf(duty: WatchdogSpec): string {
  return createHash('sha256').update(JSON.stringify(duty)).digest('hex').slice(0, 16);
}

/**
 * Keeps one workflow running for each duty and namespace, and retires the others. Every worker
 * does this. It signals only where a list shows a difference, so a resync adds nothing to a history.
 */
export class Roster {
  private readonly whereabouts: Whereabouts;
  private readonly reportedHomeless = new Set<string>();
  /** Sent in the last moments, and perhaps not in the list yet. */
  private readonly justAssigned = new Map<string, { digest: string; atMs: number }>();
  private wakeUp = new AbortController();
  private sweptAtMs = 0;

  constructor(
    private readonly context: Context,
    private readonly config: ConfigFiles,
  ) {
    const { kube, log, settings } = context;
    this.whereabouts = new Whereabouts(kube, log, settings, () => this.wakeUp.abort());
  }

  reconfigure(): void {
    this.sweptAtMs = 0;
    this.wakeUp.abort();
  }

  async run(signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.wakeUp.abort());
    let failing = false;
    while (!signal.aborted) {
      this.wakeUp = new AbortController();
      try {
        await this.reconcile();
        failing = false;
      } catch (error) {
        if (!failing) this.context.log.warn(`Cannot look after the watchdogs: ${messageOf(error)}`);
        failing = true;
      }
      const idle = this.config.duties.length === 0 && !failing;
      await sleep(idle ? SWEEP_MS : RESYNC_MS, this.wakeUp.signal);
      await sleep(COALESCE_MS, signal);
    }
    this.whereabouts.track([]);
  }

  private async reconcile(): Promise<void> {
    const { temporal } = this.context;
    const cluster = await this.context.clusterId();
    const { duties } = this.config;
    this.whereabouts.track(duties);
    const running = await runningWatchdogs(temporal, cluster);
    for (const [workflowId, { atMs }] of this.justAssigned) {
      if (Date.now() - atMs > LIST_LAG_MS) this.justAssigned.delete(workflowId);
    }
    for (const duty of duties) await this.assign(duty, running);

    const isConfigured = (namespace: string, name: string): boolean =>
      duties.some((duty) => duty.name === name && appliesTo(duty, namespace));
    for (const { namespace, duty: name, workflowId } of running.values()) {
      if (!isConfigured(namespace, name)) await stopWatchdog(temporal, workflowId);
    }
    await this.sweep(
      (namespace, name) =>
        isConfigured(namespace, name) || running.has(watchdogWorkflowId(namespace, name)),
    );
  }

  private async assign(duty: WatchdogSpec, running: Map<string, RunningWatchdog>): Promise<void> {
    const digest = digestOf(duty);
    // A workflow whose Secret has gone may still hold targets, and needs the news as well.
    const serving = [...running.values()]
      .filter((run) => run.duty === duty.name && appliesTo(duty, run.namespace))
      .map(({ namespace }) => namespace);
    const namespaces = new Set([...this.whereabouts.namespacesOf(duty), ...serving]);
    for (const namespace of namespaces) {
      const workflowId = watchdogWorkflowId(namespace, duty.name);
      const known = this.justAssigned.get(workflowId) ?? running.get(workflowId);
      if (known?.digest === digest) continue;
      const cluster = await this.context.clusterId();
      await configureWatchdog(this.context, { namespace, cluster, duty, digest });
      this.justAssigned.set(workflowId, { digest, atMs: Date.now() });
    }
    if (namespaces.size > 0 || !this.whereabouts.isKnown(duty)) return;
    if (this.reportedHomeless.has(digest)) return;
    this.reportedHomeless.add(digest);
    const needs =
      duty.kind === 'probe' ? `Secret ${duty.check.internalSecret}` : `Service ${duty.service}`;
    const where = duty.namespace === undefined ? 'a namespace' : `namespace ${duty.namespace}`;
    this.context.log.warn(
      `Watchdog ${duty.name} is idle until this worker sees ${needs} in ${where}`,
    );
  }

  /** A probe may have been removed while its workflow was terminated or lost. */
  private async sweep(isHeld: (namespace: string, probe: string) => boolean): Promise<void> {
    if (Date.now() - this.sweptAtMs < SWEEP_MS) return;
    const customKinds = await this.context.discovery.customScalableKinds();
    for (const scope of scopesOf(this.context.settings)) {
      const { restored, failures } = await restoreAbandoned(
        this.context,
        scope,
        customKinds,
        isHeld,
      );
      for (const failure of failures) this.context.log.warn({ namespace: scope }, failure);
      for (const { ref, object } of restored) {
        const about = { namespace: object.metadata.namespace };
        this.context.log.info(about, `Restored ${refLabel(ref)}, whose probe no longer exists`);
      }
    }
    this.sweptAtMs = Date.now();
  }
}
