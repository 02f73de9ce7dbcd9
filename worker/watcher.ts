import { EventEmitter, once } from 'node:events';
import type { Context } from '../context/context.ts';
import type { ZoneGroup } from '../kube/zone-group.ts';
import { groupWorkflowId } from '../rules/ids.ts';
import { valid } from '../rules/parsed.ts';
import type { GroupId, Pod, Snapshot, Zone } from '../rules/snapshot.ts';
import { messageOf } from '../rules/text.ts';
import { SECOND_MS } from '../rules/time.ts';
import { mirrorOf, type Workload, type WorkloadRef } from '../rules/workload.ts';
import { availableAtMs } from '../rules/zone.ts';
import { isBusy } from '../runtime/busy.ts';
import { scopesOf } from '../runtime/settings.ts';
import { sleep, within } from '../runtime/wait.ts';
import type { WorkerSettings } from '../runtime/worker-settings.ts';
import { Auditor, hasPreparedPods } from './audit.ts';
import { StatusWriter } from './status-writer.ts';
import { Cache } from './cache.ts';
import { Growth } from './growth.ts';
import { DrainingNodes } from './nodes.ts';
import { ChangeNotifier } from './change-notifier.ts';
import { References } from './references.ts';
import { Timers } from './timers.ts';

// Long enough for a downscale's own preparation record to be covered by its permit, or gone again.
const RECORD_AUDIT_MS = 3 * SECOND_MS;
// A group that never answers must not hold up the others for long.
const LONGEST_VISIT_WAIT_MS = 2 * SECOND_MS;

interface WatcherEvents {
  /** The group may have changed. */
  look: [snapshot: Snapshot];
  /** A pod that a shrink was taking is gone. */
  departure: [workload: Workload, lastSeen: Pod];
}

/** Turns watch events into signals to groups. Every replica does so, and duplicates are harmless. */
export class Watcher {
  readonly events = new EventEmitter<WatcherEvents>();
  readonly stopping = new AbortController();
  readonly notifier: ChangeNotifier;
  private readonly nodes: DrainingNodes;
  private readonly caches: Map<string | undefined, Cache>;
  private readonly references: References;
  private readonly auditor: Auditor;
  private readonly growth: Growth;
  private readonly statusWriter: StatusWriter;
  private readonly workloadChanges = new EventEmitter().setMaxListeners(0);
  private readonly dirty = new Map<string, GroupId>();
  private readonly timers = new Timers(this.stopping.signal);

  constructor(
    private readonly context: Context,
    private readonly settings: WorkerSettings,
  ) {
    const markDirty = (group: GroupId): void => this.markDirty(group);
    this.notifier = new ChangeNotifier(context, this.stopping.signal);
    this.auditor = new Auditor(context, this.notifier, settings.resyncMs);
    this.references = new References(context, settings.watchReferences, markDirty);
    this.growth = new Growth(context, (group, afterMs) => this.lookAfter(group, afterMs));
    this.statusWriter = new StatusWriter(context, this.references);
    this.nodes = new DrainingNodes(context, settings, () => this.groupIds().forEach(markDirty));
    const listener = {
      changed: (group: GroupId | undefined, workloadUid?: string): void => {
        if (group) markDirty(group);
        if (workloadUid !== undefined) this.workloadChanges.emit(workloadUid);
      },
      departed: (workload: Workload, lastSeen: Pod): void =>
        void this.events.emit('departure', workload, lastSeen),
      recorded: (group: GroupId): void =>
        this.timers.set(`audit ${groupWorkflowId(group)}`, RECORD_AUDIT_MS, () => {
          if (!this.notifier.hasDownscale(group)) void this.audit(group, hasPreparedPods);
        }),
    };
    this.caches = new Map(
      scopesOf(context.settings).map((scope) => [
        scope,
        new Cache(context, scope, settings, listener),
      ]),
    );
    void this.repeat(settings.resyncMs, async (group) => {
      markDirty(group);
      await this.audit(group);
    });
  }

  isSynced(): boolean {
    return this.nodes.isSynced() && [...this.caches.values()].every((cache) => cache.isSynced());
  }

  async nextChange({ uid }: WorkloadRef, signal: AbortSignal): Promise<void> {
    await once(this.workloadChanges, uid, { signal }).catch(() => undefined);
  }

  /** Waits for the first list. A reconcile that saw no draining node would end a running rotation. */
  async drainingNodes(): Promise<ReadonlyMap<string, string>> {
    const { signal } = this.stopping;
    while (!this.nodes.isSynced() && !signal.aborted) await sleep(50, signal);
    return this.nodes.reasons;
  }

  groupIds(): GroupId[] {
    return [...this.caches.values()].flatMap((cache) => cache.groupIds());
  }

  /** Undefined while the workload's namespace is not being watched reliably. */
  podsOf(workload: WorkloadRef): Pod[] | undefined {
    return this.syncedCache(workload.namespace)?.podsOf(workload);
  }

  zoneGroup(group: GroupId): ZoneGroup | undefined {
    return this.cacheOf(group.namespace)?.zoneGroup(group);
  }

  /** Undefined while the group's namespace is not being watched reliably. */
  snapshot(group: GroupId): Snapshot | undefined {
    const cache = this.syncedCache(group.namespace);
    if (!cache) return undefined;
    const { zones, budgets } = cache.snapshot(group);
    const withMirrored = (zone: Zone): Zone => {
      const mirror = mirrorOf(zone.workload);
      const read = mirror && this.references.valueOf(group, mirror.reference);
      return { ...zone, mirrored: read?.ok ? valid(read.value.scale.replicas) : read };
    };
    return { group, zones: zones.map(withMirrored), budgets, drainingNodes: this.nodes.reasons };
  }

  /**
   * Visits every group once per period, spread over it, so that 200 groups make no burst. A visit
   * waits for the one before, and a busy worker makes one a second, so it adds no load of its own.
   */
  async repeat(periodMs: number, visit: (group: GroupId) => Promise<void>): Promise<void> {
    const { signal } = this.stopping;
    const isStopped = (): boolean => signal.aborted;
    const visiting = new Set<string>();
    let last: Promise<unknown> | undefined;
    while (!isStopped()) {
      const groups = this.groupIds();
      if (groups.length === 0) await sleep(Math.min(periodMs, SECOND_MS), signal);
      for (const group of groups) {
        const gapMs = Math.max(periodMs / groups.length, isBusy() ? SECOND_MS : 0);
        await Promise.all([sleep(gapMs, signal), last]);
        const id = groupWorkflowId(group);
        if (isStopped() || visiting.has(id)) continue;
        visiting.add(id);
        const visited = visit(group)
          .catch((error: unknown) => this.logFailure(group, error))
          .finally(() => visiting.delete(id));
        last = within(Date.now() + LONGEST_VISIT_WAIT_MS, visited);
      }
    }
  }

  stop(): void {
    this.stopping.abort();
    for (const part of [...this.caches.values(), this.references, this.nodes]) part.stop();
  }

  lookAfter(group: GroupId, afterMs: number): void {
    const soonerMs = Math.min(afterMs, this.settings.resyncMs);
    this.timers.set(`look ${groupWorkflowId(group)}`, soonerMs, () => this.markDirty(group));
  }

  private cacheOf(namespace: string): Cache | undefined {
    return this.caches.get(namespace) ?? this.caches.get(undefined);
  }

  private syncedCache(namespace: string): Cache | undefined {
    const cache = this.cacheOf(namespace);
    return cache?.isSynced() ? cache : undefined;
  }

  private async audit(group: GroupId, isDue?: (zone: Zone) => boolean): Promise<void> {
    const snapshot = this.snapshot(group);
    if (!snapshot?.zones.some((zone) => isDue?.(zone) ?? true)) return;
    await this.auditor.audit(snapshot).catch((error: unknown) => this.logFailure(group, error));
  }

  private logFailure(group: GroupId, error: unknown): void {
    this.context.log.debug(
      { workflowId: groupWorkflowId(group) },
      `Resync failed: ${messageOf(error)}`,
    );
  }

  private markDirty(group: GroupId): void {
    if (this.dirty.size === 0) setImmediate(() => this.lookAtDirty());
    this.dirty.set(groupWorkflowId(group), group);
  }

  private lookAtDirty(): void {
    const groups = [...this.dirty.values()];
    this.dirty.clear();
    if (!this.stopping.signal.aborted) for (const group of groups) this.look(group);
  }

  private look(group: GroupId): void {
    const snapshot = this.snapshot(group);
    // Once it is synced every group that still exists is marked again, but one that is gone is not.
    if (!snapshot) return this.lookAfter(group, SECOND_MS);
    this.references.use(
      group,
      snapshot.zones.flatMap(({ workload }) => mirrorOf(workload)?.reference ?? []),
    );
    this.growth.apply(snapshot);
    this.statusWriter.apply(snapshot);
    this.events.emit('look', snapshot);

    // A follower may be waiting to grow until its leader's pods have been ready for long enough.
    const moments = snapshot.zones.flatMap((zone) =>
      zone.pods.map((pod) => availableAtMs(zone, pod) ?? 0),
    );
    const ahead = moments.filter((atMs) => atMs > Date.now());
    if (ahead.length > 0) this.lookAfter(group, Math.min(...ahead) - Date.now());

    this.notifier.notifyIfChanged(snapshot);
  }
}
