import type { Context } from '../../context/context.ts';
import { Informer, type InformerOptions } from '../../kube/informer.ts';
import { metadataOf } from '../../kube/metadata.ts';
import { pathOf, SECRETS } from '../../kube/resources.ts';
import { endpointSlicesOf } from '../../kube/watchdog/dependants.ts';
import { appliesTo, type WatchdogSpec } from '../../rules/watchdog/model.ts';
import { covers, scopesOf } from '../../runtime/settings.ts';

type Query = Pick<InformerOptions<string>, 'path' | 'labelSelector' | 'fieldSelector'>;

/** Watches which namespaces hold a probe's Secret or a restarter's Service. It caches no Secret. */
export class NamespaceFinder {
  private readonly informers = new Map<string, Informer<string>>();

  constructor(
    private readonly context: Context,
    private readonly onChange: () => void,
  ) {}

  /** Watches for these watchdogs and no others. */
  track(specs: readonly WatchdogSpec[]): void {
    const queries = specs.flatMap((spec) => this.queriesFor(spec));
    const wanted = new Map(queries.map((query) => [JSON.stringify(query), query]));
    for (const [key, informer] of this.informers) {
      if (wanted.has(key)) continue;
      informer.stop();
      this.informers.delete(key);
    }
    for (const [key, query] of wanted) {
      if (this.informers.has(key)) continue;
      const informer = new Informer<string>(this.context.kube, this.context.log, {
        ...query,
        parse: (object) => metadataOf(object).namespace,
        onChange: (before, after) => {
          if (before !== after) this.onChange();
        },
        onState: this.onChange,
      });
      this.informers.set(key, informer.start());
    }
  }

  find(spec: WatchdogSpec): { namespaces: string[]; isSynced: boolean } {
    const keys = this.queriesFor(spec).map((query) => JSON.stringify(query));
    const informers = keys.flatMap((key) => this.informers.get(key) ?? []);
    return {
      namespaces: informers.flatMap((it) => it.values()).filter((it) => appliesTo(spec, it)),
      isSynced: informers.every(({ state }) => state === 'watching'),
    };
  }

  private queriesFor(spec: WatchdogSpec): Query[] {
    const { settings } = this.context;
    if (spec.namespace !== undefined && !covers(settings, spec.namespace)) return [];
    const scopes = spec.namespace === undefined ? scopesOf(settings) : [spec.namespace];
    if (spec.kind === 'restarter') return scopes.map((it) => endpointSlicesOf(it, spec.service));
    const fieldSelector = `metadata.name=${spec.check.internalSecret}`;
    return scopes.map((scope) => ({ path: pathOf(SECRETS, scope), fieldSelector }));
  }
}
