import { withApplication } from '../activities/application.ts';
import type { Context } from '../context/context.ts';
import { GroupReader } from '../kube/group-reader.ts';
import { Observations } from '../context/observations.ts';
import { groupWorkflowId } from '../rules/ids.ts';
import { emptyLedger } from '../rules/ledger.ts';
import { applyMemory } from '../rules/memory.ts';
import { intentionsFor } from '../rules/observation.ts';
import type { GroupId } from '../rules/snapshot.ts';
import { gistOf, messageOf } from '../rules/text.ts';
import { SECOND_MS } from '../rules/time.ts';
import { mirrorOf } from '../rules/workload.ts';
import type { Service } from '../runtime/health-server.ts';
import { scopesOf } from '../runtime/settings.ts';
import { Loop } from '../runtime/loop.ts';
import type { WorkerSettings } from '../runtime/worker-settings.ts';
import { Cache } from './cache.ts';
import { DrainingNodes } from './nodes.ts';
import { installRuntime, startMainWorker } from './temporal-worker.ts';

const ROUND_MS = 500;
// Neither a mirrored resource nor the end of a wait shows in a watch.
const POLL_MS = 5 * SECOND_MS;

interface Watched {
  group: GroupId;
  dueAtMs: number;
  /** What the last pass found, so that an unchanged intention is recorded only once. */
  recorded: string[];
}

/**
 * Takes the worker's place under `--observe-only`. It has no activities, so nothing in it can call
 * a pod, and it starts no group workflow, so an enforcing installation finds its IDs free.
 */
export function startObserver(context: Context, settings: WorkerSettings): Service {
  installRuntime(context.log);
  return new Observer(context, settings);
}

class Observer implements Service {
  private readonly loop: Loop;
  private readonly watched = new Map<string, Watched>();
  private readonly caches: Cache[];
  private readonly nodes: DrainingNodes;
  private readonly reader: GroupReader;
  private readonly observations: Observations;
  private readonly worker: Service;

  constructor(
    private readonly context: Context,
    private readonly settings: WorkerSettings,
  ) {
    const changed = (group: GroupId | undefined): void => group && this.markDue(group);
    this.caches = scopesOf(context.settings).map(
      (scope) => new Cache(context, scope, settings, { changed, recorded: changed }),
    );
    this.nodes = new DrainingNodes(context, settings, () =>
      this.watched.forEach(({ group }) => changed(group)),
    );
    const { markers } = settings;
    const drainingNodes = (): Promise<ReadonlyMap<string, string>> =>
      Promise.resolve(this.nodes.reasons);
    this.reader = new GroupReader({ ...context, markers, drainingNodes });
    this.observations = new Observations(context);
    this.worker = startMainWorker(context, {});
    this.loop = new Loop(context.log, { work: () => this.observeDue(), pauseMs: () => ROUND_MS });
  }

  /** Ignores Temporal, since an unready pod would take its webhooks out of service too. */
  unready(): string | undefined {
    const isSynced = this.caches.every((cache) => cache.isSynced());
    return isSynced ? undefined : 'listing workloads and pods';
  }

  async stop(): Promise<void> {
    void this.loop.stop();
    for (const part of [...this.caches, this.nodes]) part.stop();
    await this.worker.stop();
  }

  private markDue(group: GroupId): void {
    const watched = this.watched.get(groupWorkflowId(group));
    if (watched) watched.dueAtMs = 0;
    else this.watched.set(groupWorkflowId(group), { group, dueAtMs: 0, recorded: [] });
  }

  private async observeDue(): Promise<void> {
    for (const watched of [...this.watched.values()]) {
      if (watched.dueAtMs > Date.now()) continue;
      watched.dueAtMs = Date.now() + this.settings.resyncMs;
      await this.observe(watched).catch((error: unknown) =>
        this.context.log.warn(watched.group, `Cannot read the group: ${messageOf(error)}`),
      );
    }
  }

  private async observe(watched: Watched): Promise<void> {
    const { group } = watched;
    const read = await withApplication(await this.reader.group(group), this.settings, Date.now());
    const seen = { snapshot: read, ledger: emptyLedger(), limits: this.settings.limits };
    const { situation } = applyMemory({ ...seen, nowMs: Date.now() });
    const { snapshot } = situation;
    const topics: string[] = [];
    let isWaiting = false;
    for (const zone of snapshot.zones) {
      for (const intention of intentionsFor(situation, zone)) {
        const topic = gistOf(`${intention.summary} ${intention.reason}`);
        topics.push(topic);
        isWaiting ||= intention.outcome === 'would-wait';
        if (watched.recorded.includes(topic)) continue;
        this.observations.record(zone.workload, group.name, intention);
      }
    }
    watched.recorded = topics;

    if (isWaiting || snapshot.zones.some(({ workload }) => mirrorOf(workload))) {
      watched.dueAtMs = Math.min(watched.dueAtMs, Date.now() + POLL_MS);
    }
    const isGone = snapshot.zones.length === 0 && watched.dueAtMs > 0;
    if (isGone) this.watched.delete(groupWorkflowId(group));
  }
}
