import type { Context } from '../context/context.ts';
import { Informer } from '../kube/informer.ts';
import { type Node, parseNode } from '../kube/node.ts';
import { NODES, pathOf } from '../kube/resources.ts';
import type { WorkerSettings } from '../runtime/worker-settings.ts';

/** The nodes whose pods should be rotated. Nothing is watched unless the user opted in. */
export class DrainingNodes {
  /** Completes "a node that is ...", by node name. */
  readonly reasons = new Map<string, string>();
  private readonly informer?: Informer<Node>;

  constructor(
    { kube, log }: Context,
    private readonly settings: WorkerSettings,
    private readonly onChange: () => void,
  ) {
    if (!settings.rotateCordoned && settings.rotateTaints.length === 0) return;
    this.informer = new Informer(kube, log, {
      path: pathOf(NODES),
      parse: parseNode,
      onChange: (before, after) => this.update((after ?? before)?.name ?? '', after),
    }).start();
  }

  isSynced(): boolean {
    return this.informer?.state !== 'starting';
  }

  stop(): void {
    this.informer?.stop();
  }

  private reasonFor({ isCordoned, taintKeys }: Node): string | undefined {
    const taint = taintKeys.find((key) => this.settings.rotateTaints.includes(key));
    if (taint !== undefined) return `tainted with ${taint}`;
    return isCordoned && this.settings.rotateCordoned ? 'cordoned' : undefined;
  }

  private update(name: string, node: Node | undefined): void {
    const reason = node && this.reasonFor(node);
    if (reason === this.reasons.get(name)) return;
    if (reason === undefined) this.reasons.delete(name);
    else this.reasons.set(name, reason);
    this.onChange();
  }
}
