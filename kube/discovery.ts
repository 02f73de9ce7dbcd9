import pLimit from 'p-limit';
import { z } from 'zod';
import { quoted } from '../rules/text.ts';
import { UserError } from '../runtime/errors.ts';
import type { KubeClient } from './client.ts';
import { apiGroupOf, type Resource, versionPath } from './resources.ts';

export interface ServedResource extends Resource {
  namespaced: boolean;
  scalable: boolean;
  /** Kind, plural, singular and short names, in lower case. */
  names: string[];
}

export class UnknownKindError extends UserError {}

// A miss is cached briefly, to limit the load of a bad reference yet find a new CRD quickly.
const MISS_LIFETIME_MS = 1000;
const HIT_LIFETIME_MS = 10 * 60_000;
// A search reads every API group, and a large cluster has hundreds.
const SEARCH_LIFETIME_MS = 60 * 60_000;
const PARALLEL_GROUPS = 4;

const versionSchema = z.object({ groupVersion: z.string() });
const groupSchema = z.object({
  name: z.string(),
  versions: z.array(versionSchema),
  preferredVersion: versionSchema,
});
const groupListSchema = z.object({ groups: z.array(groupSchema) });
const resourceSchema = z.object({
  name: z.string(),
  singularName: z.string().default(''),
  kind: z.string(),
  namespaced: z.boolean(),
  shortNames: z.array(z.string()).default([]),
});
const resourceListSchema = z.object({ resources: z.array(resourceSchema) });

/** Finds the version in which the cluster serves a kind, so that none is hard-coded. */
export class Discovery {
  private readonly groups = new Map<string, { served: ServedResource[]; readAtMs: number }>();
  private search?: Promise<ServedResource[]>;

  constructor(private readonly kube: KubeClient) {}

  /** The preferred version of a kind in an API group. The core group is the empty string. */
  async resolve(group: string, kind: string): Promise<ServedResource> {
    const found = await this.lookUp(group, kind);
    if (found) return found;
    const place = group === '' ? 'the core API group' : `API group ${quoted(group)}`;
    throw new UnknownKindError(`the cluster serves no kind ${quoted(kind)} in ${place}`);
  }

  /** A kind as kubectl takes it: `sts`, `StatefulSet`, `statefulsets.apps`, `statefulsets.v1.apps`. */
  async resolveTyped(typed: string): Promise<ServedResource> {
    const [name = '', ...groupParts] = typed.split('.');
    if (groupParts.length > 0) {
      // The next part may be a version or the start of a group. kubectl tries the version first.
      const [version, ...rest] = groupParts;
      const found = rest.length > 0 ? await this.lookUp(rest.join('.'), name, version) : undefined;
      return found ?? this.resolve(groupParts.join('.'), name);
    }
    for (const group of await this.groupNames()) {
      // One broken aggregated API must not hide the kinds of the others.
      const found = await this.lookUp(group, name).catch(() => undefined);
      if (found) return found;
    }
    throw new UnknownKindError(`the cluster serves no kind ${quoted(typed)}`);
  }

  /**
   * The namespaced kinds with `/scale` outside the group `apps`. It costs one request, and reads
   * only the groups that are new, broken or an hour old.
   */
  customScalableKinds(): Promise<ServedResource[]> {
    return (this.search ??= this.searchGroups().finally(() => (this.search = undefined)));
  }

  /** Drops a group from the cache. A 404 may mean that its version is no longer served. */
  forget(group: string): void {
    this.groups.delete(group);
  }

  private async searchGroups(): Promise<ServedResource[]> {
    const groups = (await this.groupNames()).filter((group) => group !== 'apps');
    const served = await pLimit(PARALLEL_GROUPS).map(groups, async (group) => {
      const known = this.groups.get(group);
      if (known && Date.now() - known.readAtMs < SEARCH_LIFETIME_MS) return known.served;
      return this.read(group).catch(() => known?.served ?? []);
    });
    const kinds = new Map<string, ServedResource>();
    for (const resource of served.flat().filter((it) => it.namespaced && it.scalable)) {
      const key = `${resource.plural}.${apiGroupOf(resource.apiVersion)}`;
      if (!kinds.has(key)) kinds.set(key, resource);
    }
    return [...kinds.values()];
  }

  private async groupNames(): Promise<string[]> {
    const { groups } = groupListSchema.parse(await this.kube.get('/apis'));
    return ['', ...groups.map(({ name }) => name)];
  }

  private async lookUp(
    group: string,
    name: string,
    version?: string,
  ): Promise<ServedResource | undefined> {
    const matches = ({ names, apiVersion }: ServedResource): boolean =>
      names.includes(name.toLowerCase()) &&
      (version === undefined || apiVersion.split('/').at(-1) === version);
    const known = this.groups.get(group);
    const found = known?.served.find(matches);
    const lifetimeMs = found ? HIT_LIFETIME_MS : MISS_LIFETIME_MS;
    if (known && Date.now() - known.readAtMs < lifetimeMs) return found;
    return (await this.read(group)).find(matches);
  }

  private async read(group: string): Promise<ServedResource[]> {
    const versions = await this.versionsOf(group);
    const served = (await Promise.all(versions.map((version) => this.servedAt(version)))).flat();
    this.groups.set(group, { served, readAtMs: Date.now() });
    return served;
  }

  /** Preferred version first. */
  private async versionsOf(group: string): Promise<string[]> {
    if (group === '') return ['v1'];
    if (!/^[a-z0-9][a-z0-9.-]*$/.test(group)) return [];
    const body = await this.kube.find(`/apis/${group}`);
    if (body === undefined) return [];
    const { preferredVersion, versions } = groupSchema.parse(body);
    return [...new Set([preferredVersion, ...versions].map((version) => version.groupVersion))];
  }

  private async servedAt(apiVersion: string): Promise<ServedResource[]> {
    const body = await this.kube.find(versionPath(apiVersion));
    if (body === undefined) return [];
    const { resources } = resourceListSchema.parse(body);
    return resources
      .filter(({ name }) => !name.includes('/'))
      .map(({ name, singularName, kind, namespaced, shortNames }) => ({
        apiVersion,
        kind,
        plural: name,
        namespaced,
        scalable: resources.some((other) => other.name === `${name}/scale`),
        names: [kind.toLowerCase(), name, singularName, ...shortNames].filter(Boolean),
      }));
  }
}
