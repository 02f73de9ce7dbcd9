import type { GroupId, Pod, Snapshot, Zone } from '../../rules/snapshot.ts';
import { valid } from '../../rules/parsed.ts';
import { HOUR_MS } from '../../rules/time.ts';
import { refOf, type WorkloadRef, type WorkloadSettings } from '../../rules/workload.ts';
import { pod, REVISION, zone, type ZoneSketch } from '../rules/builders.ts';

export const ENDPOINT = { scheme: 'http', port: 8080, path: '/prepare' } as const;

/** A group's zones as the rules see them. Pods come and go at once, and are born ready. */
export class FakeCluster {
  /** The pods that a rotation has deleted, in order. */
  readonly replaced: { name: string; atMs: number }[] = [];
  private readonly zones = new Map<string, Zone>();

  /** `notify` does the watcher's part. Every method that returns a promise calls it. */
  constructor(
    private readonly group: GroupId,
    private readonly notify: () => Promise<void>,
  ) {}

  /** By name. A zone prepares its leaving pods unless its sketch says otherwise. */
  add(sketches: Record<string, ZoneSketch>): void {
    const { namespace } = this.group;
    for (const [name, sketch] of Object.entries(sketches)) {
      const added = zone(name, {
        ...sketch,
        workload: { namespace, ...sketch.workload },
        settings: { preparation: valid({ endpoint: ENDPOINT }), ...sketch.settings },
        everyPod: { ...this.readySince(Date.now() - HOUR_MS), ...sketch.everyPod },
      });
      this.zones.set(name, added);
    }
  }

  zone(name: string): Zone {
    return this.zones.get(name)!;
  }

  ref(name: string): WorkloadRef {
    return refOf(this.zone(name).workload);
  }

  replicas(name: string): number {
    return this.zone(name).workload.range.count;
  }

  snapshot(): Snapshot {
    const zones = [...this.zones.values()];
    return { group: this.group, zones, budgets: valid([]), drainingNodes: new Map() };
  }

  scale(name: string, count: number): Promise<void> {
    const scaled = this.zone(name);
    const { workload, pods } = scaled;
    workload.range = { first: 0, count };
    workload.generation++;
    scaled.pods = Array.from(
      { length: count },
      (_, ordinal) => pods[ordinal] ?? pod(workload, ordinal, this.readySince(Date.now())),
    );
    return this.notify();
  }

  configure(name: string, settings: Partial<WorkloadSettings>): Promise<void> {
    Object.assign(this.zone(name).workload.settings, settings);
    return this.notify();
  }

  changePod(name: string, changes: Partial<Pod>): Promise<void> {
    const pods = [...this.zones.values()].flatMap((one) => one.pods);
    Object.assign(
      pods.find((one) => one.name === name)!,
      changes,
    );
    return this.notify();
  }

  setReady(name: string, isReady: boolean): Promise<void> {
    const [readySinceMs, unreadySinceMs] = isReady ? [Date.now()] : [undefined, Date.now()];
    return this.changePod(name, { readySinceMs, unreadySinceMs });
  }

  replacePod(name: string): Promise<void> {
    const atMs = Date.now();
    const uid = `replacement-${this.replaced.push({ name, atMs })}`;
    const fresh = { uid, incarnation: uid, revision: REVISION, marks: [] };
    return this.changePod(name, { ...fresh, ...this.readySince(atMs) });
  }

  private readySince(atMs: number): Partial<Pod> {
    return { namespace: this.group.namespace, createdAtMs: atMs, readySinceMs: atMs };
  }
}
