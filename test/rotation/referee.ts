import { pathOf, PODS, WORKLOAD_RESOURCES } from '../../kube/resources.ts';
import { eventually, type World } from '../support/index.ts';

// The referee shares no code with the rules that it checks. It reads raw objects from the API
// server's watch, which gives every change of a namespace's pods in the order that they were stored.

export interface Terms {
  /** Pods that may be down in one zone. 1 unless given. */
  perZone?: number;
  /** The limit holds for each ordinal across the zones instead. */
  byPartition?: boolean;
  /** How long a Ready pod still counts as down. */
  minReadyMs?: number;
}

/** The deletion of a pod. */
export interface Take {
  pod: string;
  zone: string;
  uid: string;
  wasUp: boolean;
  /** The other pods that were down or missing at that moment. */
  down: string[];
}

interface Seen {
  isLeaving: boolean;
  readySinceMs?: number;
}

const zoneOf = (pod: string) => pod.replace(/-\d+$/, '');
const ordinalOf = (pod: string) => Number(pod.split('-').at(-1));

/** Sees every deletion in a namespace whose StatefulSets are the zones of one group. */
export class Referee {
  readonly takes: Take[] = [];
  readonly fouls: string[] = [];
  terms: Terms = {};
  private readonly pods = new Map<string, Seen>();
  /** By zone: each count that it has had, with the version from which it held. */
  private readonly sizes = new Map<string, { version: number; count: number }[]>();
  private readonly excused = new Set<string>();
  private readonly stopping = new AbortController();
  private readonly changes: { type: string; object: any; atMs: number }[] = [];
  private readonly marks = new Set<string>();
  private failure?: unknown;

  private constructor(private readonly world: World) {}

  /** The namespace must still be empty. */
  static async start(world: World): Promise<Referee> {
    const referee = new Referee(world);
    world.cleanup.add(() => referee.stopping.abort());
    await referee.follow(pathOf(WORKLOAD_RESOURCES.StatefulSet, world.namespace));
    await referee.follow(pathOf(PODS, world.namespace));
    return referee;
  }

  /** For a deletion that is the test's own doing. */
  excuse(pod: string): void {
    this.excused.add(this.world.kubelet.pod(pod).uid);
  }

  /** Judges all that has happened so far, and returns every deletion in order. */
  async judge(): Promise<Take[]> {
    await this.catchUp();
    for (const { type, object, atMs } of this.changes.splice(0)) this.replay(type, object, atMs);
    return this.takes;
  }

  /** The names of the deleted pods, in order. */
  async taken(): Promise<string[]> {
    return (await this.judge()).map(({ pod }) => pod);
  }

  /** Creates a pod of no workload, and waits until the watch has come that far. */
  private async catchUp(): Promise<void> {
    const { kube, namespace } = this.world;
    const spec = {
      containers: [{ name: 'none', image: 'none' }],
      nodeSelector: { 'no-such': 'node' },
    };
    const body = { metadata: { generateName: 'bookmark-' }, spec };
    const { name } = ((await kube.create(pathOf(PODS, namespace), body)) as any).metadata;
    await kube.remove(pathOf(PODS, namespace, name));
    await eventually(() => {
      if (this.failure) return;
      if (!this.marks.has(name)) throw new Error("The referee's watch is behind.");
    });
    if (this.failure) throw this.failure;
  }

  private async follow(path: string): Promise<void> {
    const { kube } = this.world;
    const { signal } = this.stopping;
    let { resourceVersion } = await kube.page(path);
    const watch = async () => {
      const query = { resourceVersion, allowWatchBookmarks: 'true' };
      for await (const { type, object } of kube.watch(path, query, signal)) {
        resourceVersion = (object as any).metadata.resourceVersion;
        if (type !== 'BOOKMARK') this.record(type, object);
      }
    };
    const keepWatching = async () => {
      while (!signal.aborted) await watch();
    };
    // A gap in the record fails the test.
    keepWatching().catch((error) => (this.failure = error));
  }

  private record(type: string, object: any): void {
    const { name, resourceVersion, ownerReferences } = object.metadata;
    if (object.kind === 'StatefulSet') {
      const count = type === 'DELETED' ? 0 : object.spec.replicas;
      const size = { version: Number(resourceVersion), count };
      this.sizes.set(name, [...(this.sizes.get(name) ?? []), size]);
    } else if (ownerReferences?.[0]?.kind === 'StatefulSet') {
      this.changes.push({ type, object, atMs: Date.now() });
    } else {
      this.marks.add(name);
    }
  }

  private replay(type: string, { metadata, status }: any, atMs: number): void {
    const { name, uid, deletionTimestamp, resourceVersion } = metadata;
    const isLeaving = type === 'DELETED' || deletionTimestamp !== undefined;
    if (isLeaving && this.pods.get(name)?.isLeaving === false) {
      this.take(name, uid, Number(resourceVersion), atMs);
    }
    const ready = status.conditions?.find((condition: any) => condition.type === 'Ready');
    const readySinceMs =
      ready?.status === 'True' ? Date.parse(ready.lastTransitionTime) : undefined;
    if (type === 'DELETED') this.pods.delete(name);
    else this.pods.set(name, { isLeaving, readySinceMs });
  }

  private take(pod: string, uid: string, version: number, atMs: number): void {
    const isUp = (name: string) => {
      const { isLeaving, readySinceMs = Infinity } = this.pods.get(name) ?? {};
      return !isLeaving && readySinceMs + (this.terms.minReadyMs ?? 0) <= atMs;
    };
    const wanted = [...this.sizes].flatMap(([zone, sizes]) => {
      const count = sizes.findLast((size) => size.version < version)?.count ?? 0;
      return Array.from({ length: count }, (_, ordinal) => `${zone}-${ordinal}`);
    });
    const all = new Set([...wanted, ...this.pods.keys()]);
    const down = [...all].filter((name) => name !== pod && !isUp(name));
    const wasUp = isUp(pod);
    this.takes.push({ pod, zone: zoneOf(pod), uid, wasUp, down });
    // A pod beyond its zone's count is removed by the controller, after a shrink.
    if (wasUp && wanted.includes(pod) && !this.excused.has(uid)) this.check(pod, down);
  }

  private check(pod: string, down: string[]): void {
    const { perZone = 1, byPartition } = this.terms;
    const elsewhere = down.filter((name) => zoneOf(name) !== zoneOf(pod));
    const counted = byPartition ? down.filter((name) => ordinalOf(name) === ordinalOf(pod)) : down;
    if (!byPartition && elsewhere.length > 0) {
      this.fouls.push(`${pod} was taken from a second zone, with ${elsewhere} down`);
    } else if (counted.length >= perZone) {
      this.fouls.push(`${pod} was taken beyond the budget, with ${counted} down`);
    }
  }
}

/** Runs a test under a referee, and fails it for any foul. */
export function refereed<W extends World, Row extends unknown[]>(
  terms: Terms,
  body: (world: W, referee: Referee, ...row: Row) => Promise<void>,
): (world: W, ...row: Row) => Promise<void> {
  return async (world, ...row) => {
    const referee = await Referee.start(world);
    referee.terms = terms;
    await body(world, referee, ...row);
    await referee.judge();
    if (referee.fouls.length > 0) throw new Error(referee.fouls.join('\n'));
  };
}
