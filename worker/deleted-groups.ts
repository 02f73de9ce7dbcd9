import type { Context } from '../context/context.ts';
import { patchConfigMap } from '../kube/config-maps.ts';
import { untilNoConflict } from '../kube/conflicts.ts';
import {
  readState,
  STATE_CONFIG_MAP,
  type StoredGroup,
  storedGroups,
} from '../kube/group-backup.ts';
import { metadataOf } from '../kube/metadata.ts';
import { pathOf, PODS } from '../kube/resources.ts';
import { KEYS } from '../rules/keys.ts';
import { hasRunningCooldown } from '../rules/memory.ts';
import type { GroupId } from '../rules/snapshot.ts';
import { counted, messageOf } from '../rules/text.ts';
import { SECOND_MS } from '../rules/time.ts';
import { backoffMs, sleep } from '../runtime/wait.ts';
import type { WorkerSettings } from '../runtime/worker-settings.ts';
import type { Watcher } from './watcher.ts';

/** Ends the workflows of groups that no longer exist, and prunes their entries in `zonegate-state`. */
export class DeletedGroups {
  /** For each namespace that has had a group: the groups that were gone at the last sweep. */
  private readonly gone = new Map<string, Set<string>>();

  constructor(
    private readonly context: Context,
    private readonly watcher: Watcher,
  ) {}

  start({ resyncMs, sweepMs }: WorkerSettings): void {
    const { namespaces } = this.context.settings;
    const add = (namespace: string): void => {
      if (!this.gone.has(namespace)) this.gone.set(namespace, new Set());
    };
    if (namespaces !== 'all') namespaces.forEach(add);
    this.watcher.events.on('look', ({ group }) => add(group.namespace));
    void this.endWorkflows(resyncMs);
    void this.keepSweeping(sweepMs);
  }

  /** For a ConfigMap that is full. Only a running cooldown is then worth its room. */
  async pruneNow(namespace: string): Promise<void> {
    await this.prune(namespace, ({ memory }) => !hasRunningCooldown(memory(), Date.now()));
  }

  private isGone(group: GroupId): boolean {
    const snapshot = this.watcher.snapshot(group);
    return snapshot?.zones.length === 0 && snapshot.budgets.ok;
  }

  /** No watch tells of a group that was deleted while no worker ran. Its next reconcile ends it. */
  private async endWorkflows(resyncMs: number): Promise<void> {
    const { signal } = this.watcher.stopping;
    for (let tries = 1; !signal.aborted; tries++) {
      await sleep(backoffMs(tries, SECOND_MS, resyncMs), signal);
      if (!this.watcher.isSynced()) continue;
      const running = await this.context.groups.running().catch(() => undefined);
      if (!running) continue;
      for (const group of running) {
        if (this.isGone(group)) await this.watcher.notifier.notify(group);
      }
      return;
    }
  }

  private async keepSweeping(sweepMs: number): Promise<void> {
    const { signal } = this.watcher.stopping;
    for (;;) {
      await sleep(sweepMs, signal);
      if (signal.aborted) return;
      for (const [namespace, goneBefore] of this.gone) {
        await this.sweep(namespace, goneBefore).catch((error: unknown) =>
          this.context.log.warn(
            { namespace },
            `Cannot prune ${STATE_CONFIG_MAP}: ${messageOf(error)}`,
          ),
        );
      }
    }
  }

  private async sweep(namespace: string, goneBefore: ReadonlySet<string>): Promise<void> {
    // A group that is deleted and applied again keeps its pause, so one sweep is not enough.
    const isSpent = ({ group, memory, hasBadPermits }: StoredGroup): boolean =>
      goneBefore.has(group.name) &&
      (!memory() || (hasBadPermits() && !hasRunningCooldown(memory(), Date.now())));
    const gone = await this.prune(namespace, isSpent);
    this.gone.set(namespace, new Set(gone.map(({ group }) => group.name)));
    // A reconcile knows when a memory no longer matters, and removes it.
    for (const { group, memory } of gone) if (memory()) await this.watcher.notifier.notify(group);
  }

  /** Returns all the groups that have entries and no workload. */
  private prune(
    namespace: string,
    isSpent: (stored: StoredGroup) => boolean,
  ): Promise<StoredGroup[]> {
    const { kube, log } = this.context;
    return untilNoConflict(async () => {
      const state = await readState(kube, namespace);
      const gone = storedGroups(state, namespace).filter(({ group }) => this.isGone(group));
      const spent = gone.filter(isSpent);
      if (spent.length === 0) return gone;
      const pods = await kube.list(pathOf(PODS, namespace), {
        query: { labelSelector: KEYS.group },
      });
      const withPods = new Set(pods.map((pod) => metadataOf(pod).labels[KEYS.group]));
      const keys = spent.flatMap(({ group, keys }) => (withPods.has(group.name) ? [] : keys));
      if (keys.length === 0) return gone;
      const data = Object.fromEntries(keys.map((key) => [key, null]));
      await patchConfigMap(kube, namespace, STATE_CONFIG_MAP, data, {
        resourceVersion: state.resourceVersion,
      });
      log.info(
        { namespace },
        `Pruned ${counted(keys.length, 'key')} of deleted groups from ${STATE_CONFIG_MAP}`,
      );
      return gone;
    });
  }
}
