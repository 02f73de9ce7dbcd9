import { z } from 'zod';
import type { KubeClient } from '../../kube/client.ts';
import { Informer, type InformerOptions } from '../../kube/informer.ts';
import { pathOf, SECRETS } from '../../kube/resources.ts';
import { ENDPOINT_SLICES, slicesOf } from '../../kube/watchdog/dependants.ts';
import { appliesTo, type WatchdogSpec } from '../../rules/watchdog/model.ts';
import type { Log } from '../../runtime/log.ts';
import { type ConnectionSettings, covers, scopesOf } from '../../runtime/settings.ts';

type Query = Pick<InformerOptions<string>, 'path' | 'labelSelector' | 'fieldSelector'>;

const namespaceSchema = z.object({ metadata: z.object({ namespace: z.string() }) });

/** Knows the namespaces that hold a probe's Secret or a restarter's Service, and nothing else of them. */
export class Whereabouts {
  private readonly informers = new Map<string, Informer<string>>();

  constructor(
    private readonly kube: KubeClient,
    private readonly log: Log,
    private readonly settings: ConnectionSettings,
    private readonly onChange: () => void,
  ) {}

  /** Watches for these duties and no others. */
  track(duties: readonly WatchdogSpec[]): void {
    const queries = duties.flatMap((duty) => this.queriesFor(duty));
    const wanted = new Map(queries.map((query) => [JSON.stringify(query), query]));
    for (const [key, informer] of this.informers) {
      if (wanted.has(key)) continue;
      informer.stop();
      this.informers.delete(key);
    }
    for (const [key, query] of wanted) {
      if (!this.informers.has(key)) this.informers.set(key, this.watch(query));
    }
  }

  namespacesOf(duty: WatchdogSpec): string[] {
    const found = this.informersOf(duty).flatMap((informer) => informer.values());
    return [...new Set(found)].filter((namespace) => appliesTo(duty, namespace));
  }

  isKnown(duty: WatchdogSpec): boolean {
    return this.informersOf(duty).every(({ state }) => state === 'watching');
  }

  private informersOf(duty: WatchdogSpec): Informer<string>[] {
    return this.queriesFor(duty).flatMap(
      (query) => this.informers.get(JSON.stringify(query)) ?? [],
    );
  }

  private queriesFor(duty: WatchdogSpec): Query[] {
    const { namespace } = duty;
    if (namespace !== undefined && !covers(this.settings, namespace)) return [];
    return (namespace === undefined ? scopesOf(this.settings) : [namespace]).map((scope) =>
      duty.kind === 'probe'
        ? {
            path: pathOf(SECRETS, scope),
            fieldSelector: `metadata.name=${duty.check.internalSecret}`,
          }
        : { path: pathOf(ENDPOINT_SLICES, scope), labelSelector: slicesOf(duty.service) },
    );
  }

  private watch(query: Query): Informer<string> {
    return new Informer(this.kube, this.log, {
      ...query,
      parse: (object) => namespaceSchema.parse(object).metadata.namespace,
      onChange: (before, after) => {
        if (before !== after) this.onChange();
      },
      onState: this.onChange,
    }).start();
  }
}
