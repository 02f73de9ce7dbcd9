import type { Context } from '../context/context.ts';
import { Informer } from '../kube/informer.ts';
import { locateReference, readReference, type Reference } from '../kube/reference.ts';
import { pathOf } from '../kube/resources.ts';
import type { ScaleTarget } from '../kube/scale.ts';
import { groupWorkflowId } from '../rules/ids.ts';
import type { Parsed } from '../rules/parsed.ts';
import type { GroupId } from '../rules/snapshot.ts';
import { SECOND_MS } from '../rules/time.ts';
import type { Mirror } from '../rules/workload.ts';
import { Batcher } from '../runtime/batcher.ts';

const POLL_MS = 2 * SECOND_MS;

/** One mirrored resource: watched where that is allowed, and polled while it is not. */
class WatchedReference {
  readonly groups = new Map<string, GroupId>();
  value?: Parsed<Reference>;
  private informer?: Informer<true>;
  private watchedPath?: string;
  private isStopped = false;
  private readonly reads = new Batcher<void>();
  private readonly poller = setInterval(() => {
    if (this.informer?.state !== 'watching' || !this.value?.ok) this.refresh();
  }, POLL_MS);

  constructor(
    private readonly context: Context,
    private readonly namespace: string,
    private readonly reference: Mirror['reference'],
    private readonly onChange: (group: GroupId) => void,
    private readonly mayWatch: boolean,
  ) {
    this.refresh();
  }

  stop(): void {
    this.isStopped = true;
    clearInterval(this.poller);
    this.informer?.stop();
  }

  private refresh(): void {
    void this.reads.call('', async () => {
      const { context, namespace, reference } = this;
      const before = JSON.stringify(this.value);
      this.value = await readReference(context, namespace, reference);
      if (JSON.stringify(this.value) !== before) this.groups.forEach(this.onChange);
      const target = await locateReference(context.discovery, namespace, reference).catch(
        () => undefined,
      );
      if (target && this.mayWatch && !this.isStopped) this.watch(target);
    });
  }

  private watch({ resource, namespace, name }: ScaleTarget): void {
    const path = pathOf(resource, namespace);
    if (path === this.watchedPath) return;
    this.watchedPath = path;
    this.informer?.stop();
    // Each CRD keeps its count in a different field, so an event only triggers a read of /scale.
    this.informer = new Informer(this.context.kube, this.context.log, {
      path,
      fieldSelector: `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`,
      parse: () => true as const,
      onChange: () => this.refresh(),
    }).start();
  }
}

/** The resources that the watched groups mirror. */
export class References {
  private readonly watched = new Map<string, WatchedReference>();

  constructor(
    private readonly context: Context,
    private readonly mayWatch: boolean,
    private readonly onChange: (group: GroupId) => void,
  ) {}

  /** Watches exactly these for the group from now on. */
  use(group: GroupId, references: readonly Mirror['reference'][]): void {
    const { context, onChange, mayWatch } = this;
    const id = groupWorkflowId(group);
    const keys = references.map((reference) => {
      const key = keyOf(group, reference);
      const watched =
        this.watched.get(key) ??
        new WatchedReference(context, group.namespace, reference, onChange, mayWatch);
      watched.groups.set(id, group);
      this.watched.set(key, watched);
      return key;
    });
    for (const [key, watched] of this.watched) {
      if (!keys.includes(key)) watched.groups.delete(id);
      if (watched.groups.size > 0) continue;
      watched.stop();
      this.watched.delete(key);
    }
  }

  /** Undefined until it has been read once. */
  valueOf(group: GroupId, reference: Mirror['reference']): Parsed<Reference> | undefined {
    return this.watched.get(keyOf(group, reference))?.value;
  }

  /** Only one of the groups that mirror a resource writes its status, or they would fight. */
  isFirstUser(group: GroupId, reference: Mirror['reference']): boolean {
    const ids = [...(this.watched.get(keyOf(group, reference))?.groups.keys() ?? [])];
    return ids.sort()[0] === groupWorkflowId(group);
  }

  stop(): void {
    for (const watched of this.watched.values()) watched.stop();
  }
}

function keyOf({ namespace }: GroupId, { group, kind, name }: Mirror['reference']): string {
  return JSON.stringify([namespace, group, kind.toLowerCase(), name]);
}
